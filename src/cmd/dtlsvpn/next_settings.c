/* Adds, promotes and removes the `next-` settings. */
#include "next_settings.h"

#include "certificates.h"
#include "keys.h"

#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/dtls/authority.h"
#include "dtlsvpn/seal/secret.h"

#include <stdlib.h>
#include <strings.h>

static const struct succession {
    const char *next, *current; /* `current` is NULL for one that only goes */
    bool per_layer;
} successions[] = {
    {"next-endpoint", "endpoint", false},      {"next-tcp-port", "tcp-port", false},
    {"next-certificate", "certificate", true}, {"next-key", "key", true},
    {"next-psk-salt", "psk-salt", true},       {"next-server-key", NULL, true},
};

/* Gives `to` all the values that `from` has in `source`, if it has any. */
static bool copy_values(struct ini *ini, const char *to, const struct ini *source, const char *from,
                        struct error *error)
{
    if (ini_find(source, from, NULL))
        ini_remove(ini, to);
    for (const struct entry *each = NULL; (each = ini_find(source, from, each));)
        if (!ini_add(ini, to, each->value, error))
            return false;
    return true;
}

static bool end_successions(struct ini *ini, const struct ini *promoted, struct error *error)
{
    for (const struct succession *each = successions; each < successions + COUNT_OF(successions);
         each++) {
        for (size_t layer = 0; layer < (each->per_layer ? LAYERS_MAX : 1); layer++) {
            struct ini_key next = ini_key(each->next, layer);
            ini_remove(ini, next.text);
            if (promoted && each->current &&
                !copy_values(ini, ini_key(each->current, layer).text, promoted, next.text, error))
                return false;
        }
    }
    return true;
}

/* The keys in NEXT_KEYS_FILE go into server.conf, wherever their predecessors were. */
static void forget_key_files(struct ini *ini, size_t layer)
{
    if (ini_find(ini, ini_key("next-certificate", layer).text, NULL))
        return;
    ini_remove(ini, ini_key("certificate", layer).text);
    ini_remove(ini, ini_key("key", layer).text);
    ini_remove(ini, ini_key("key-passphrase-file", layer).text);
}

/* `keys` is NULL if they stay. */
static bool promote(const struct server_file *file, struct bytes old, const struct bytes *keys,
                    struct span *text, struct error *error)
{
    struct ini before = {0}, ini = {0};
    bool done = ini_parse_settings(&before, file->path.text, old, error) &&
                ini_parse_settings(&ini, file->path.text, old, error);
    for (size_t layer = 0; done && keys && layer < LAYERS_MAX; layer++)
        forget_key_files(&ini, layer);
    done = done && end_successions(&ini, &before, error) &&
           server_file_edit(old, &ini, keys, text, error);
    ini_free(&before);
    ini_free(&ini);
    return done;
}

/* Leaves `keys` empty if the settings name all the next keys themselves. */
static bool read_next_keys(const struct server_file *file, const char *path, struct span *keys,
                           struct error *error)
{
    struct ini ini;
    bool done = ini_parse_settings(&ini, file->path.text, span_bytes(file->text), error);
    bool needed = false;
    for (size_t i = 0; done && i < file->config->layer_count; i++)
        needed |= ini_find(&ini, ini_key("next-server-key", i).text, NULL) &&
                  !ini_find(&ini, ini_key("next-certificate", i).text, NULL);
    ini_free(&ini);
    return done && (!needed || server_file_read_other(file, path, keys, error));
}

bool next_settings_promote(const struct server_file *file, const char *keys_path, struct span *text,
                           struct error *error)
{
    const struct rotation_stage *next = &file->config->rotation.next;
    struct span keys = {0};
    bool promoted = read_next_keys(file, keys_path, &keys, error) &&
                    promote(file, span_bytes(file->text),
                            rotation_has_keys(next) ? &(struct bytes){keys.data, keys.size} : NULL,
                            text, error);
    secret_free(&keys);
    if (!promoted)
        return false;
    struct config *after = server_file_try(file, span_bytes(*text), error);
    bool done = after != NULL;
    if (!done)
        error_prefix(error, "the next keys and endpoints cannot be used");
    for (size_t i = 0; done && rotation_has_keys(next) && i < after->layer_count; i++)
        done = pin_equal(&after->rotation.current.keys[i], &next->keys[i]) ||
               fail(error,
                    "layer %zu: the next key is not the one that the clients have been told of; "
                    "put that one back, or begin again with `dtlsvpn rotate --cancel`",
                    i + 1);
    config_free(after);
    return done;
}

bool next_settings_remove(const struct server_file *file, struct span *text, struct error *error)
{
    struct ini ini;
    bool done = ini_parse_settings(&ini, file->path.text, span_bytes(file->text), error) &&
                end_successions(&ini, NULL, error) &&
                server_file_edit(span_bytes(file->text), &ini, NULL, text, error);
    ini_free(&ini);
    return done;
}

static bool add_location(struct ini *ini, const struct ini *options, struct error *error)
{
    const struct entry *tcp = ini_find(options, "tcp", NULL);
    unsigned long port;
    struct host_port endpoint;
    if (tcp && ini_find(options, "tcp", tcp))
        return fail_usage(error, "--tcp is given twice");
    if (tcp && !parse_number(tcp->value, 1, UINT16_MAX, &port))
        return fail_usage(
            error, "--tcp must be a port from 1 to %d%s", UINT16_MAX,
            strcasecmp(tcp->value, "off") == 0 ? "; to turn TCP off, only edit server.conf" : "");
    for (const struct entry *each = NULL; (each = ini_find(options, "endpoint", each));)
        if (!parse_endpoint(each->value, &endpoint, error))
            return ini_locate_error(options, each, error);
    return copy_values(ini, "next-endpoint", options, "endpoint", error) &&
           copy_values(ini, "next-tcp-port", options, "tcp", error);
}

/* A certificate that someone else has signed may be what the clients go by. */
static bool is_certified(const struct layer *layer)
{
    return layer->identity.certificate && X509_self_signed(layer->identity.certificate, false) != 1;
}

/* Names the files of a layer's next key, unless they are encrypted: then `next` keeps that key. */
static bool add_certified_key(struct ini *ini, struct config *next, size_t layer,
                              const char *certificate, const char *key,
                              struct passphrase_source *passphrases, struct error *error)
{
    struct identity *identity = &next->layers[layer].identity;
    bool decrypted;
    if (!keys_read(identity, certificate, key, passphrases, &decrypted, error))
        return false;
    if (decrypted)
        return true;
    identity_free(identity);
    return keys_add_path(ini, ini_key("next-certificate", layer).text, "cert", certificate,
                         error) &&
           keys_add_path(ini, ini_key("next-key", layer).text, "key", key, error);
}

static bool add_certified_keys(struct ini *ini, const struct config *server, struct config *next,
                               const struct arguments *arguments, struct error *error)
{
    const char *certificates[LAYERS_MAX], *keys[LAYERS_MAX];
    size_t given, key_count, used = 0;
    if (!arguments_list(arguments, "cert", certificates, &given, error) ||
        !arguments_list(arguments, "key", keys, &key_count, error))
        return false;
    if (key_count != given && key_count != 0)
        return fail_usage(error,
                          "give a --key for each --cert, or none if those files hold their keys");
    struct passphrase_source passphrases = certificates_passphrases(arguments);
    bool done = true;
    for (size_t i = 0; done && i < server->layer_count; i++) {
        if (!is_certified(&server->layers[i]))
            continue;
        done = used < given
                   ? add_certified_key(ini, next, i, certificates[used],
                                       key_count > 0 ? keys[used] : certificates[used],
                                       &passphrases, error)
                   : fail_usage(error,
                                "layer %zu has a certificate from a CA; have the CA certify a new "
                                "key, and give the two files as --cert and --key",
                                i + 1);
        used++;
    }
    passphrase_source_wipe(&passphrases);
    return done &&
           (used == given ||
            fail_usage(error, "%zu certificates are given, and %zu layers have one from a CA",
                       given, used));
}

static bool make_keys(struct ini *ini, const struct config *server,
                      const struct arguments *arguments, struct span *keys, struct error *error)
{
    struct config *next = calloc(1, sizeof *next);
    if (!next)
        return fail(error, "out of memory");
    next->layer_count = server->layer_count;
    bool done = add_certified_keys(ini, server, next, arguments, error);
    for (size_t i = 0; done && i < server->layer_count; i++) {
        const struct layer *layer = &server->layers[i];
        struct pin salt;
        if (layer_has_psk(layer))
            done = keys_make_secret(layer, &salt, error) &&
                   keys_add_secret(ini, ini_key("next-psk-salt", i).text, &salt, error);
        else if (!is_certified(layer))
            done = layer_make_identity(layer, &next->layers[i].identity, error);
        explicit_bzero(&salt, sizeof salt);
    }
    done = done && files_compose(&(struct content){"", INI_SERVER, NULL, next, NULL}, keys, error);
    config_free(next);
    return done;
}

/* The profiles that exist go on asking for the name that `add` has given them. */
static bool check_name(const struct config *before, const struct config *after, size_t layer,
                       struct error *error)
{
    char name[HOST_NAME_LENGTH_MAX + 1];
    if (!before->layers[layer].authorities || !authorities_name_server(before, layer, name, error))
        return true;
    struct authority *authority = authority_new(after->layers[layer].authorities, error);
    if (!authority)
        return false;
    const char *problem =
        authority_try(authority, &after->layers[layer].identity, HOLDER_SERVER, name);
    authority_free(authority);
    return !problem ||
           fail_usage(error,
                      "layer %zu: the clients, which know this server as %s, would refuse "
                      "the new certificate: %s",
                      layer + 1, name, problem);
}

/* Finishes the rotation in memory, which shows that it can be, and what the pins will be. */
static bool add_pins(const struct server_file *file, struct ini *ini, struct bytes keys,
                     struct error *error)
{
    const struct config *before = file->config;
    struct span started = {0}, finished = {0};
    struct config *after = NULL;
    if (server_file_edit(span_bytes(file->text), ini, NULL, &started, error) &&
        promote(file, span_bytes(started), &keys, &finished, error))
        after = server_file_try(file, span_bytes(finished), error);
    bool done = after != NULL;
    for (size_t i = 0; done && i < before->layer_count; i++) {
        const struct pin *pin = &after->rotation.current.keys[i];
        done = layer_has_psk(&before->layers[i]) ||
               ((!pin_equal(pin, &before->rotation.current.keys[i]) ||
                 fail_usage(error,
                            "layer %zu: that certificate is for the key in use; to renew it, "
                            "replace the file and run `dtlsvpn reload`",
                            i + 1)) &&
                check_name(before, after, i, error) &&
                ini_add(ini, ini_key("next-server-key", i).text, pin_text(pin).text, error));
    }
    config_free(after);
    secret_free(&started);
    secret_free(&finished);
    return done;
}

bool next_settings_add(const struct server_file *file, const struct arguments *arguments,
                       struct span *keys, struct span *text, struct error *error)
{
    struct ini ini;
    bool done = ini_parse_settings(&ini, file->path.text, span_bytes(file->text), error) &&
                add_location(&ini, &arguments->settings, error) &&
                (!keys || (make_keys(&ini, file->config, arguments, keys, error) &&
                           add_pins(file, &ini, span_bytes(*keys), error))) &&
                server_file_edit(span_bytes(file->text), &ini, NULL, text, error);
    ini_free(&ini);
    return done;
}
