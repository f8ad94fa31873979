/* What one end is told about one layer of its connections. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/dtls/group.h"
#include "dtlsvpn/dtls/identity.h"

struct layer {
    /* NULL only for a single layer: AES-GCM or ChaCha20 over X25519, as the two ends prefer. */
    const struct suite *suite;
    const struct group *group; /* NULL with that, and for an exchange that has none */
    struct identity identity;  /* empty with a pre-shared key */
    /* PEM text of certificates and then any CRLs, or NULL. If set, the peer is known by a name that
     * these vouch for, not by its key. */
    char *authorities;
    char server_name[HOST_NAME_LENGTH_MAX + 1]; /* on a client with authorities */
};

static inline enum library layer_library(const struct layer *layer)
{
    return layer->suite ? layer->suite->library : LIBRARY_OPENSSL;
}

/* Who a peer is at each layer: the pin of its key, pin_of_name() of a client's certified name, or
 * the 32 bytes of a pre-shared key. A client that goes by authorities leaves that layer's zero. */
struct credentials {
    struct pin pins[LAYERS_MAX];
    struct pin secret;   /* the stored one for the key exchange; zeros for none */
    int64_t issued_from; /* a client's certificates that begin before this Unix time are revoked */
};

/* Whether `key` can authenticate in the layer, and is strong enough. The error says what would be.
 * A client's key goes with the suite, but a CA may have certified one for either RSA or ECDSA. */
MUST_CHECK bool layer_check_key(const struct layer *layer, enum holder holder, const EVP_PKEY *key,
                                struct error *error);

/* The same for a suite, which may be NULL for the default. `either` takes both RSA and ECDSA. */
MUST_CHECK bool suite_check_key(const struct suite *suite, bool either, const EVP_PKEY *key,
                                struct error *error);

/* Has the layer's library make a key: like the layer's own if it has one, or else for its suite. */
MUST_CHECK bool layer_make_identity(const struct layer *layer, struct identity *identity,
                                    struct error *error);

/* Accepts a zeroed layer. */
void layer_free(struct layer *layer);
