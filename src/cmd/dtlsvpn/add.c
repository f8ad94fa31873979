/* `dtlsvpn add`: registers a client with the server, and writes its profile. */
#include "command.h"
#include "files.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/layers.h"

#include <openssl/rand.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char record_heading[] = "# A client of this dtlsvpn server; see dtlsvpn.conf(5).\n";
static const char profile_heading[] =
    "# A dtlsvpn profile; see dtlsvpn.conf(5). This file holds a private key.\n"
    "# To connect: sudo dtlsvpnd FILE\n";

struct newcomer {
    const char *name;
    const char *output; /* NULL for standard output */
    bool full_tunnel;
    struct sheet *record;  /* what the server keeps */
    struct sheet profile;  /* what the client gets */
    struct config *config; /* the profile, applied, with the client's keys */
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

/* Tells each end how to know the other in one layer. */
static bool add_credentials(struct newcomer *newcomer, const struct layer *server, size_t layer,
                            struct identity *identity, struct error *error)
{
    struct sheet *profile = &newcomer->profile;
    if (layer_has_psk(server))
        return add_psk(newcomer, layer, error);
    if (!add_pin(profile, sheet_key("server-key", layer).text, &server->identity, error))
        return false;
    if (server->authorities)
        return sheet_add(profile, sheet_key("certificate", layer).text,
                         supplied_file(newcomer, layer, "crt").text, error) &&
               sheet_add(profile, sheet_key("key", layer).text,
                         supplied_file(newcomer, layer, "key").text, error);
    return identity_generate_like(identity, server->identity.key, error) &&
           add_pin(newcomer->record, sheet_key("public-key", layer).text, identity, error);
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

static bool compose(struct newcomer *newcomer, struct config *server, struct error *error)
{
    if (!compose_profile(&newcomer->profile, server, error) ||
        (newcomer->full_tunnel && !sheet_add(&newcomer->profile, "full-tunnel", "on", error)) ||
        (sheet_find(newcomer->record, "subnet", NULL) &&
         !sheet_add(&newcomer->profile, "accept", "routes, dns, subnets", error)))
        return false;
    for (size_t i = 0; i < server->layer_count; i++) {
        if (!add_credentials(newcomer, &server->layers[i], i, &newcomer->config->layers[i].identity,
                             error))
            return false;
    }
    return sheet_apply(&newcomer->profile, newcomer->config, error) &&
           sheet_add(newcomer->record, "format", SHEET_FORMAT, error) &&
           clients_admit(server, newcomer->name, newcomer->record, error);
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
    struct content record = {record_heading, SHEET_CLIENT, newcomer->record, server};
    struct content profile = {profile_heading, SHEET_PROFILE, &newcomer->profile, newcomer->config};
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

static void print_next_steps(const struct newcomer *newcomer)
{
    fprintf(stderr, "Added %s. Its tunnel addresses:", newcomer->name);
    for (const struct entry *entry = NULL;
         (entry = sheet_find(newcomer->record, "address", entry));)
        fprintf(stderr, " %s", entry->value);
    fputs("\nNext:\n  1. Move ", stderr);
    output_text(newcomer->output ? newcomer->output : "the profile", stderr);
    fputs(" to the client, by a safe way: it holds the private key.\n"
          "  2. Connect from there:  sudo dtlsvpnd ",
          stderr);
    output_shell_word(newcomer->output ? basename(newcomer->output) : "FILE", stderr);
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

static void print_files_to_supply(const struct newcomer *newcomer, const struct config *server)
{
    for (size_t i = 0; i < server->layer_count; i++) {
        if (server->layers[i].authorities)
            fprintf(stderr,
                    "Layer %zu goes by a CA, so the profile needs two files beside it: a "
                    "certificate from that CA\nfor clientAuth, with the common name %s, as %s, and "
                    "its key, as "
                    "%s.\n",
                    i + 1, newcomer->name, supplied_file(newcomer, i, "crt").text,
                    supplied_file(newcomer, i, "key").text);
    }
}

static bool enrol(struct newcomer *newcomer, const char *directory, struct error *error)
{
    int lock;
    if (!files_lock(directory, &lock, error))
        return false;
    struct config *server = files_load_server(directory, error);
    bool done = server && clients_load(server, error) &&
                check_output(newcomer->output, server, error) && compose(newcomer, server, error) &&
                write_files(newcomer, server, error);
    if (done) {
        print_next_steps(newcomer);
        print_files_to_supply(newcomer, server);
        if (newcomer->full_tunnel)
            note_what_the_server_lacks(server);
    }
    config_free(server);
    close(lock);
    return done;
}

bool command_add(struct arguments *arguments, struct error *error)
{
    if (!clients_check_name(arguments->operand, error))
        return false;
    char default_output[PEER_NAME_MAX + sizeof ".conf"];
    snprintf(default_output, sizeof default_output, "%s.conf", arguments->operand);
    const char *output = arguments->output ? arguments->output : default_output;

    struct newcomer newcomer = {.name = arguments->operand,
                                .output = strcmp(output, "-") == 0 ? NULL : output,
                                .full_tunnel = arguments->full_tunnel,
                                .record = &arguments->settings,
                                .config = calloc(1, sizeof *newcomer.config)};
    if (!newcomer.config)
        return fail(error, "out of memory");
    bool done = enrol(&newcomer, arguments->directory, error);
    sheet_free(&newcomer.profile);
    config_free(newcomer.config);
    return done;
}
