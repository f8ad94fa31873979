/* What a server's threads send each other. The data follows in the same thread_queue entry. */
#pragma once

#include "thread_queue.h"

#include "dtlsvpn/base/offload.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/tunnel/status.h"

enum thread_message_kind {
    /* To a data thread */
    THREAD_RECORD, /* also from the main thread to itself, if it has come over TCP */
    THREAD_PACKET,
    THREAD_TOO_BIG,
    /* To the main thread */
    THREAD_EVENT,   /* the data is a struct event_copy */
    THREAD_RECEIPT, /* the data is the client's name */
};

struct thread_message {
    enum thread_message_kind kind;
    union {
        struct {
            struct flow flow;
            uint8_t ecn;
            uint8_t thread;
        } record;
        struct offload offload;
        struct udp_too_big too_big;
        struct {
            uint32_t id;
            bool stored;
        } receipt;
    };
};

/* An event with all that it points to. Its pointers only say which of those it has. */
struct event_copy {
    struct event event;
    struct path_view path;
    struct path_view from;
    char peer[PEER_NAME_MAX + 1];
    char reason[768];
};

/* Packets are dropped beyond this. Events are not: routes and hooks depend on each. */
enum { THREAD_BACKLOG_MAX = 4 << 20 };

static inline bool thread_message_send(struct thread_queue *queue,
                                       const struct thread_message *message, struct bytes data)
{
    return thread_queue_put(queue, (struct bytes){(const uint8_t *)message, sizeof *message}, data,
                            message->kind >= THREAD_EVENT ? SIZE_MAX : THREAD_BACKLOG_MAX);
}
