/* What one handshake leaves behind: keys for both directions, and the state that goes with them. */
#pragma once

#include "dtlsvpn/base/drop.h"
#include "dtlsvpn/dtls/authority.h"
#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/dtls/flight.h"
#include "dtlsvpn/dtls/identity.h"
#include "dtlsvpn/dtls/path_cid.h"
#include "dtlsvpn/dtls/post_quantum.h"
#include "dtlsvpn/dtls/replay.h"

/* A sender has 256 slices of the 48-bit record numbers, and starts in the lower half of each. */
#define SLICE_BITS          40
#define SESSION_RECORDS_MAX (UINT64_C(1) << (SLICE_BITS - 1))

struct session {
    struct record_key sending;
    struct record_key receiving;
    uint64_t next_sequence; /* these two are for the handshake's own CIDs */
    struct replay_window replay;
    uint64_t records_sent; /* under any CID */
    uint64_t forgeries;
    enum sender self;
    struct path_cid_secret cid_secret; /* only with CIDs and TUNNEL_VERSION_PATHS */
    struct features features;
    struct pin peer;        /* on a client with a pre-shared key, the salt that it has used */
    STACK_OF(X509) * chain; /* the peer's, where authorities vouch for it; else NULL */
    const char *group;
    struct flight last_flight; /* a server's, until the client shows that it has arrived */
    struct handshake_keys *handshake_keys; /* for that flight, after a key exchange; else NULL */
    enum post_quantum post_quantum;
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

/* Goes on to the keys from a key exchange. The record numbers count on. */
MUST_CHECK bool session_take_traffic_keys(struct session *session,
                                          const struct key_source *traffic);

/* The key of the handshake's own records. */
struct record_key *session_handshake_key(struct session *session);

/* As record_key_encrypt(), under the next sequence number. */
MUST_CHECK size_t session_encrypt(struct session *session, uint8_t type, uint8_t *record,
                                  size_t content_size);

/* As record_key_encrypt_from(). The caller keeps the numbers apart from the session's own. */
MUST_CHECK size_t session_encrypt_from(struct session *session, uint8_t type,
                                       struct record_number number, uint8_t *record,
                                       struct span content);

/* Accepts each authentic record of an agreed type once, if it has the handshake's CID. Otherwise
 * says why not. */
MUST_CHECK bool session_decrypt(struct session *session, const struct record *record,
                                struct plaintext *plaintext, enum drop *reason);

/* The same for any CID. `window` is the only one that ever sees records with this CID. */
MUST_CHECK bool session_decrypt_in(struct session *session, struct replay_window *window,
                                   const struct record *record, struct plaintext *plaintext,
                                   enum drop *reason);

enum key_usage session_key_usage(const struct session *session);

/* When the peer's own certificate ends, in Unix time. 0 unless authorities vouch for it. */
int64_t session_certificate_expiry(const struct session *session);
