/* Takes datagrams apart into records, and passes each on. */
#include "frame.h"
#include "tracer_state.h"

#include "dtlsvpn/tunnel/layer_stack.h"

#include <assert.h>
#include <stdlib.h>

enum { VERSION_OFFSET = 1 };

struct tracer *tracer_new(const struct tracer_options *options)
{
    struct tracer *tracer = calloc(1, sizeof *tracer);
    if (!tracer)
        return NULL;
    tracer->options = *options;
    tracer->timeline = (struct timeline){.output = options->output, .json = options->json};
    return tracer;
}

/* Whether the datagram is to or from the server. */
static bool find_direction(const struct tracer *tracer, const struct datagram *datagram,
                           struct seen_record *seen)
{
    struct ends up = {datagram->source, datagram->destination};
    struct ends down = {datagram->destination, datagram->source};
    bool to_server = up.server.port == tracer->options.port;
    bool from_server = down.server.port == tracer->options.port;
    if (to_server && from_server) /* whoever spoke first is the client */
        to_server = !index_get(tracer->conversations.by_ends, &down, sizeof down);
    *seen = (struct seen_record){.ends = to_server ? up : down,
                                 .sender = to_server ? SENT_BY_CLIENT : SENT_BY_SERVER,
                                 .header_size = datagram->header_size};
    return to_server || from_server;
}

/* DTLS 1.0 frames its records alike. Where a handshake has agreed on it, they are read as 1.2. */
static void admit_old_version(const struct tracer *tracer, const struct ends *ends, uint8_t *record)
{
    struct reader reader = reader_of((struct bytes){record + VERSION_OFFSET, 2});
    if (read_u16(&reader) != RECORD_VERSION_1_0)
        return;
    const struct traced_path *path = index_get(tracer->conversations.by_ends, ends, sizeof *ends);
    const struct generation *generation =
        path ? conversation_generation(path->conversation, path->generation) : NULL;
    struct writer writer = writer_of(record + VERSION_OFFSET, 2);
    if (generation && generation->is_dtls_1_0)
        write_number(&writer, RECORD_VERSION, 2);
}

/* A CID that no hello has announced is taken to have the size that dtlsvpnd chooses. */
static size_t size_of_cid(const struct tracer *tracer, enum sender sender, struct bytes rest)
{
    const struct traced_space *space =
        conversations_find_cid(&tracer->conversations, sender, rest)
            ?: conversations_find_cid(&tracer->pending, sender, rest);
    if (space)
        return space->cid_size;
    return sender == SENT_BY_CLIENT ? SERVER_CID_SIZE : CLIENT_CID_SIZE;
}

/* Takes the next record off `rest`, of which `captured` bytes are real. */
static bool read_record(const struct tracer *tracer, struct span *rest, size_t captured,
                        struct seen_record *seen)
{
    seen->generation = NULL;
    seen->space = NULL;
    struct bytes from_cid = {rest->data + RECORD_CID_OFFSET, captured - RECORD_CID_OFFSET};
    size_t cid_size =
        rest->data[0] == CONTENT_CID ? size_of_cid(tracer, seen->sender, from_cid) : 0;

    struct record *record = &seen->captured.record;
    admit_old_version(tracer, &seen->ends, rest->data);
    if (!record_read(rest, cid_size, record))
        return false;
    size_t header_size = record->whole.size - record->body.size;
    seen->captured.body_captured = MIN(captured - header_size, record->body.size);
    return header_size <= captured;
}

/* With GSO or GRO a capture shows a batch of datagrams as one, their records back to back. */
static void take_records(struct tracer *tracer, const struct datagram *datagram,
                         struct seen_record *seen)
{
    size_t missing = datagram->size - datagram->captured.size;
    memcpy(tracer->datagram, datagram->captured.data, datagram->captured.size);
    memset(tracer->datagram + datagram->captured.size, 0, missing);

    struct span rest = {tracer->datagram, datagram->size};
    while (rest.size >= missing + RECORD_HEADER_SIZE &&
           read_record(tracer, &rest, rest.size - missing, seen)) {
        seen->path = NULL; /* a released handshake may evict it */
        if (!pending_take(tracer, seen))
            records_take(tracer, seen);
    }
    if (missing == 0)
        tracer->totals.unreadable += rest.size > 0;
    else
        tracer->totals.cut += !datagram->fragmented;
}

static void end_first_conversation(struct tracer *tracer)
{
    assert(tracer->conversations.list);
    summary_of_conversation(tracer, tracer->conversations.list);
    conversation_remove(&tracer->conversations, tracer->conversations.list);
}

void tracer_take(struct tracer *tracer, int link_type, struct bytes frame, usec_t at)
{
    /* Frames from several queues or interfaces can be slightly out of order. */
    tracer->now = later(later(tracer->now, at), 1);
    tracer_advance(tracer, tracer->now);

    struct datagram datagram;
    struct seen_record seen;
    enum frame_kind kind = frame_read(link_type, frame, &datagram);
    tracer->totals.frames++;
    tracer->totals.later_fragments += kind == FRAME_LATER_FRAGMENT;
    if (kind != FRAME_DATAGRAM || !find_direction(tracer, &datagram, &seen))
        return;
    tracer->totals.datagrams++;
    take_records(tracer, &datagram, &seen);
    struct seen_record *last = seen.held ?: &seen;
    last->packet = (struct ip_packet){datagram.header_size + datagram.size, datagram.fragmented,
                                      datagram.may_fragment};
    if (!seen.held)
        records_count_ip_packet(tracer, &seen);
    tracer_advance(tracer, tracer->now);
}

void tracer_advance(struct tracer *tracer, usec_t now)
{
    usec_t held_since = pending_advance(tracer, now);
    for (; tracer->conversations.memory > tracer->options.memory_max; tracer->totals.evicted++)
        end_first_conversation(tracer);
    timeline_release(&tracer->timeline, earlier(held_since, round_trips_advance(tracer, now)));
}

void tracer_finish(struct tracer *tracer)
{
    pending_advance(tracer, NEVER);
    round_trips_finish(tracer);
    conversations_sort_by_number(&tracer->conversations);
    while (tracer->conversations.list)
        end_first_conversation(tracer);
    summary_of_capture(tracer);
    timeline_release(&tracer->timeline, NEVER);
    free(tracer);
}
