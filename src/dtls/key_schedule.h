/* The secrets of the key exchange, from the handshake's exporter by HKDF: doc/protocol.md. */
#pragma once

#include "kem.h"

#include "dtlsvpn/dtls/identity.h"
#include "dtlsvpn/dtls/record_key.h"

enum { KEY_SCHEDULE_HASH_SIZE = 32 };

/* To be wiped. */
struct key_schedule {
    struct key_source handshake;
    uint8_t transcript[KEY_SCHEDULE_HASH_SIZE];
    uint8_t input[KEY_SCHEDULE_HASH_SIZE + KEM_SECRET_SIZE]; /* the exporter's, and the KEM's */
    size_t input_size;
};

MUST_CHECK bool key_schedule_start(struct key_schedule *schedule,
                                   const struct key_source *handshake);

/* The transcript becomes the hash of itself and `part`. */
MUST_CHECK bool key_schedule_add(struct key_schedule *schedule, struct bytes part);

/* Where the KEM is to put its secret, which counts from now on. */
uint8_t *key_schedule_kem_secret(struct key_schedule *schedule);

/* What a client signs for the transcript so far. */
struct signed_content {
    uint8_t bytes[64 + sizeof "Exported Authenticator" + KEY_SCHEDULE_HASH_SIZE];
};

struct signed_content key_schedule_signed_content(const struct key_schedule *schedule);

/* These cover the transcript so far. `stored` is the client's stored secret, or zeros. */

MUST_CHECK bool key_schedule_finished(const struct key_schedule *schedule, enum sender sender,
                                      const struct pin *stored,
                                      uint8_t finished[KEY_SCHEDULE_HASH_SIZE]);
MUST_CHECK bool key_schedule_traffic(const struct key_schedule *schedule, const struct pin *stored,
                                     struct key_source *traffic);
