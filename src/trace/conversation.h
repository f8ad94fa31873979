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
struct lane {
    uint64_t records;
    usec_t first_data_at;
    usec_t run_since; /* what may be data has come here, and none on the end's path, since then */
    usec_t large_at;  /* the last closed record that could be an MTU probe */
    size_t large_size;
    unsigned burst; /* how many of that size came close together */
    size_t mtu;     /* the largest probe that was answered */
};

/* A path, as far as the capture shows it. */
struct trail {
    struct story *story;
    uint64_t number;
    struct ends ends;
    struct entry by_ends;
    uint64_t generation; /* the serial of the last handshake that began here */
    bool handshake;      /* one was completed here */
    bool fragmented;
    usec_t heard_at;
    usec_t challenged_at; /* first, by the server */
    usec_t verified_at;
    struct lane lanes[SENDERS];
    struct trail *prev, *next;
};

/* What one end has sent on all paths. */
struct course {
    struct trail *trail; /* where it sends its data; NULL before the first */
    usec_t used_at;      /* when it last did */
    uint64_t serial;     /* the generation and the number of that record */
    uint64_t sequence;
    uint64_t moves;
    usec_t longest_gap;
    uint64_t records;
    uint64_t bytes;
    uint64_t packets;
    uint64_t settings; /* messages that ask for them or carry them */
    uint64_t sealed;   /* data records of an inner layer that stays closed */
    uint64_t pieces;
    struct reassembly reassembly;
    size_t largest; /* as an IP packet of its own */
};

struct story {
    uint64_t number;
    uint64_t instance;
    struct entry by_instance;
    bool introduced; /* by a whole ClientHello */
    bool closed;
    usec_t began_at;
    usec_t heard_at;
    struct generation *generations; /* newest first */
    struct trail *trails;           /* oldest first */
    struct course courses[SENDERS];
    uint64_t trail_count; /* these count the forgotten ones too */
    uint64_t hellos;
    uint64_t handshakes;
    uint64_t renewals;
    size_t layers;        /* as the server last said; 0 if unknown */
    size_t layers_opened; /* under any of its keys */
    uint64_t opened;
    uint64_t repeats;
    uint64_t forged;
    uint64_t fragmented;
    uint64_t may_fragment;
    struct story *prev, *next;
};

/* Starts zeroed. */
struct stories {
    struct story *list; /* the least recently heard first */
    uint64_t count;     /* of all there have been */
    size_t memory;
    struct entry *by_instance;     /* stories */
    struct entry *by_ends;         /* trails */
    struct entry *by_random;       /* generations */
    struct entry *by_cid[SENDERS]; /* generations */
    bool cid_sizes[SENDERS][CID_MAX + 1];
};

/* The functions that add give NULL without memory, and forget the stalest of too many. */
struct story *story_add(struct stories *stories, usec_t now);
struct generation *story_add_generation(struct stories *stories, struct story *story,
                                        uint64_t serial, usec_t now);
/* Makes `outer->inner`. */
struct generation *story_add_layer(struct stories *stories, struct generation *outer, usec_t now);
struct trail *story_add_trail(struct stories *stories, struct story *story,
                              const struct ends *ends);
void story_remove(struct stories *stories, struct story *story);

/* The record that this piece completes, valid until the next call; or an empty span. */
struct span story_add_piece(struct stories *stories, struct course *course,
                            const struct piece *piece, usec_t now);

void story_heard(struct stories *stories, struct story *story, usec_t now);
void stories_sort_by_number(struct stories *stories);

/* NULL if the story has no such thing. */
struct trail *story_trail(const struct story *story, const struct ends *ends);
struct generation *story_generation(const struct story *story, uint64_t serial);

/* Starts the sender's strand afresh, under this CID, which may be empty. */
void stories_set_cid(struct stories *stories, struct generation *generation, enum sender sender,
                     struct bytes cid);

/* The generation whose CID `rest` begins with, or NULL. A record does not say how long its is. */
struct generation *stories_find_cid(const struct stories *stories, enum sender sender,
                                    struct bytes rest);
