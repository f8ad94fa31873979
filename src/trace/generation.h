/* One handshake as a passive observer sees it, and the records under its keys.
 *
 * It knows nothing of addresses, so it serves for a layer at any depth. */
#pragma once

#include "index.h"
#include "keylog.h"
#include "numbering.h"

#include "dtlsvpn/base/time.h"
#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/dtls/path_cid.h"
#include "dtlsvpn/dtls/post_quantum.h"

enum { SENDERS = 2 };
enum {
    RECORD_CID_OFFSET = RECORD_HEADER_SIZE - 2,
    FINISHED_SIZE = 12 + 12, /* the handshake header and the verify data */
};

static inline enum sender sender_opposite(enum sender sender)
{
    return sender == SENT_BY_CLIENT ? SENT_BY_SERVER : SENT_BY_CLIENT;
}

static inline const char *sender_name(enum sender sender)
{
    return sender == SENT_BY_CLIENT ? "client" : "server";
}

/* One sender's half of a number space: its records under one CID, or under none. */
struct traced_space {
    struct generation *generation;
    uint64_t id;   /* unique in its connection */
    uint8_t index; /* in the pool; 0 for the handshake's CID, and for one that nothing explains */
    uint64_t path; /* where it was first heard */
    struct record_numbers *numbers; /* NULL until then */
    uint64_t reordered;
    struct index_entry by_cid;
    struct traced_space *next;
    uint8_t cid_size;
    uint8_t cid[];
};

static inline struct bytes space_cid(const struct traced_space *space)
{
    return (struct bytes){space->cid, space->cid_size};
}

struct cid_text {
    char text[2 * CID_MAX + 1];
};

/* In hexadecimal. */
struct cid_text cid_text(struct bytes cid);

/* The records that one end sends. */
struct record_stream {
    bool cid_known;
    struct cid cid; /* the handshake's; their receiver chose it */
    struct record_key keys[SECRET_KINDS];
    struct traced_space *spaces; /* oldest first */
};

struct generation {
    struct conversation *conversation;
    size_t layer;             /* from 0, the outermost */
    struct generation *inner; /* the next layer, once its ClientHello has been seen */
    uint64_t serial;          /* from 1; 0 if the capture lacks the handshake */
    usec_t began_at;
    usec_t heard_at;
    bool rekey;                   /* earlier keys had carried data when it began */
    bool answered;                /* by a ServerHello */
    bool finished;                /* the handshake has ended, one way or the other */
    bool refused;                 /* by an alert */
    bool features_known;          /* from a whole ServerHello */
    bool decrypted[SECRET_KINDS]; /* a record has proved the key log's secret right */
    bool has_traffic_secret;      /* in `source` */
    bool post_quantum_known;      /* from the answer */
    enum post_quantum post_quantum;
    uint64_t clear_instance; /* the ClientHello's */
    bool is_dtls_1_0;
    uint16_t suite_code;
    uint8_t client_layers; /* that the client expects; the server's count is in `features` */
    unsigned turns;        /* runs of protected records from one end, while they matter */
    uint8_t pool_size;     /* number spaces whose CIDs have been derived */
    struct features features;
    struct key_source source;
    struct index_entry by_random;
    struct record_stream streams[SENDERS];
    struct generation *prev, *next;
};

static inline bool generation_has_exchange(const struct generation *generation)
{
    return generation->features.tunnel_version >= TUNNEL_VERSION_KEY_EXCHANGE;
}

/* A record of which the capture may hold only the start. The rest then reads as zeros. */
struct captured_record {
    struct record record;
    size_t body_captured;
};

static inline bool captured_is_whole(const struct captured_record *captured)
{
    return captured->body_captured == captured->record.body.size;
}

enum decrypt_result {
    RECORD_DECRYPTED,
    RECORD_NOT_DECRYPTED, /* there is no key, or the record is cut */
    RECORD_WRONG_KEY,     /* the secret has decrypted nothing so far */
    RECORD_FORGED,
};

/* Whether the record is under keys that protect only the Finished messages and the key exchange. */
bool generation_is_exchange_record(const struct generation *generation,
                                   const struct captured_record *captured);
/* The same, or the capture does not tell. */
bool generation_may_be_exchange_record(const struct generation *generation,
                                       const struct captured_record *captured);

/* Looks for it in the key log, which may be NULL, before any traffic needs it. */
void generation_find_traffic_secret(struct generation *generation, struct keylog *keylog);

/* Whether its traffic can be decrypted. After a key exchange, no record has proved that at first.
 */
bool generation_has_keys(const struct generation *generation);

/* Destroys the record's body but for its explicit nonce. `keylog` may be NULL. */
enum decrypt_result generation_decrypt(struct generation *generation, enum sender sender,
                                       struct keylog *keylog,
                                       const struct captured_record *captured,
                                       struct plaintext *plaintext);

/* Whether an undecrypted record is as large as one with that much content, if its sender does not
 * pad more than it must. An unknown suite may be any that the record could be of. */
bool generation_may_hold(const struct generation *generation,
                         const struct captured_record *captured, size_t content_size);

/* Takes note of a new protected record of the outermost layer. */
void generation_count_turn(struct generation *generation, enum sender sender);
/* Whether the inner layers' handshakes must still be under way. That is known without any key. */
bool generation_in_inner_handshakes(const struct generation *generation);

/* Whether the handshake has issued a pool of CIDs, and the secret to derive them is known. */
bool generation_has_pool(const struct generation *generation);

/* NULL if the stream has no space with this CID. */
struct traced_space *stream_space(const struct record_stream *stream, struct bytes cid);
