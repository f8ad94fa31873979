/* How a datagram names the node of a cluster, and the thread of a server, that it is for. A router
 * and the kernel steer by these bytes alone: doc/protocol.md.
 *
 * A server with one worker has one thread, number 0. With more, thread 0 only shakes hands, and
 * each client belongs to one of the threads from 1 on. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/random.h"
#include "dtlsvpn/dtls/record.h"

#include <stdatomic.h>

enum { SERVER_CID_SIZE = 8, CLIENT_CID_SIZE = 4 };

enum {
    /* In a record's header */
    RECORD_SEQUENCE_AT = 5,
    RECORD_CID_AT = 11,

    /* A CID toward the server begins with the node. Then a path's names the thread. The handshake's
     * is chosen before the client is known, so it has this flag and the index of a slot instead. */
    CID_HAS_SLOT = 0x80,
    CID_SLOT_COUNT = 1 << 20,
    /* A slot is 0 while it is free, and otherwise holds a thread's number with this flag. */
    CID_SLOT_TAKEN = 0x80,

    /* What has no CID yet can make a choice: a node's number, or that with this flag for any other
     * node. It stands in the top of a hello's record number, and in the bottom of a TCP port. */
    NODE_CHOICE_AVOID = 0x100,
    NODE_CHOICE_MASK = 0x1ff,
    /* A node answers another's record on a TCP connection with a datagram of just its number. */
    NODE_NOTICE_SIZE = 1,
};

typedef _Atomic uint8_t cid_slot;

static inline size_t steering_thread_count(size_t workers)
{
    return workers > 1 ? workers + 1 : 1;
}

/* A client belongs to the thread of its first address. */
uint8_t steering_thread_of_address(const struct ip_address *ip, size_t workers);

/* For a CID of SERVER_CID_SIZE. A forged one may give a thread that does not exist. */
uint8_t steering_thread_of_cid(const cid_slot *slots, const uint8_t *cid);

/* Draws a handshake's CID. If there are `slots`, it takes one for thread 0, and fails if it finds
 * none free. */
MUST_CHECK bool steering_draw_cid(uint8_t node, cid_slot *slots, const struct random_source *random,
                                  struct cid *cid, cid_slot **taken);
