/* `dtlsvpn add`: registers a client with the server, and writes its profile or an answer. */
#include "command.h"
#include "files.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/config/requests.h"

#include <openssl/rand.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char record_heading[] = "# A client of this dtlsvpn server; see dtlsvpn.conf(5).\n";
static const char answer_heading[] =
    "# The answer to a device's request. On that device: sudo dtlsvpn accept FILE\n";

struct newcomer {
    const char *name;
    const char *output; /* NULL for standard output */
    bool full_tunnel;
    const char *request_file; /* NULL if the keys are made here */
    struct requests requests;
    struct sheet *record;        /* what the server keeps */
    struct config_client client; /* the same, applied */
    struct sheet profile;        /* what the client gets */
    struct config *config;       /* the profile, applied, with the client's keys */
};

static bool add_pin(struct sheet *sheet, const char *key, const struct identity *identity,
                    struct error *error)
{
    struct pin pin;
    if (!pin_of_certificate(identity->certificate, &pin))
        return fail(error, "OpenSSL cannot compute a key's fingerprint");
    return sheet_add(sheet, key, pin_text(&pin).text, error);
}

static bool add_psk(struct newcomer *newcomer, size_t layer, struct error *error)
{
    struct sheet_key key = sheet_key("psk", layer);
    uint8_t secret[sizeof(struct pin)];
    char text[2 * sizeof secret + 1];
    bool done = (RAND_priv_bytes(secret, sizeof secret) == 1 &&
                 OPENSSL_buf2hexstr_ex(text, sizeof text, NULL, secret, sizeof secret, '\0')) ||
                fail(error, "OpenSSL cannot make a pre-shared key");
    done = done && sheet_add(&newcomer->profile, key.text, text, error) &&
           sheet_add(newcomer->record, key.text, text, error);
    explicit_bzero(secret, sizeof secret);
    explicit_bzero(text, sizeof text);
    return done;
}

/* A file that the site's authority, not this command, provides. */
static struct path supplied_file(const struct newcomer *newcomer, size_t layer, const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s-layer%zu.%s", newcomer->name, layer + 1, suffix);
    return path;
}

/* By a name if the layer's CA vouches for the server too, else by its key. */
static bool introduce_server(struct sheet *profile, const struct config *server, size_t layer,
                             struct error *error)
{
    char name[HOST_NAME_LENGTH_MAX + 1];
    if (server->layers[layer].authorities && authorities_name_server(server, layer, name, error))
        return sheet_add(profile, sheet_key("ca", layer).text, AUTHORITIES_INLINE, error) &&
               sheet_add(profile, sheet_key("server-name", layer).text, name, error);
    return add_pin(profile, sheet_key("server-key", layer).text, &server->layers[layer].identity,
                   error);
}

static bool expect_certificate(struct newcomer *newcomer, size_t layer, struct error *error)
{
    const char *asked = newcomer->requests.keys[layer].name;
    if (newcomer->request_file && strcmp(asked, newcomer->name) != 0)
        return fail_usage(error,
                          "%s asks for the name '%s', and a certificate must say '%s'; add the "
                          "client under that name, or have it run: dtlsvpn request %s",
                          newcomer->request_file, asked, newcomer->name, newcomer->name);
    return sheet_add(&newcomer->profile, sheet_key("certificate", layer).text,
                     supplied_file(newcomer, layer, "crt").text, error) &&
           (newcomer->request_file || sheet_add(&newcomer->profile, sheet_key("key", layer).text,
                                                supplied_file(newcomer, layer, "key").text, error));
}

/* Tells each end how to know the other in one layer. */
static bool add_credentials(struct newcomer *newcomer, const struct config *server, size_t layer,
                            struct error *error)
{
    if (layer_has_psk(&server->layers[layer]))
        return add_psk(newcomer, layer, error);
    if (!introduce_server(&newcomer->profile, server, layer, error))
        return false;
    if (server->layers[layer].authorities)
        return expect_certificate(newcomer, layer, error);
    struct sheet_key key = sheet_key("public-key", layer);
    if (newcomer->request_file)
        return sheet_add(newcomer->record, key.text,
                         pin_text(&newcomer->requests.keys[layer].pin).text, error);
    struct identity *identity = &newcomer->config->layers[layer].identity;
    return identity_generate_like(identity, server->layers[layer].identity.key, error) &&
           add_pin(newcomer->record, key.text, identity, error);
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

static bool compose_profile(struct sheet *profile, const struct config *server, struct error *error)
{
    if (server->endpoint_count == 0)
        return fail_usage(error, "server.conf has no endpoint to put in the profile; add the line "
                                 "'endpoint = HOST'");
    for (size_t i = 0; i < server->endpoint_count; i++) {
        const struct config_endpoint *endpoint = &server->endpoints[i];
        char text[sizeof endpoint->host + sizeof "[]:65535"];
        snprintf(text, sizeof text, strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u",
                 endpoint->host, endpoint->port);
        if (!sheet_add(profile, "endpoint", text, error))
            return false;
    }
    return sheet_add(profile, "format", SHEET_FORMAT, error) &&
           sheet_add(profile, "role", "client", error) && sheet_set_layers(profile, server, error);
}

static bool allow_what_is_given(struct newcomer *newcomer, struct error *error)
{
    return sheet_find(newcomer->record, "allow", NULL) ||
           sheet_add(newcomer->record, "allow",
                     newcomer->full_tunnel ? "routes, internet" : "routes", error);
}

static bool compose(struct newcomer *newcomer, struct config *server, struct error *error)
{
    if ((newcomer->request_file &&
         !requests_read(&newcomer->requests, newcomer->request_file, server, error)) ||
        !compose_profile(&newcomer->profile, server, error) ||
        (newcomer->full_tunnel && !sheet_add(&newcomer->profile, "full-tunnel", "on", error)) ||
        (sheet_find(newcomer->record, "subnet", NULL) &&
         !sheet_add(&newcomer->profile, "accept", "routes, dns, subnets", error)))
        return false;
    for (size_t i = 0; i < server->layer_count; i++) {
        if (!add_credentials(newcomer, server, i, error))
            return false;
    }
    return sheet_apply(&newcomer->profile, newcomer->config, error) &&
           copy_authorities(newcomer->config, server, error) &&
           allow_what_is_given(newcomer, error) &&
           sheet_add(newcomer->record, "format", SHEET_FORMAT, error) &&
           clients_admit(server, newcomer->name, newcomer->record, &newcomer->client, error);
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
static bool write_files(const struct newcomer *newcomer, const struct config *server,
                        struct error *error)
{
    struct content record = {record_heading, SHEET_CLIENT, newcomer->record, server, NULL};
    struct content profile = {newcomer->request_file ? answer_heading : FILES_PROFILE_HEADING,
                              SHEET_PROFILE, &newcomer->profile, newcomer->config,
                              newcomer->requests.pem};
    char *record_path = clients_path(server, newcomer->name);
    if (!record_path)
        return fail(error, "out of memory");

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    bool registered = files_create(record_path, &record, error);
    bool done = registered && (newcomer->output ? files_create(newcomer->output, &profile, error)
                                                : files_print(&profile, error));
    if (registered && !done)
        unlink(record_path);
    signal(SIGPIPE, SIG_IGN); /* the error says it better */
    sigprocmask(SIG_SETMASK, &before, NULL);
    free(record_path);
    return done;
}

static void print_steps_for_profile(const struct newcomer *newcomer, const struct config *server)
{
    fputs("Next:\n  1. Move ", stderr);
    output_text(newcomer->output ? newcomer->output : "the profile", stderr);
    fputs(" to the client, by a safe way: it opens the tunnel.\n"
          "  2. Connect from there:  sudo dtlsvpnd ",
          stderr);
    output_shell_word(newcomer->output ? basename(newcomer->output) : "FILE", stderr);
    fputc('\n', stderr);
    for (size_t i = 0; i < server->layer_count; i++) {
        if (server->layers[i].authorities)
            fprintf(stderr,
                    "Layer %zu goes by a CA, so the profile needs two files beside it: a "
                    "certificate from that CA\nfor clientAuth, with the common name %s, as %s, and "
                    "its key, as %s.\n",
                    i + 1, newcomer->name, supplied_file(newcomer, i, "crt").text,
                    supplied_file(newcomer, i, "key").text);
    }
}

static void print_steps_for_answer(const struct newcomer *newcomer, const struct config *server)
{
    size_t certificates = 0;
    bool secret = false;
    for (size_t i = 0; i < server->layer_count; i++) {
        certificates += server->layers[i].authorities != NULL;
        secret |= layer_has_psk(&server->layers[i]);
    }
    fprintf(stderr, "The request's fingerprint, which the device has shown too: %s\n",
            pin_text(&newcomer->requests.keys[0].pin).text);
    fputs("Next:\n  1. Send ", stderr);
    output_text(newcomer->output ? newcomer->output : "the answer", stderr);
    fputs(secret ? " to the device, by a safe way: it holds a layer's pre-shared key.\n"
                 : " to the device. It holds no secret, but must arrive unchanged.\n",
          stderr);
    if (certificates > 0)
        fputs("     Have the CA sign the request for clientAuth, and send that along.\n", stderr);
    fputs("  2. There:  sudo dtlsvpn accept ", stderr);
    output_shell_word(newcomer->output ? basename(newcomer->output) : "FILE", stderr);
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
static bool may_want_other_clients(const struct sheet *record, const struct config *server)
{
    for (const struct entry *entry = NULL; (entry = sheet_find(record, "route", entry));) {
        struct prefix route;
        if (prefix_parse(entry->value, &route) && clients_behind(server, &route))
            return true;
    }
    bool other_subnets = false;
    for (size_t i = 0; i < server->client_count; i++)
        other_subnets |= server->clients[i].subnets.count > 0;
    return other_subnets && sheet_find(record, "subnet", NULL);
}

static void print_values(const char *before, const struct sheet *record, const char *key)
{
    fputs(before, stderr);
    for (const struct entry *entry = NULL; (entry = sheet_find(record, key, entry));)
        fprintf(stderr, " %s", entry->value);
    fputc('\n', stderr);
}

static void note_what_is_not_allowed(const struct newcomer *newcomer, const struct config *server)
{
    const struct allowance *allow = &newcomer->client.access.allow;
    if (!allow->restricted)
        return;
    if (newcomer->full_tunnel && !allow->internet)
        fputs(
            "Note: without 'internet' in --allow, this full tunnel does not reach the internet.\n",
            stderr);
    if (server->dns_count > 0 && !allow->routes)
        fputs("Note: without 'routes' in --allow, it reaches the name servers only if they are "
              "listed.\n",
              stderr);
    if (server->client_to_client && allow->rule_count == 0)
        fputs("Note: to let it call other clients, add the tunnel's network to 'allow' in its "
              "file.\n",
              stderr);
}

static void print_outcome(const struct newcomer *newcomer, const struct config *server)
{
    const struct config_access *access = &newcomer->client.access;
    fprintf(stderr, "Added %s.", newcomer->name);
    print_values(" Its tunnel addresses:", newcomer->record, "address");
    print_values("It may reach:", newcomer->record, "allow");
    if (access->expires != 0)
        fprintf(stderr,
                access_has_expired(access, time(NULL)) ? "It cannot connect: it expired at %s.\n"
                                                       : "It expires at %s.\n",
                date_text(access->expires).text);
    if (newcomer->client.credentials.issued_from != 0)
        fprintf(stderr,
                "The name was revoked at %s, so a certificate for it must begin then or later.\n",
                date_text(newcomer->client.credentials.issued_from).text);
    if (newcomer->request_file)
        print_steps_for_answer(newcomer, server);
    else
        print_steps_for_profile(newcomer, server);
    if (newcomer->full_tunnel)
        note_what_the_server_lacks(server);
    note_what_is_not_allowed(newcomer, server);
    if (!server->client_to_client && may_want_other_clients(newcomer->record, server))
        fputs("Note: server.conf lacks 'client-to-client = on', so this client cannot reach the "
              "subnets\nof others. For that, each end also needs a 'route' to the other's.\n",
              stderr);
}

static bool enrol(struct newcomer *newcomer, const struct arguments *arguments, struct error *error)
{
    int lock;
    if (!files_lock(arguments->directory, &lock, error))
        return false;
    struct config *server = files_load_server(arguments, error);
    bool done = server && clients_load(server, error) &&
                check_output(newcomer->output, server, error) && compose(newcomer, server, error) &&
                write_files(newcomer, server, error);
    if (done)
        print_outcome(newcomer, server);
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

    struct newcomer newcomer = {.name = arguments->operand,
                                .output = strcmp(output, "-") == 0 ? NULL : output,
                                .full_tunnel = arguments->full_tunnel,
                                .request_file = arguments->request,
                                .record = &arguments->settings,
                                .config = calloc(1, sizeof *newcomer.config)};
    if (!newcomer.config)
        return fail(error, "out of memory");
    bool done = enrol(&newcomer, arguments, error);
    sheet_free(&newcomer.profile);
    clients_release(&newcomer.client);
    requests_free(&newcomer.requests);
    config_free(newcomer.config);
    return done;
}
