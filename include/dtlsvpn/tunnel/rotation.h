/* A server's keys and location, as they are and as they will be: doc/rotation.md.
 *
 * A server announces them among its settings. A client keeps what it has learned in the same form,
 * and stores it in the same encoding. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/location.h"
#include "dtlsvpn/dtls/context.h"

enum {
    ROTATION_ANNOUNCED_SIZE_MAX = 4608, /* without retired keys */
    ROTATION_SIZE_MAX = ROTATION_ANNOUNCED_SIZE_MAX + RETIRED_KEYS_MAX * (3 + sizeof(struct pin)),
};

struct rotation_stage {
    /* For each layer, the pin of the server's key or the salt of a pre-shared one. Zeros stand for
     * none, so that a client goes by its profile. */
    struct pin keys[LAYERS_MAX];
    struct location location;
};

struct rotation {
    uint32_t id; /* stands for all of the server's `next`; 0 while it has none */
    struct rotation_stage current;
    struct rotation_stage next;
    /* A client's: keys that it has seen replaced, and never takes again. The newest comes first. */
    struct pin retired[RETIRED_KEYS_MAX];
};

/* Takes its fields from among others. Without any, `present` is false and `rotation` zeros. */
MUST_CHECK bool rotation_read(struct bytes fields, struct rotation *rotation, bool *present);
/* It takes ROTATION_SIZE_MAX at most. */
void rotation_write(struct writer *writer, const struct rotation *rotation);

bool rotation_equal(const struct rotation *a, const struct rotation *b);
bool rotation_has_keys(const struct rotation_stage *stage);
bool rotation_has_retired(const struct rotation *rotation, const struct pin *key);

/* What a client's latest handshake has shown of its server. */
struct rotation_evidence {
    size_t layer_count;
    enum proof proofs[LAYERS_MAX];
    struct pin keys[LAYERS_MAX];
    bool at_next_location;
};

/* A next key that the server has proved to hold becomes the only one. */
void rotation_follow_handshake(struct rotation *learned, const struct rotation_evidence *evidence);

/* Learns from what the server says over that handshake's keys. Returns whether the server has
 * changed its keys since, so that a new handshake would show them. */
bool rotation_follow_announcement(struct rotation *learned, const struct rotation *announced,
                                  const struct rotation_evidence *evidence);
