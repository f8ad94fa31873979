/* One connection on a server.
 *
 * A guest is only a probe until it carries a packet or asks for its settings. Then it is adopted as
 * its client's tunnel, in place of any earlier one. */
#pragma once

#include "roster.h"

#include "dtlsvpn/base/schedule.h"
#include "dtlsvpn/path/bindings.h"
#include "dtlsvpn/tunnel/connection.h"

/* What all of a server's guests share. */
struct house {
    const struct tunnel_host *host;
    struct layers layers;
    usec_t keepalive;
    usec_t peer_timeout;
    struct roster roster;
    struct schedule schedule;
    struct budget buffers;
    struct conntrack_pool flows;
    struct guest *by_address; /* a hash table, to find whom an ICMP message is about */
    uint64_t handshakes;
};

struct guest {
    struct house *house;
    struct member *member;
    uint64_t serial; /* of its newest handshake, among all of the server's */
    struct connection connection;
    struct bindings bindings;
    struct alarm alarm;
    struct endpoint address;
    UT_hash_handle hh;
    bool outdated; /* it wanted to be the tunnel, but a later handshake has been */
    bool stalled;
    uint64_t watched_bytes; /* sent to a client without reports, at the last look */
    uint16_t told_mtu;
    bool has_settings;
    uint32_t generation; /* of those that it has acknowledged */
    usec_t push_at;
    unsigned pushes;
    struct guest *next; /* among the member's */
    struct guest *prev;
};

/* Takes over the stack, even when it fails for lack of memory. */
struct guest *guest_new(struct house *house, struct member *member, struct stack *stack,
                        usec_t now);
/* Takes over the keys of a later handshake by the same run of the client. */
void guest_add_keys(struct guest *guest, struct stack *stack, usec_t now);
/* `reason` is for the event. The peer is not told. */
void guest_end(struct guest *guest, const char *reason);

/* Has guest_advance() called soon. */
static inline void guest_wake(struct guest *guest)
{
    schedule_move(&guest->house->schedule, &guest->alarm, 0);
}

/* Sends a packet through a client's tunnel, or counts a drop if it has none. */
void house_send(const struct house *house, struct member *to, struct bytes packet,
                const struct offload *offload, usec_t now);

/* These two may end the guest. */
void guest_receive(struct guest *guest, struct stack *stack, const struct flow *flow,
                   const struct record *record, uint8_t ecn, usec_t now);
void guest_advance(struct guest *guest, usec_t now);

void guest_describe(const struct guest *guest, struct peer_view *view, usec_t now);

/* For the guest's own files */
bool guest_is_tunnel(const struct guest *guest);
/* Completes the event and reports it, unless the guest is only a probe. */
void guest_notify(const struct guest *guest, struct event event);
/* Sends the data to the active binding from now on. */
void guest_move(struct guest *guest, bool forced, usec_t now);
/* The same if the bindings have changed, with an event. */
void guest_follow(struct guest *guest, usec_t now);
void guest_send_settings(struct guest *guest, size_t offset, usec_t now);
