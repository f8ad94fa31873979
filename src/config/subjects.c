/* A certificate passes for the client that has its subject, or for the one that has no subject and
 * its common name for a name. This sees to it that no server has both, or two of the first kind. */
#include "dtlsvpn/config/subjects.h"

#include "value.h"

#include "dtlsvpn/dtls/subject.h"

#include <openssl/x509.h>
#include <stdlib.h>

bool value_subject(const struct value *value, struct error *error)
{
    X509_NAME *subject = subject_parse(value->text, error);
    if (!subject)
        return false;
    char name[PEER_NAME_MAX + 1];
    bool done = pin_of_subject(subject, value->field) &&
                (!identity_common_name(subject, name) ||
                 pin_of_name(name, &value->client->common_names[value->layer]));
    X509_NAME_free(subject);
    return done || fail(error, "OpenSSL cannot compute a subject's fingerprint");
}

struct claim {
    struct pin pin;
    const struct config_client *client;
    bool implied; /* the common name within its subject, which other subjects may have too */
};

/* Of equal pins, one that is not implied comes first. */
static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left, *b = right;
    return memcmp(a->pin.bytes, b->pin.bytes, sizeof a->pin.bytes)
               ?: (a->implied - b->implied ?: strcmp(a->client->name, b->client->name));
}

static size_t add_claims(struct claim *claims, const struct config_client *client, size_t layer)
{
    claims[0] = (struct claim){client->credentials.pins[layer], client, false};
    claims[1] = (struct claim){client->common_names[layer], client, true};
    return pin_equal(&claims[1].pin, &(struct pin){0}) ? 1 : 2;
}

static bool check_claims(struct claim *claims, size_t count, size_t layer, struct error *error)
{
    qsort(claims, count, sizeof *claims, compare_claims);
    for (size_t i = 1; i < count; i++) {
        const struct claim *a = &claims[i - 1], *b = &claims[i];
        if (a->implied || !pin_equal(&a->pin, &b->pin))
            continue;
        struct ini_key key = ini_key("subject", layer);
        if (b->implied)
            return fail_usage(error,
                              "the '%s' of the client %s has the common name %s, so its "
                              "certificate would pass for that client too; give %s a '%s' as well",
                              key.text, b->client->name, a->client->name, a->client->name,
                              key.text);
        return fail_usage(error,
                          "the clients %s and %s have the same '%s', so one certificate would "
                          "pass for both",
                          a->client->name, b->client->name, key.text);
    }
    return true;
}

bool subjects_check(const struct config *server, const struct config_client *new_client,
                    struct error *error)
{
    struct claim *claims = NULL;
    bool done = true;
    for (size_t layer = 0; done && layer < server->layer_count; layer++) {
        if (!server->layers[layer].authorities)
            continue;
        claims = claims ?: calloc(2 * (server->client_count + 1), sizeof *claims);
        if (!claims)
            return fail(error, "out of memory");
        size_t count = new_client ? add_claims(claims, new_client, layer) : 0;
        for (size_t i = 0; i < server->client_count; i++) {
            const struct config_client *client = &server->clients[i];
            if (!new_client || strcmp(client->name, new_client->name) != 0)
                count += add_claims(claims + count, client, layer);
        }
        done = check_claims(claims, count, layer, error);
    }
    free(claims);
    if (!done && !new_client)
        error_prefix(error, "%s", server->clients_directory);
    return done;
}

bool subjects_are_unchanged(const struct config *server, const struct config_client *client,
                            const struct ini *file)
{
    for (size_t i = 0; i < server->layer_count; i++) {
        const struct entry *entry = ini_find(file, ini_key("subject", i).text, NULL);
        if (!entry || !server->layers[i].authorities)
            continue;
        struct error ignored;
        struct pin pin;
        X509_NAME *subject = subject_parse(entry->value, &ignored);
        bool same = subject && pin_of_subject(subject, &pin) &&
                    pin_equal(&pin, &client->credentials.pins[i]);
        X509_NAME_free(subject);
        if (!same)
            return false;
    }
    return true;
}
