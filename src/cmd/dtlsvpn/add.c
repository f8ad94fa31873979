/* `dtlsvpn add`: registers a client with the server, and writes its profile or an answer. */
#include "command.h"
#include "files.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/enrolment.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"

#include <openssl/rand.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char record_heading[] = "# A client of this dtlsvpn server; see dtlsvpn.conf(5).\n";
static const char answer_heading[] =
    "# The answer to a device's request. On that device: sudo dtlsvpn accept FILE\n";

struct new_client {
    const char *name;
    const char *output; /* NULL for standard output */
    bool full_tunnel;
    const char *request_file; /* NULL if the keys are made here */
    struct enrolment_requests requests;
    struct ini *record;          /* what the server keeps */
    struct config_client client; /* the same, applied */
    struct ini profile;          /* what the client gets */
    struct config *config;       /* the profile, applied, with the client's keys */
};

static bool add_pin(struct ini *ini, const char *key, const struct identity *identity,
                    struct error *error)
{
    struct pin pin;
    if (!pin_of_certificate(identity->certificate, &pin))
        return fail(error, "OpenSSL cannot compute a key's fingerprint");
    return ini_add(ini, key, pin_text(&pin).text, error);
}

static bool add_psk(struct new_client *new_client, size_t layer, struct error *error)
{
    struct ini_key key = ini_key("psk", layer);
    uint8_t secret[sizeof(struct pin)];
    char text[2 * sizeof secret + 1];
    bool done = (RAND_priv_bytes(secret, sizeof secret) == 1 &&
                 OPENSSL_buf2hexstr_ex(text, sizeof text, NULL, secret, sizeof secret, '\0')) ||
                fail(error, "OpenSSL cannot make a pre-shared key");
    done = done && ini_add(&new_client->profile, key.text, text, error) &&
           ini_add(new_client->record, key.text, text, error);
    explicit_bzero(secret, sizeof secret);
    explicit_bzero(text, sizeof text);
    return done;
}

/* A file that the site's authority, not this command, provides. */
static struct path supplied_file(const struct new_client *new_client, size_t layer,
                                 const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s-layer%zu.%s", new_client->name, layer + 1, suffix);
    return path;
}

/* By a name if the layer's CA vouches for the server too, else by its key. */
static bool add_server_trust(struct ini *profile, const struct config *server, size_t layer,
                             struct error *error)
{
    char name[HOST_NAME_LENGTH_MAX + 1];
    if (server->layers[layer].authorities && authorities_name_server(server, layer, name, error))
        return ini_add(profile, ini_key("ca", layer).text, AUTHORITIES_INLINE, error) &&
               ini_add(profile, ini_key("server-name", layer).text, name, error);
    return add_pin(profile, ini_key("server-key", layer).text, &server->layers[layer].identity,
                   error);
}

static bool expect_certificate(struct new_client *new_client, size_t layer, struct error *error)
{
    const char *asked = new_client->requests.keys[layer].name;
    if (new_client->request_file && strcmp(asked, new_client->name) != 0)
        return fail_usage(error,
                          "%s asks for the name '%s', and a certificate must say '%s'; add the "
                          "client under that name, or have it run: dtlsvpn request %s",
                          new_client->request_file, asked, new_client->name, new_client->name);
    return ini_add(&new_client->profile, ini_key("certificate", layer).text,
                   supplied_file(new_client, layer, "crt").text, error) &&
           (new_client->request_file ||
            ini_add(&new_client->profile, ini_key("key", layer).text,
                    supplied_file(new_client, layer, "key").text, error));
}

/* Tells each end how to know the other in one layer. */
static bool add_credentials(struct new_client *new_client, const struct config *server,
                            size_t layer, struct error *error)
{
    if (layer_has_psk(&server->layers[layer]))
        return add_psk(new_client, layer, error);
    if (!add_server_trust(&new_client->profile, server, layer, error))
        return false;
    if (server->layers[layer].authorities)
        return expect_certificate(new_client, layer, error);
    struct ini_key key = ini_key("public-key", layer);
    if (new_client->request_file)
        return ini_add(new_client->record, key.text,
                       pin_text(&new_client->requests.keys[layer].pin).text, error);
    struct identity *identity = &new_client->config->layers[layer].identity;
    return identity_generate_like(identity, server->layers[layer].identity.key, error) &&
           add_pin(new_client->record, key.text, identity, error);
}

static bool copy_authorities(struct config *profile, const struct config *server,
                             struct error *error)
{
    for (size_t i = 0; i < profile->layer_count; i++) {
        char **pem = &profile->layers[i].authorities;
        if (!*pem)
            continue;
        free(*pem);
        *pem = strdup(server->layers[i].authorities);
        if (!*pem)
            return fail(error, "out of memory");
    }
    return true;
}

static bool compose_profile(struct ini *profile, const struct config *server, struct error *error)
{
    if (server->endpoint_count == 0)
        return fail_usage(error, "server.conf has no endpoint to put in the profile; add the line "
                                 "'endpoint = HOST'");
    for (size_t i = 0; i < server->endpoint_count; i++) {
        const struct config_endpoint *endpoint = &server->endpoints[i];
        if (!ini_add(profile, "endpoint", host_port_text(endpoint->host, endpoint->port).text,
                     error))
            return false;
    }
    char tcp_port[sizeof "65535"];
    snprintf(tcp_port, sizeof tcp_port, "%u", server->tcp.port);
    return (server->tcp.port == 0 || ini_add(profile, "tcp-port", tcp_port, error)) &&
           ini_add(profile, "format", INI_FORMAT, error) &&
           ini_add(profile, "role", "client", error) && ini_set_layers(profile, server, error);
}

static bool add_default_allow(struct new_client *new_client, struct error *error)
{
    return ini_find(new_client->record, "allow", NULL) ||
           ini_add(new_client->record, "allow",
                   new_client->full_tunnel ? "routes, internet" : "routes", error);
}

static bool compose(struct new_client *new_client, struct config *server, struct error *error)
{
    if ((new_client->request_file &&
         !enrolment_read_requests(&new_client->requests, new_client->request_file, server,
                                  error)) ||
        !compose_profile(&new_client->profile, server, error) ||
        (new_client->full_tunnel && !ini_add(&new_client->profile, "full-tunnel", "on", error)) ||
        (ini_find(new_client->record, "subnet", NULL) &&
         !ini_add(&new_client->profile, "accept", "routes, dns, subnets", error)))
        return false;
    for (size_t i = 0; i < server->layer_count; i++) {
        if (!add_credentials(new_client, server, i, error))
            return false;
    }
    return ini_apply(&new_client->profile, new_client->config, error) &&
           copy_authorities(new_client->config, server, error) &&
           add_default_allow(new_client, error) &&
           ini_add(new_client->record, "format", INI_FORMAT, error) &&
           clients_prepare_new(server, new_client->name, new_client->record, &new_client->client,
                               error);
}

/* The server would take a profile there for a client's record, and refuse it. */
static bool check_output(const char *output, const struct config *server, struct error *error)
{
    struct stat ours, clients;
    if (output && stat(files_folder_of(output).text, &ours) == 0 &&
        stat(server->clients_directory, &clients) == 0 && ours.st_dev == clients.st_dev &&
        ours.st_ino == clients.st_ino)
        return fail_usage(
            error, "%s would be in the server's clients folder; give another --output", output);
    return true;
}

/* Both files or neither. No signal may come between them, not even that of a closed pipe. */
static bool write_files(const struct new_client *new_client, const struct config *server,
                        struct error *error)
{
    struct content record = {record_heading, INI_CLIENT, new_client->record, server, NULL};
    struct content profile = {new_client->request_file ? answer_heading : FILES_PROFILE_HEADING,
                              INI_PROFILE, &new_client->profile, new_client->config,
                              new_client->requests.pem};
    char *record_path = clients_path(server, new_client->name);
    if (!record_path)
        return fail(error, "out of memory");

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool registered = files_create(record_path, &record, error);
    bool done =
        registered && (new_client->output ? files_create(new_client->output, &profile, error)
                                          : files_print(&profile, error));
    if (registered && !done)
        unlink(record_path);
    signal(SIGPIPE, SIG_IGN); /* the error says it better */
    sigprocmask(SIG_SETMASK, &before, NULL);
    free(record_path);
    return done;
}

static void print_steps_for_profile(const struct new_client *new_client,
                                    const struct config *server)
{
    fputs("Next:\n  1. Move ", stderr);
    output_text(new_client->output ? new_client->output : "the profile", stderr);
    fputs(" to the client, by a safe way: whoever has it can connect.\n"
          "  2. Connect from there:  sudo dtlsvpnd ",
          stderr);
    output_shell_word(new_client->output ? base_name(new_client->output) : "FILE", stderr);
    fputc('\n', stderr);
    for (size_t i = 0; i < server->layer_count; i++) {
        if (server->layers[i].authorities)
            fprintf(stderr,
                    "Layer %zu uses a CA, so the profile needs two files beside it: a "
                    "certificate from that CA\nfor clientAuth, with the common name %s, as %s, and "
                    "its key, as %s.\n",
                    i + 1, new_client->name, supplied_file(new_client, i, "crt").text,
                    supplied_file(new_client, i, "key").text);
    }
}

static void print_steps_for_answer(const struct new_client *new_client, const struct config *server)
{
    size_t certificates = 0;
    bool secret = false;
    for (size_t i = 0; i < server->layer_count; i++) {
        certificates += server->layers[i].authorities != NULL;
        secret |= layer_has_psk(&server->layers[i]);
    }
    fprintf(stderr, "The request's fingerprint, which the device has shown too: %s\n",
            pin_text(&new_client->requests.keys[0].pin).text);
    fputs("Next:\n  1. Send ", stderr);
    output_text(new_client->output ? new_client->output : "the answer", stderr);
    fputs(secret ? " to the device, by a safe way: it holds a layer's pre-shared key.\n"
                 : " to the device. It holds no secret, but must arrive unchanged.\n",
          stderr);
    if (certificates > 0)
        fputs("     Have the CA sign the request for clientAuth, and send that along.\n", stderr);
    fputs("  2. There:  sudo dtlsvpn accept ", stderr);
    output_shell_word(new_client->output ? base_name(new_client->output) : "FILE", stderr);
    for (size_t i = 0; i < certificates; i++)
        fputs(" --cert CERTIFICATE", stderr);
    fputc('\n', stderr);
}

static void note_what_the_server_lacks(const struct config *server)
{
    if (!server->nat)
        fputs("Note: server.conf lacks 'nat = on', so this client reaches the internet only if you "
              "route\nthe tunnel's networks yourself.\n",
              stderr);
    if (server->dns_count == 0)
        fputs("Note: server.conf has no 'dns', so this client keeps its own name servers, which "
              "it may\nnot reach through the tunnel.\n",
              stderr);
}

/* Whether it has a route to another client's subnet, or both have subnets. */
static bool may_want_other_clients(const struct ini *record, const struct config *server)
{
    for (const struct entry *entry = NULL; (entry = ini_find(record, "route", entry));) {
        struct prefix route;
        if (prefix_parse(entry->value, &route) && clients_behind(server, &route))
            return true;
    }
    bool other_subnets = false;
    for (size_t i = 0; i < server->client_count; i++)
        other_subnets |= server->clients[i].subnets.count > 0;
    return other_subnets && ini_find(record, "subnet", NULL);
}

static void print_values(const char *before, const struct ini *record, const char *key)
{
    fputs(before, stderr);
    for (const struct entry *entry = NULL; (entry = ini_find(record, key, entry));)
        fprintf(stderr, " %s", entry->value);
    fputc('\n', stderr);
}

static void note_what_is_not_allowed(const struct new_client *new_client,
                                     const struct config *server)
{
    const struct allowance *allow = &new_client->client.access.allow;
    if (!allow->restricted)
        return;
    if (new_client->full_tunnel && !allow->internet)
        fputs(
            "Note: without 'internet' in --allow, this full tunnel does not reach the internet.\n",
            stderr);
    if (server->dns_count > 0 && !allow->routes)
        fputs("Note: without 'routes' in --allow, it reaches the name servers only if they are "
              "listed.\n",
              stderr);
    if (server->client_to_client && allow->rule_count == 0)
        fputs(
            "Note: to let it connect to other clients, add the tunnel's network to 'allow' in its "
            "file.\n",
            stderr);
}

static void print_outcome(const struct new_client *new_client, const struct config *server)
{
    const struct config_access *access = &new_client->client.access;
    fprintf(stderr, "Added %s.", new_client->name);
    print_values(" Its tunnel addresses:", new_client->record, "address");
    print_values("It may reach:", new_client->record, "allow");
    if (access->expires != 0)
        fprintf(stderr,
                access_has_expired(access, time(NULL)) ? "It cannot connect: it expired at %s.\n"
                                                       : "It expires at %s.\n",
                date_text(access->expires).text);
    if (new_client->client.credentials.issued_from != 0)
        fprintf(stderr,
                "The name was revoked at %s, so a certificate for it must begin then or later.\n",
                date_text(new_client->client.credentials.issued_from).text);
    if (new_client->request_file)
        print_steps_for_answer(new_client, server);
    else
        print_steps_for_profile(new_client, server);
    if (new_client->full_tunnel)
        note_what_the_server_lacks(server);
    note_what_is_not_allowed(new_client, server);
    if (!server->client_to_client && may_want_other_clients(new_client->record, server))
        fputs("Note: server.conf lacks 'client-to-client = on', so this client cannot reach the "
              "subnets\nof others. For that, each end also needs a 'route' to the other's.\n",
              stderr);
}

static bool register_client(struct new_client *new_client, const struct arguments *arguments,
                            struct error *error)
{
    int lock;
    if (!files_lock(arguments->directory, &lock, error))
        return false;
    struct config *server = files_load_server(arguments, error);
    bool done = server && clients_load(server, error) &&
                check_output(new_client->output, server, error) &&
                compose(new_client, server, error) && write_files(new_client, server, error);
    if (done)
        print_outcome(new_client, server);
    config_free(server);
    close(lock);
    return done;
}

bool command_add(struct arguments *arguments, struct error *error)
{
    if (!clients_check_name(arguments->operand, error))
        return false;
    char default_output[PEER_NAME_MAX + sizeof ".answer"];
    snprintf(default_output, sizeof default_output, "%s.%s", arguments->operand,
             arguments->request ? "answer" : "conf");
    const char *output = arguments->output ? arguments->output : default_output;

    struct new_client new_client = {.name = arguments->operand,
                                    .output = strcmp(output, "-") == 0 ? NULL : output,
                                    .full_tunnel = arguments->full_tunnel,
                                    .request_file = arguments->request,
                                    .record = &arguments->settings,
                                    .config = calloc(1, sizeof *new_client.config)};
    if (!new_client.config)
        return fail(error, "out of memory");
    bool done = register_client(&new_client, arguments, error);
    ini_free(&new_client.profile);
    clients_release(&new_client.client);
    enrolment_free_requests(&new_client.requests);
    config_free(new_client.config);
    return done;
}
