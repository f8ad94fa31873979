/* `dtlsvpn add`: registers a client with the server, and writes its profile or an answer. */
#include "add_report.h"
#include "certificates.h"
#include "client_files.h"
#include "command.h"
#include "keys.h"
#include "running_server.h"

#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/dtls/psk.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static bool add_pin(struct ini *ini, const char *key, const struct identity *identity,
                    struct error *error)
{
    struct pin pin;
    if (!pin_of_certificate(identity->certificate, &pin))
        return fail(error, "OpenSSL cannot compute a key's fingerprint");
    return ini_add(ini, key, pin_text(&pin).text, error);
}

static bool add_psk(struct new_client *new_client, const struct config *server, size_t layer,
                    struct error *error)
{
    struct ini_key key = ini_key("psk", layer);
    struct pin psk, salt;
    bool done =
        keys_make_secret(&server->layers[layer], &psk, error) &&
        keys_add_secret(&new_client->profile, key.text, &psk, error) &&
        keys_add_secret(new_client->record, key.text, &psk, error) &&
        (psk_salt_for_client(layer_library(&server->layers[layer]), &psk,
                             &server->rotation.current.keys[layer], &salt) ||
         fail(error, "cannot compute a salt")) &&
        (!pin_is_set(&salt) ||
         keys_add_secret(&new_client->profile, ini_key("psk-salt", layer).text, &salt, error));
    explicit_bzero(&psk, sizeof psk);
    explicit_bzero(&salt, sizeof salt);
    return done;
}

/* The answer to a request may travel in the open, unless a layer's key makes it a secret anyway. */
static bool add_post_quantum_secret(struct new_client *new_client, const struct config *server,
                                    struct error *error)
{
    static const char key[] = "post-quantum-secret";
    bool is_secret = !new_client->request_file;
    for (size_t i = 0; i < server->layer_count; i++)
        is_secret |= layer_has_psk(&server->layers[i]);
    ini_remove(new_client->record, key);
    if (!is_secret)
        return ini_add(&new_client->profile, "old-server", "off", error);
    struct pin secret;
    bool done = keys_make_secret(&server->layers[0], &secret, error) &&
                keys_add_secret(&new_client->profile, key, &secret, error) &&
                keys_add_secret(new_client->record, key, &secret, error);
    explicit_bzero(&secret, sizeof secret);
    return done;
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
        return add_psk(new_client, server, layer, error);
    if (!add_server_trust(&new_client->profile, server, layer, error))
        return false;
    if (server->layers[layer].authorities)
        return expect_certificate(new_client, layer, error);
    struct ini_key key = ini_key("public-key", layer);
    if (new_client->request_file)
        return ini_add(new_client->record, key.text,
                       pin_text(&new_client->requests.keys[layer].pin).text, error);
    struct identity *identity = &new_client->config->layers[layer].identity;
    return layer_make_identity(&server->layers[layer], identity, error) &&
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
        const struct host_port *endpoint = &server->endpoints[i];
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

static bool prepare_new(struct new_client *new_client, struct config *server, struct error *error)
{
    return add_default_allow(new_client, error) &&
           ini_add(new_client->record, "full-tunnel", new_client->full_tunnel ? "on" : "off",
                   error) &&
           ini_add(new_client->record, "format", INI_FORMAT, error) &&
           clients_prepare_new(server, new_client->name, new_client->record, &new_client->client,
                               error);
}

static bool prepare_replacement(struct new_client *new_client, struct config *server,
                                struct error *error)
{
    const struct config_client *old = new_client->old;
    if (!clients_prepare_replacement(server, old, new_client->record, &new_client->client, error))
        return false;
    for (size_t i = 0; i < server->layer_count; i++) {
        if (!server->layers[i].authorities &&
            pin_equal(&old->credentials.pins[i], &new_client->client.credentials.pins[i]))
            return fail_usage(
                error,
                "%s has the key that is to be replaced; have the device run: dtlsvpn request %s",
                new_client->request_file, old->name);
    }
    return true;
}

static bool compose(struct new_client *new_client, const struct arguments *arguments,
                    struct config *server, struct error *error)
{
    if ((new_client->request_file &&
         !enrolment_read_requests(&new_client->requests, new_client->request_file, server,
                                  error)) ||
        !certificates_add_subjects(arguments, server, &new_client->requests, new_client->record,
                                   error) ||
        !compose_profile(&new_client->profile, server, error) ||
        (new_client->full_tunnel && !ini_add(&new_client->profile, "full-tunnel", "on", error)) ||
        (ini_find(new_client->record, "subnet", NULL) &&
         !ini_add(&new_client->profile, "accept", "routes, dns, subnets", error)))
        return false;
    for (size_t i = 0; i < server->layer_count; i++) {
        if (!add_credentials(new_client, server, i, error))
            return false;
    }
    return add_post_quantum_secret(new_client, server, error) &&
           ini_apply(&new_client->profile, new_client->config, error) &&
           copy_authorities(new_client->config, server, error) &&
           (new_client->old ? prepare_replacement : prepare_new)(new_client, server, error);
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

static bool set(struct ini *ini, const char *key, const char *value, struct error *error)
{
    ini_remove(ini, key);
    return ini_add(ini, key, value, error);
}

/* Each option takes the place of all that the record says of its setting. */
static bool take_options(struct ini *record, const struct ini *options, struct error *error)
{
    for (size_t i = 0; i < options->count; i++)
        ini_remove(record, options->entries[i].key);
    for (size_t i = 0; i < options->count; i++) {
        const struct entry *option = &options->entries[i];
        bool lifts =
            (strcmp(option->key, "expires") == 0 && strcasecmp(option->value, "never") == 0) ||
            (strcmp(option->key, "rate") == 0 && strcasecmp(option->value, "unlimited") == 0);
        if (!lifts && !ini_append(record, option, error))
            return false;
    }
    return true;
}

/* Only the default `allow` follows --full-tunnel. Any other is the administrator's own choice. */
static bool turn_to_full_tunnel(struct new_client *new_client, struct error *error)
{
    const struct allowance *allow = &new_client->old->access.allow;
    bool is_default = allow->restricted && allow->routes && allow->rule_count == 0;
    return set(new_client->record, "full-tunnel", "on", error) &&
           (!is_default || set(new_client->record, "allow", "routes, internet", error));
}

/* Fills the record with all that the old client's file says, but for its keys. */
static bool inherit_record(struct new_client *new_client, const struct config *server,
                           const char *path, struct error *error)
{
    const struct config_client *old = new_client->old = clients_find(server, new_client->name);
    if (!old)
        return fail(error, "there is no client %s to replace; 'dtlsvpn list' shows them",
                    new_client->name);
    if (!ini_read_settings(new_client->record, path, error) ||
        (new_client->full_tunnel && !old->full_tunnel && !turn_to_full_tunnel(new_client, error)))
        return false;
    new_client->full_tunnel |= old->full_tunnel;
    for (size_t i = 0; i < server->layer_count; i++) {
        ini_remove(new_client->record, ini_key("public-key", i).text);
        ini_remove(new_client->record, ini_key("psk", i).text);
    }
    bool certified = clients_are_certified(server);
    new_client->replaced_at = client_files_cutoff(certified);
    return !certified ||
           set(new_client->record, "issued-from",
               date_text(MAX(new_client->replaced_at, old->credentials.issued_from)).text, error);
}

static bool register_with(struct new_client *new_client, const struct arguments *arguments,
                          struct config *server, struct error *error)
{
    char *path = clients_path(server, new_client->name);
    if (!path)
        return fail(error, "out of memory");
    bool done = (!arguments->replace || inherit_record(new_client, server, path, error)) &&
                take_options(new_client->record, &arguments->settings, error) &&
                compose(new_client, arguments, server, error) &&
                client_files_write(new_client, server, error);
    if (done)
        add_report_print(new_client, server);
    free(path);
    return done;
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
                register_with(new_client, arguments, server, error);
    config_free(server);
    close(lock);
    return done;
}

static bool tell_servers(const struct arguments *arguments, struct error *error)
{
    bool found;
    if (!running_server_confirm(arguments, CLIENT_PRESENT, &found, error)) {
        error_prefix(error, "%s is %s, but the running server has NOT confirmed that",
                     arguments->operand, arguments->replace ? "replaced" : "added");
        return false;
    }
    if (arguments->replace)
        running_server_print_shut_out(found, "the old key");
    else if (found)
        fputs("The running server knows it.\n", stderr);
    return true;
}

bool command_add(struct arguments *arguments, struct error *error)
{
    if (!clients_check_name(arguments->operand, error))
        return false;
    char default_output[PEER_NAME_MAX + sizeof ".answer"];
    snprintf(default_output, sizeof default_output, "%s.%s", arguments->operand,
             arguments->request ? "answer" : "conf");
    const char *output = arguments->output ? arguments->output : default_output;

    struct ini record = {0};
    struct new_client new_client = {.name = arguments->operand,
                                    .output = strcmp(output, "-") == 0 ? NULL : output,
                                    .full_tunnel = arguments->full_tunnel,
                                    .request_file = arguments->request,
                                    .record = &record,
                                    .config = calloc(1, sizeof *new_client.config)};
    if (!new_client.config)
        return fail(error, "out of memory");
    bool done = register_client(&new_client, arguments, error) && tell_servers(arguments, error);
    if (done)
        client_files_await_cutoff(new_client.replaced_at);
    ini_free(&record);
    ini_free(&new_client.profile);
    clients_release(&new_client.client);
    enrolment_free_requests(&new_client.requests);
    config_free(new_client.config);
    return done;
}
