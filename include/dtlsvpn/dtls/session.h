/* What one handshake leaves behind: keys for both directions, and the state that goes with them. */
#pragma once

#include "dtlsvpn/base/drop.h"
#include "dtlsvpn/dtls/authority.h"
#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/dtls/flight.h"
#include "dtlsvpn/dtls/identity.h"
#include "dtlsvpn/dtls/record_key.h"
#include "dtlsvpn/dtls/replay.h"

struct session {
    struct record_key sending;
    struct record_key receiving;
    uint64_t next_sequence;
    uint64_t received_end; /* one past the highest record of any type */
    uint64_t forgeries;
    struct replay_window data;
    struct replay_list control;
    struct features features;
    struct pin peer;
    STACK_OF(X509) * chain; /* the peer's, where authorities vouch for it; else NULL */
    const char *group;
    struct flight last_flight; /* a server's, until the client shows that it has arrived */
};

enum key_usage {
    KEY_USAGE_LOW,
    KEY_USAGE_HALF,      /* time to rekey */
    KEY_USAGE_EXHAUSTED, /* encrypts and decrypts nothing more */
};

/* NULL without memory. */
MUST_CHECK struct session *session_new(const struct key_source *source, enum sender self,
                                       const struct extensions *extensions);
/* Accepts NULL. */
void session_free(struct session *session);

/* As record_key_encrypt(), under the next sequence number. */
MUST_CHECK size_t session_encrypt(struct session *session, uint8_t type, uint8_t *record,
                                  size_t content_size);

/* The replay check: true the first time that an authentic record has this number. */
MUST_CHECK bool session_check_replay(struct session *session, uint8_t type, uint64_t sequence);

/* Accepts each authentic record of an agreed type once. Otherwise says why not. */
MUST_CHECK bool session_decrypt(struct session *session, const struct record *record,
                                struct plaintext *plaintext, enum drop *reason);

enum key_usage session_key_usage(const struct session *session);
