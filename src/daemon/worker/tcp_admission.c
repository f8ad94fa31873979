/* Decides which TCP connection gets a slot, which is evicted for it, and whose turn it is.
 *
 * Behind a NAT or a web server, clients and a flood come from one address. So an address may evict
 * its own connections, but only those that are getting nowhere: after a restart no client would get
 * in if all evicted each other. */
#include "tcp_admission.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

/* Whoever holds so many times the newcomer's share can lose even a promising connection. */
enum { UNFAIR_SHARE_FACTOR = 4 };
/* Enough for TLS and four layers' handshakes. */
enum { TURNS_OF_A_CLIENT = 16 };

struct tcp_holder {
    char name[PEER_NAME_MAX + 1];
    struct tcp_slot *slots;
    size_t count;
    UT_hash_handle hh;
};

size_t tcp_admission_capacity(uint64_t descriptors)
{
    uint64_t spare = MIN(descriptors / 2, (uint64_t)DESCRIPTORS_SPARE);
    return (size_t)MIN(descriptors - spare, (uint64_t)INT32_MAX);
}

static bool is_overdue(const struct tcp_slot *slot, usec_t now)
{
    return now - slot->accepted_at >= TCP_STRANGER_EVICTABLE_AFTER;
}

static bool may_evict(const struct tcp_slot *slot, const struct source *newcomer, usec_t now)
{
    bool neighbour = slot->source.network == newcomer->network;
    bool stalled = !slot->promising || is_overdue(slot, now);
    if (!neighbour && share_count(newcomer->network) >= TCP_STRANGERS_PER_NETWORK_MAX)
        return false;
    if (slot->source.address == newcomer->address)
        return stalled;
    size_t held = share_count(neighbour ? slot->source.address : slot->source.network);
    size_t wanted = share_count(neighbour ? newcomer->address : newcomer->network) + 1;
    return held >= UNFAIR_SHARE_FACTOR * wanted || (held >= wanted && stalled);
}

/* `older` has come first. */
static bool is_evicted_before(const struct tcp_slot *slot, const struct tcp_slot *older, usec_t now)
{
    if (source_holds_more(&older->source, &slot->source))
        return false;
    return source_holds_more(&slot->source, &older->source) ||
           (!slot->promising && older->promising && !is_overdue(older, now));
}

bool tcp_admission_find(const struct tcp_admission *admission, const struct ip_address *ip,
                        struct tcp_slot **evicted, usec_t now)
{
    struct source newcomer = source_tally_find(&admission->sources, ip);
    *evicted = NULL;
    if (admission->count < admission->capacity && admission->stranger_count < TCP_STRANGERS_MAX &&
        share_count(newcomer.network) < TCP_STRANGERS_PER_NETWORK_MAX)
        return true;
    for (struct tcp_slot *each = admission->strangers; each; each = each->next)
        if ((!*evicted || is_evicted_before(each, *evicted, now)) &&
            may_evict(each, &newcomer, now))
            *evicted = each;
    return *evicted != NULL;
}

bool tcp_admission_take(struct tcp_admission *admission, struct tcp_slot *slot,
                        const struct ip_address *ip, usec_t now)
{
    if (!source_tally_add(&admission->sources, ip, &slot->source))
        return false;
    slot->accepted_at = now;
    slot->turns = 0;
    slot->holder = NULL;
    DL_APPEND(admission->strangers, slot);
    admission->stranger_count++;
    admission->count++;
    return true;
}

static void remove_stranger(struct tcp_admission *admission, struct tcp_slot *slot)
{
    DL_DELETE(admission->strangers, slot);
    admission->stranger_count--;
    source_tally_remove(&admission->sources, &slot->source);
}

void tcp_admission_leave(struct tcp_admission *admission, struct tcp_slot *slot)
{
    struct tcp_holder *holder = slot->holder;
    assert(admission->count > 0);
    admission->count--;
    if (!holder) {
        remove_stranger(admission, slot);
        return;
    }
    DL_DELETE(holder->slots, slot);
    if (--holder->count == 0) {
        HASH_DEL(admission->holders, holder);
        free(holder);
    }
}

static struct tcp_holder *holder_named(struct tcp_admission *admission, const char *name)
{
    struct tcp_holder *holder;
    HASH_FIND_STR(admission->holders, name, holder);
    if (holder)
        return holder;
    holder = calloc(1, sizeof *holder);
    if (!holder)
        return NULL;
    snprintf(holder->name, sizeof holder->name, "%s", name);
    HASH_ADD_STR(admission->holders, name, holder);
    if (holder->hh.tbl)
        return holder;
    free(holder);
    return NULL;
}

struct tcp_slot *tcp_admission_promote(struct tcp_admission *admission, struct tcp_slot *slot,
                                       const char *client, usec_t now)
{
    assert(!slot->holder);
    struct tcp_holder *holder = holder_named(admission, client);
    if (!holder)
        return slot;
    struct tcp_slot *quietest = holder->slots;
    for (struct tcp_slot *each = holder->slots; each; each = each->next)
        if (each->heard_at < quietest->heard_at)
            quietest = each;
    remove_stranger(admission, slot);
    slot->holder = holder;
    slot->heard_at = now;
    DL_APPEND(holder->slots, slot);
    return ++holder->count > TCP_STREAMS_PER_CLIENT_MAX ? quietest : NULL;
}

/* Of equals the oldest, so that what has begun is finished first, unless it goes on and on. */
static bool is_served_before(const struct tcp_slot *slot, const struct tcp_slot *older)
{
    if (source_holds_more(&slot->source, &older->source))
        return false;
    return source_holds_more(&older->source, &slot->source) ||
           slot->turns / TURNS_OF_A_CLIENT < older->turns / TURNS_OF_A_CLIENT;
}

struct tcp_slot *tcp_admission_take_turn(struct tcp_admission *admission)
{
    struct tcp_slot *next = NULL;
    for (struct tcp_slot *each = admission->strangers; each; each = each->next)
        if (each->wants_turn && (!next || is_served_before(each, next)))
            next = each;
    if (next) {
        next->wants_turn = false;
        next->turns++;
    }
    return next;
}

void tcp_admission_charge(struct tcp_admission *admission, usec_t began, usec_t now)
{
    usec_t from = later(admission->next_turn_at, began - earlier(began, TCP_STRANGER_TIME_SAVED));
    admission->next_turn_at =
        earlier(from + (now - began) * TCP_STRANGER_TIME_DIVISOR, now + TCP_STRANGER_PAUSE_MAX);
}
