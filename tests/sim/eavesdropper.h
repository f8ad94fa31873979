/* Records all of a world's traffic, and searches it with the keys of some layers. */
#pragma once

#include "world.h"

#include "dtlsvpn/dtls/record_key.h"

enum { EAVESDROPPER_HANDSHAKES_MAX = 32, EAVESDROPPER_DATAGRAMS_MAX = 4096 };

/* All that there is to know of one handshake. */
struct secret {
    size_t layer;
    struct key_source source;
    struct cid cids[2];                  /* by direction */
    struct record_key keys[2];           /* the same; zeroed until the secret is in the key log */
    struct record_key handshake_keys[2]; /* zeroed unless a key exchange has followed */
};

struct tapped {
    enum direction direction;
    struct span datagram;
};

struct eavesdropper {
    struct world *world;
    bool intercepts; /* what it records does not arrive */
    struct tapped recording[EAVESDROPPER_DATAGRAMS_MAX];
    size_t count;
    struct secret secrets[EAVESDROPPER_HANDSHAKES_MAX];
    size_t secret_count;
};

/* What a search has found, by direction. */
struct findings {
    unsigned headers[2];     /* of the streams' packets */
    unsigned payloads[2];    /* places with a stretch of one */
    unsigned routes[2];      /* eavesdropper_route, as in the settings */
    unsigned reassembled[2]; /* records put together from fragments */
    unsigned decrypted[LAYERS_MAX];
    unsigned decrypted_in_handshakes; /* under the keys that a key exchange replaces */
};

/* A bit of `held`, beside those of the layers: the keys that a key exchange replaces. */
enum { HELD_HANDSHAKE_KEYS = 1 << LAYERS_MAX };

/* For the server to push. Ciphertext does not hold these bytes by chance. */
extern const struct prefix eavesdropper_route;

/* Taps a world in which nothing has happened yet. The eavesdropper frees it. */
struct eavesdropper *eavesdropper_new(struct world *world);
void eavesdropper_free(struct eavesdropper *eve);

/* Searches the recording, from the datagram `first` on, with the layers that have a bit in `held`.
 *
 * It tries each of their keys on whatever looks like a record, at any offset of anything that it
 * has reached, and puts fragments together. A key needs its handshake's randoms, which the layers
 * around it hide. So search with all layers first: later searches keep what that one has
 * learned. */
struct findings eavesdropper_search(struct eavesdropper *eve, unsigned held, size_t first);

/* The latest of a layer's handshakes that a search has found. */
struct secret *eavesdropper_secret(struct eavesdropper *eve, size_t layer);
