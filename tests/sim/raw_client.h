/* A second client with the registered key, whose records the test writes or rearranges. */
#pragma once

#include "world.h"

#include "dtlsvpn/tunnel/layered_handshake.h"

/* An address that is no link's. */
extern const struct endpoint elsewhere;

struct capture {
    size_t size;
    uint8_t bytes[2048];
};

struct recording {
    struct capture datagrams[256];
    size_t count;
};

/* Ignores what does not fit. */
void keep(struct recording *recording, struct bytes datagram);

static inline struct bytes bytes_of(const struct capture *capture)
{
    return (struct bytes){capture->bytes, capture->size};
}

struct raw_client {
    struct world *world;
    struct tunnel_io io;
    struct layered_handshake_plan plan;
    struct outbox outbox;
    struct drops drops;
    struct job *jobs;
    struct flow flow;
    struct layered_handshake *pending; /* the test frees these two */
    struct stack *stack;
    struct recording flight; /* written but not sent, a record each */
    struct recording inbox;
};

/* Begins a handshake from that port of `elsewhere`, as far as its first flight. */
void raw_client_begin(struct raw_client *raw, struct world *world, uint16_t port);
/* Sends the flight, and makes the next one from the answers. */
void raw_client_proceed(struct raw_client *raw);
/* The whole handshake, which leaves only the stack. */
void raw_client_connect(struct raw_client *raw, struct world *world, uint16_t port);

/* These return how many datagrams came back, which are then in the inbox. */
size_t raw_client_flush(struct raw_client *raw);
size_t raw_client_send(struct raw_client *raw, size_t depth, uint8_t type, struct bytes content);
