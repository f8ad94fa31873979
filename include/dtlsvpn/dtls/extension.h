/* What the hello extensions that libssl lacks have settled. */
#pragma once

#include "dtlsvpn/dtls/record.h"

enum extension_type {
    EXTENSION_HEARTBEAT = 15,   /* RFC 6520 */
    EXTENSION_CID = 54,         /* RFC 9146 */
    EXTENSION_ROUTABILITY = 61, /* RFC 9853 */
    EXTENSION_TUNNEL = 0xff64,  /* private use: doc/protocol.md */
};

enum {
    TUNNEL_VERSION_PATHS = 2, /* adds number spaces, numbered packets and acks */
    TUNNEL_VERSION_NAT_PROBES = 3,
    TUNNEL_VERSION_KEY_EXCHANGE = 4,
    TUNNEL_VERSION = 4,
};

/* An id of a numbered packet, in each direction. */
struct packet_ids {
    uint32_t to_server;
    uint32_t to_client;
};

struct features {
    bool heartbeat;    /* the peer knows heartbeats, and may send requests */
    bool peer_answers; /* and we may send it requests */
    bool cid;
    bool routability;
    uint8_t tunnel_version;      /* 0 if the peer knows none of the tunnel's own messages */
    uint8_t layer_count;         /* that the peer expects; 0 if it does not say */
    uint64_t instance;           /* tells one run of a client from the next */
    struct packet_ids first_ids; /* where a server that knows no earlier keys begins to count */
    uint8_t former_node;   /* of the client's latest connection; only a key exchange says it */
    uint16_t fragment_max; /* the max_fragment_length of RFC 6066, or 0 */
};

/* One end's side of the exchange. */
struct extensions {
    bool outermost; /* inner layers use only the tunnel's extension */
    struct cid own_cid;
    struct cid peer_cid;
    uint8_t layer_count;
    /* A client's. If it offers the key exchange, its hello has this instance, and no ids. */
    bool offers_key_exchange;
    uint64_t clear_instance;
    struct features features; /* a client sets its own three beforehand */
};

/* Once the server's hello has been written or read. */
static inline bool extensions_have_key_exchange(const struct extensions *extensions)
{
    return extensions->outermost &&
           extensions->features.tunnel_version >= TUNNEL_VERSION_KEY_EXCHANGE;
}

/* The instance and the first ids. */
void features_write_client(const struct features *features, struct writer *writer);
void features_read_client(struct features *features, struct reader *reader);

/* The body that this end sends for `type`. False if it sends none. */
MUST_CHECK bool extension_write(const struct extensions *extensions, enum extension_type type,
                                bool server, struct writer *body);

/* Takes in the peer's body for `type`. False if it is invalid. */
MUST_CHECK bool extension_read(struct extensions *extensions, enum extension_type type, bool server,
                               struct bytes body);
