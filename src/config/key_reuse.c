/* Sorts every use of a key, so that those of the same key stand side by side. */
#include "key_reuse.h"

#include "dtlsvpn/config/layers.h"

#include <stdlib.h>

enum { NOTES_MAX = 16 };

struct use {
    const struct pin *key; /* not a copy, since it may be a secret */
    const char *owner;
    size_t layer;
};

struct uses {
    struct use *items;
    size_t count;
};

static void add_peer(struct uses *uses, const struct config *config, const char *name,
                     const struct credentials *credentials)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        if (!config->layers[i].authorities)
            uses->items[uses->count++] = (struct use){&credentials->pins[i], name, i};
    }
}

static int compare_uses(const void *left, const void *right)
{
    const struct use *a = left, *b = right;
    int order = memcmp(a->key->bytes, b->key->bytes, sizeof a->key->bytes);
    if (order == 0)
        order = strcmp(a->owner, b->owner);
    return order != 0 ? order : (int)a->layer - (int)b->layer;
}

static void print_repeats(const struct uses *uses, const struct config *config, FILE *out)
{
    size_t repeats = 0;
    for (size_t i = 1; i < uses->count; i++) {
        const struct use *a = &uses->items[i - 1], *b = &uses->items[i];
        if (pin_equal(a->key, b->key) && ++repeats <= NOTES_MAX)
            fprintf(out,
                    "Note: a %s is used twice: for %s in layer %zu, and for %s in layer %zu.\n",
                    layer_has_psk(&config->layers[a->layer]) ? "pre-shared key" : "key", a->owner,
                    a->layer + 1, b->owner, b->layer + 1);
    }
    if (repeats > NOTES_MAX)
        fprintf(out, "Note: %zu more keys are used twice.\n", repeats - NOTES_MAX);
}

bool key_reuse_print(const struct config *config, FILE *out, struct error *error)
{
    bool server = config->role == ROLE_SERVER;
    struct uses uses = {calloc(config->client_count + 2, LAYERS_MAX * sizeof *uses.items), 0};
    if (!uses.items)
        return fail(error, "out of memory");

    struct credentials own;
    for (size_t i = 0; i < config->layer_count; i++) {
        const X509 *certificate = config->layers[i].identity.certificate;
        if (certificate && pin_of_certificate(certificate, &own.pins[i]))
            uses.items[uses.count++] =
                (struct use){&own.pins[i], server ? "this server" : "this client", i};
    }
    if (!server)
        add_peer(&uses, config, "the server", &config->server);
    for (size_t i = 0; i < config->client_count; i++)
        add_peer(&uses, config, config->clients[i].name, &config->clients[i].credentials);

    qsort(uses.items, uses.count, sizeof *uses.items, compare_uses);
    print_repeats(&uses, config, out);
    free(uses.items);
    return true;
}
