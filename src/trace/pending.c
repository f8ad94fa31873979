/* Holds back a handshake of version 4 until it shows whose it is.
 *
 * Its hello does not name the client; the offer does, two round trips later. Until then it is a
 * conversation in a table of its own, and its records are copied. They then go through the later
 * stages with the times at which they were captured. */
#include "exchange.h"
#include "tracer_state.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/dtls/alert.h"
#include "dtlsvpn/dtls/flight.h"

#include <stdlib.h>
#include <utlist.h>

enum { PENDING_MEMORY_DIVISOR = 4 };

struct held_record {
    usec_t at;
    struct seen_record seen;
    struct held_record *prev, *next;
    uint8_t bytes[];
};

/* The same record, in a copy at `memory`. */
static struct captured_record copy_record(const struct captured_record *captured, uint8_t *memory)
{
    struct captured_record copy = *captured;
    struct record *record = &copy.record;
    const uint8_t *start = record->whole.data;
    record->whole.data = memcpy(memory, start, record->whole.size);
    record->body.data = memory + (record->body.data - start);
    record->header.cid.data = memory + RECORD_CID_OFFSET;
    return copy;
}

static bool hold(struct tracer *tracer, struct conversation *pending, struct seen_record *seen)
{
    size_t size = sizeof(struct held_record) + seen->captured.record.whole.size;
    struct held_record *held = malloc(size);
    if (!held)
        return false;
    *held = (struct held_record){.at = tracer->now, .seen = *seen};
    held->seen.captured = copy_record(&seen->captured, held->bytes);
    DL_APPEND(pending->held, held);
    tracer->pending.memory += size;
    seen->held = &held->seen;
    return true;
}

/* 0 without the secret, or without the offer's first part. */
static uint64_t offered_instance(const struct tracer *tracer, const struct conversation *pending)
{
    for (const struct held_record *held = pending->held; held; held = held->next) {
        const struct captured_record *captured = &held->seen.captured;
        uint8_t memory[FLIGHT_DATAGRAM_NARROW];
        if (held->seen.sender != SENT_BY_CLIENT || captured->record.header.epoch == EPOCH_CLEAR ||
            captured->record.whole.size > sizeof memory)
            continue;
        struct captured_record copy = copy_record(captured, memory);
        struct plaintext plaintext;
        struct features offer;
        if (generation_decrypt(pending->generations, SENT_BY_CLIENT, tracer->options.keylog, &copy,
                               &plaintext) == RECORD_DECRYPTED &&
            exchange_read_offer(&plaintext, &offer))
            return offer.instance;
    }
    return 0;
}

static void release(struct tracer *tracer, struct conversation *pending)
{
    struct hindsight hindsight = pending->hindsight;
    hindsight.was_held = true;
    hindsight.instance = hindsight.instance ?: offered_instance(tracer, pending);
    usec_t now = tracer->now;
    struct held_record *held, *next;
    DL_FOREACH_SAFE (pending->held, held, next) {
        tracer->now = held->at;
        held->seen.hindsight = hindsight;
        records_take(tracer, &held->seen);
        records_count_ip_packet(tracer, &held->seen);
        tracer->pending.memory -= sizeof *held + held->seen.captured.record.whole.size;
        free(held);
    }
    tracer->now = now;
    conversation_remove(&tracer->pending, pending);
}

static struct conversation *pending_on(const struct tracer *tracer, const struct ends *ends)
{
    const struct traced_path *path = index_get(tracer->pending.by_ends, ends, sizeof *ends);
    return path ? path->conversation : NULL;
}

/* Without a key log, only a connection on the same addresses can turn out to be its own. */
static bool is_worth_holding(const struct tracer *tracer, const struct seen_record *seen,
                             const struct read_hello *read)
{
    const struct conversations *conversations = &tracer->conversations;
    const struct features *features = &read->extensions.features;
    return read->hello.complete && features->tunnel_version >= TUNNEL_VERSION_KEY_EXCHANGE &&
           !index_get(conversations->by_instance, &features->instance, sizeof features->instance) &&
           (tracer->options.keylog ||
            index_get(conversations->by_ends, &seen->ends, sizeof seen->ends));
}

static struct generation *begin(struct tracer *tracer, const struct read_hello *read)
{
    struct conversation *pending = conversation_add(&tracer->pending, tracer->now);
    struct generation *generation =
        pending ? conversation_add_generation(&tracer->pending, pending, 1, tracer->now) : NULL;
    if (generation)
        hellos_take_client(&tracer->pending, generation, read);
    else if (pending)
        conversation_remove(&tracer->pending, pending);
    return generation;
}

static bool take_client_hello(struct tracer *tracer, struct seen_record *seen,
                              const struct read_hello *read)
{
    const uint8_t *random = read->hello.random.data;
    if (index_get(tracer->conversations.by_random, random, HELLO_RANDOM_SIZE))
        return false;
    struct generation *generation = index_get(tracer->pending.by_random, random, HELLO_RANDOM_SIZE);
    struct conversation *previous = pending_on(tracer, &seen->ends);
    if (previous && previous->generations != generation)
        release(tracer, previous);
    if (!generation && is_worth_holding(tracer, seen, read))
        generation = begin(tracer, read);
    struct conversation *pending = generation ? generation->conversation : NULL;
    return pending &&
           (conversation_path(pending, &seen->ends) ||
            conversation_add_path(&tracer->pending, pending, &seen->ends)) &&
           hold(tracer, pending, seen);
}

static bool take_clear(struct tracer *tracer, struct seen_record *seen)
{
    struct read_hello read;
    bool is_hello = hellos_read(&seen->captured, seen->sender, &read);
    if (is_hello && seen->sender == SENT_BY_CLIENT)
        return take_client_hello(tracer, seen, &read);
    struct conversation *pending = pending_on(tracer, &seen->ends);
    if (!pending)
        return false;

    struct generation *generation = pending->generations;
    if (is_hello)
        hellos_take_server(&tracer->pending, generation, &read);
    bool is_plain = generation->answered && !generation_has_exchange(generation);
    if (is_plain && generation->features_known)
        pending->hindsight.instance = generation->clear_instance;
    if (!is_plain && seen->captured.record.header.type != CONTENT_ALERT)
        return hold(tracer, pending, seen);
    release(tracer, pending);
    return false;
}

/* An unknown CID may be one of the pool that their traffic keys bring. */
static void release_answered(struct tracer *tracer)
{
    struct conversation *pending, *next;
    DL_FOREACH_SAFE (tracer->pending.list, pending, next)
        if (pending->generations->finished)
            release(tracer, pending);
}

/* It waits for traffic, because by then either end has written both secrets to its key log. */
static bool take_protected(struct tracer *tracer, struct seen_record *seen)
{
    const struct record_header *header = &seen->captured.record.header;
    const struct traced_space *space =
        conversations_find_cid(&tracer->pending, seen->sender, header->cid);
    if (space) {
        struct generation *generation = space->generation;
        generation->finished |= seen->sender == SENT_BY_SERVER;
        if (header->epoch == EPOCH_HANDSHAKE &&
            !generation_may_hold(generation, &seen->captured, ALERT_SIZE))
            return hold(tracer, generation->conversation, seen);
        release(tracer, generation->conversation);
    } else if (conversations_find_cid(&tracer->conversations, seen->sender, header->cid)) {
        struct conversation *pending = pending_on(tracer, &seen->ends);
        if (pending && seen->sender == SENT_BY_CLIENT)
            pending->hindsight.old_keys_go_on = true;
    } else if (header->epoch == EPOCH_TRAFFIC) {
        release_answered(tracer);
    }
    return false;
}

bool pending_take(struct tracer *tracer, struct seen_record *seen)
{
    seen->held = NULL;
    if (seen->captured.record.header.epoch == EPOCH_CLEAR)
        return take_clear(tracer, seen);
    return tracer->pending.list && take_protected(tracer, seen);
}

usec_t pending_advance(struct tracer *tracer, usec_t now)
{
    struct conversations *pending = &tracer->pending;
    while (pending->list && (pending->list->began_at + HALF_OPEN_TIMEOUT <= now ||
                             pending->memory > tracer->options.memory_max / PENDING_MEMORY_DIVISOR))
        release(tracer, pending->list);
    return pending->list ? pending->list->began_at : NEVER;
}
