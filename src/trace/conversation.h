/* What is known of each connection, and the indexes that lead to it. */
#pragma once

#include "generation.h"

#include "dtlsvpn/packet/reassembly.h"

/* The addresses of a path. No padding: it is a key. */
struct ends {
    struct endpoint client;
    struct endpoint server;
};

/* What one end has sent on one path. An instant is 0 until it comes. */
struct path_traffic {
    uint64_t records;
    usec_t first_data_at;
    usec_t run_since; /* since then, all that may be data has come on this path */
    usec_t large_at;  /* the last undecrypted record that could be an MTU probe */
    size_t large_size;
    unsigned burst; /* how many of that size came close together */
    size_t mtu;     /* the largest probe that was answered */
    uint64_t retransmitted;
    uint64_t copies;
    uint32_t highest_id; /* of its numbered packets */
    bool has_highest_id;
    bool left;      /* its data has been here, and has moved on */
    bool undated;   /* its earlier records here went to another flow, so a move has no known time */
    bool probed;    /* the capacity of this direction was measured */
    uint16_t train; /* the serial with which that last began */
};

/* A path, as far as the capture shows it. */
struct traced_path {
    struct conversation *conversation;
    uint64_t number;
    uint16_t id; /* the client's; 0 until it has told it */
    struct ends ends;
    struct index_entry by_ends;
    uint64_t generation; /* the serial of the last handshake that began here */
    bool handshake;      /* one was completed here */
    bool fragmented;
    usec_t heard_at;
    usec_t challenged_at; /* first, by the server */
    usec_t verified_at;
    struct path_traffic directions[SENDERS];
    struct traced_path *prev, *next;
};

/* What one end has sent on all paths. */
struct direction_stats {
    struct traced_path *path; /* where it sends its data; NULL before the first */
    usec_t used_at;           /* when it last did */
    uint64_t serial;          /* the generation, the space and the number of that record */
    uint64_t space;
    uint64_t sequence;
    uint64_t moves;
    usec_t longest_gap;
    uint64_t records;
    uint64_t bytes;
    uint64_t missing; /* these two are sums over its number spaces */
    uint64_t reordered;
    uint64_t packets; /* each once, however often it was sent */
    uint64_t retransmitted;
    uint64_t copies;
    struct packet_history *history; /* NULL before the first numbered packet */
    uint64_t acks;
    uint64_t rate_reports;
    uint64_t capacity_probes; /* or the answers to them */
    uint64_t settings;        /* messages that ask for them or carry them */
    uint64_t not_decrypted;   /* data records of an inner layer that cannot be decrypted */
    uint64_t fragments;
    struct reassembly reassembly;
    usec_t numbered_at; /* its last numbered packet */
    size_t largest;     /* as an IP packet of its own */
};

/* What has shown about a handshake while it was pending. */
struct hindsight {
    bool was_held;
    bool old_keys_go_on; /* the client has used them on the same addresses meanwhile */
    uint64_t instance;   /* the real one, or 0 */
};

struct conversation {
    uint64_t number;
    uint64_t instance;
    struct index_entry by_instance;
    bool instance_is_real; /* and not the random number in a hello of version 4 */
    bool hello_seen;       /* a whole ClientHello */
    bool closed;
    bool announced;       /* the client has marked a path as active, */
    uint16_t switches;    /* and this was the newest count of its switches */
    bool bonded;          /* the client has listed its bonded paths, */
    uint16_t bond_serial; /* and this was the newest list */
    usec_t began_at;
    usec_t heard_at;
    usec_t data_since;              /* 0 before any */
    struct generation *generations; /* newest first */
    struct traced_path *paths;      /* oldest first */
    struct direction_stats directions[SENDERS];
    uint64_t path_count; /* these count the evicted ones too */
    uint64_t space_count;
    uint64_t hellos;
    uint64_t handshakes;
    uint64_t rekeys;
    size_t layers;           /* as the server last said; 0 if unknown */
    size_t layers_decrypted; /* under any of its keys */
    uint64_t decrypted;
    uint64_t repeats;
    uint64_t forged;
    uint64_t fragmented;
    uint64_t may_fragment;
    struct held_record *held; /* these two are for a pending handshake */
    struct hindsight hindsight;
    struct conversation *prev, *next;
};

/* Starts zeroed. */
struct conversations {
    struct conversation *list; /* the least recently heard first */
    uint64_t count;            /* of all there have been */
    size_t memory;
    struct index_entry *by_instance;     /* conversations */
    struct index_entry *by_ends;         /* paths */
    struct index_entry *by_random;       /* generations */
    struct index_entry *by_cid[SENDERS]; /* number spaces */
    bool cid_sizes[SENDERS][CID_MAX + 1];
};

/* These give NULL without memory. At a limit they evict what was least recently heard. */
struct conversation *conversation_add(struct conversations *conversations, usec_t now);
struct generation *conversation_add_generation(struct conversations *conversations,
                                               struct conversation *conversation, uint64_t serial,
                                               usec_t now);
/* Makes `outer->inner`. */
struct generation *conversation_add_layer(struct conversations *conversations,
                                          struct generation *outer, usec_t now);
struct traced_path *conversation_add_path(struct conversations *conversations,
                                          struct conversation *conversation,
                                          const struct ends *ends);
void conversation_remove(struct conversations *conversations, struct conversation *conversation);

/* The record that this fragment completes, valid until the next call; or an empty span. */
struct span conversation_add_fragment(struct conversations *conversations,
                                      struct direction_stats *stats,
                                      const struct fragment *fragment, usec_t now);

void conversation_heard(struct conversations *conversations, struct conversation *conversation,
                        usec_t now);
/* Further handshakes with this instance are the connection's, unless it is 0. */
void conversation_set_instance(struct conversations *conversations,
                               struct conversation *conversation, uint64_t instance);
void conversations_sort_by_number(struct conversations *conversations);

/* NULL if the conversation has no such thing. */
struct traced_path *conversation_path(const struct conversation *conversation,
                                      const struct ends *ends);
struct generation *conversation_generation(const struct conversation *conversation,
                                           uint64_t serial);

/* Starts the sender's stream afresh, under this CID, which may be empty. */
void conversations_set_cid(struct conversations *conversations, struct generation *generation,
                           enum sender sender, struct bytes cid);

/* Adds a space for a CID that no handshake in the capture explains. NULL without memory. */
struct traced_space *conversations_add_unknown_cid(struct conversations *conversations,
                                                   struct generation *generation,
                                                   enum sender sender, struct bytes cid);

/* The space with this index is in use. Derives the CIDs that the pool may bring next. */
void conversations_extend_pool(struct conversations *conversations, struct generation *generation,
                               uint8_t index);

/* The space whose CID `rest` begins with, or NULL. A record does not give the length of its CID. */
struct traced_space *conversations_find_cid(const struct conversations *conversations,
                                            enum sender sender, struct bytes rest);

/* These make the space's `numbers` and the direction's `history`, if need be. NULL without memory.
 */
struct record_numbers *conversations_numbers(struct conversations *conversations,
                                             struct traced_space *space);
struct packet_history *conversations_history(struct conversations *conversations,
                                             struct direction_stats *stats);
