/* The tracer's state, and the stages that a record passes through. Each stage's file calls only
 * those that are declared above it here. */
#pragma once

#include "conversation.h"
#include "hellos.h"
#include "limits.h"
#include "timeline.h"
#include "tracer.h"

#include "dtlsvpn/tunnel/message.h"

#include <inttypes.h>

/* Of the whole capture. */
struct totals {
    uint64_t frames;
    uint64_t datagrams;  /* to or from the server's port, as are the next four */
    uint64_t unreadable; /* not DTLS 1.2 from some point on */
    uint64_t cut;        /* by the snap length */
    uint64_t fragmented;
    uint64_t may_fragment;
    uint64_t later_fragments; /* of any UDP datagram */
    uint64_t evicted;         /* connections that were ended to make room */
};

struct tracer {
    struct tracer_options options;
    usec_t now;
    struct timeline timeline;
    struct conversations conversations;
    struct conversations pending;     /* handshakes that are held back, the oldest first */
    struct pending_request *requests; /* oldest first */
    size_t request_count;
    struct index_entry *by_request;
    struct totals totals;
    bool warned_of_key;
    uint8_t datagram[DATAGRAM_MAX]; /* a copy, since records are decrypted in place */
};

/* The IP packet of a datagram. */
struct ip_packet {
    size_t size;
    bool fragmented;
    bool may_fragment;
};

/* One record, and where it belongs as far as that is known yet. */
struct seen_record {
    struct ends ends;
    enum sender sender;
    size_t header_size; /* of IP and UDP */
    struct captured_record captured;
    struct generation *generation;
    struct traced_space *space; /* of a protected record */
    struct traced_path *path;
    bool fresh;               /* not a repeat */
    struct ip_packet packet;  /* only with the last record of its datagram */
    struct seen_record *held; /* its copy, if it has just been held back */
    struct hindsight hindsight;
};

/* The size of the IP packet that the record makes alone, whatever GSO batch it was captured in. */
static inline size_t seen_size(const struct seen_record *seen)
{
    return seen->header_size + seen->captured.record.whole.size;
}

static inline struct direction_stats *seen_stats(const struct seen_record *seen)
{
    return &seen->generation->conversation->directions[seen->sender];
}

static inline struct heading heading_now(const struct tracer *tracer,
                                         const struct conversation *conversation, const char *event)
{
    return (struct heading){tracer->now, conversation ? conversation->number : 0, event};
}

/* handovers.c */

/* What a record says about the path on which its sender sends its data. */
enum evidence {
    EVIDENCE_NONE,   /* it may travel on any path */
    EVIDENCE_WEAK,   /* data, or an MTU probe */
    EVIDENCE_STRONG, /* it travels on that path alone */
    EVIDENCE_SWITCH, /* it is the first to announce a newer switch, to that path */
};

/* Sets the record's path, given its generation, and reports a new one. Fails without memory. */
MUST_CHECK bool handovers_find_path(struct tracer *tracer, struct seen_record *seen);
/* What a record that cannot be decrypted probably is. */
enum evidence handovers_guess_evidence(const struct seen_record *seen, usec_t now);
void handovers_update(struct tracer *tracer, const struct seen_record *seen,
                      enum evidence evidence);
/* {path, client, server} */
json_t *handovers_path_fields(uint64_t number, const struct ends *ends);

/* handshakes.c */

/* Takes a record of epoch 0. */
void handshakes_take(struct tracer *tracer, struct seen_record *seen);
/* Takes a record of epoch 0 that was found inside the layer `outer`. */
void handshakes_take_inner(struct tracer *tracer, const struct seen_record *seen,
                           struct generation *outer, const struct captured_record *captured);
/* Takes a protected record of that layer, with NULL for `plaintext` if it was not decrypted. The
 * server's first ends the handshake, or with a key exchange, its answer. */
void handshakes_take_protected(struct tracer *tracer, const struct seen_record *seen,
                               struct generation *layer, const struct plaintext *plaintext);

/* round_trips.c */

/* Each takes a decrypted record's content. */
enum evidence round_trips_take_heartbeat(struct tracer *tracer, const struct seen_record *seen,
                                         struct bytes content);
void round_trips_take_routability(struct tracer *tracer, const struct seen_record *seen,
                                  struct bytes content);
/* Gives up on those that are too old. Returns when the oldest of the rest was sent, or NEVER. */
usec_t round_trips_advance(struct tracer *tracer, usec_t now);
/* Reports those that have no response when the capture ends. */
void round_trips_finish(struct tracer *tracer);

/* bonds.c */

void bonds_take_list(struct tracer *tracer, const struct seen_record *seen,
                     const struct bond_list *list);
/* Takes the id of each numbered packet. Returns whether it is a copy, if it has been seen before.
 */
bool bonds_note_id(const struct seen_record *seen, uint32_t id);

/* path_messages.c */

/* Takes an ack, a rate report, a capacity probe, a list of bonded paths, or their answers. */
enum evidence path_messages_take(struct tracer *tracer, const struct seen_record *seen,
                                 const struct message *message);

/* layers.c */

/* Enters a record of any layer in its number space. False if it was seen before. */
bool layers_count_number(struct tracer *tracer, const struct seen_record *seen,
                         struct traced_space *space, uint64_t sequence);
/* Decrypts a record of any layer, and reports a wrong secret or counts a forgery. */
enum decrypt_result layers_decrypt(struct tracer *tracer, struct generation *layer,
                                   enum sender sender, const struct captured_record *captured,
                                   struct plaintext *plaintext);
/* Takes the application data of a new record, and decrypts inner layers as far as the keys reach.
 * An inner layer's handshake or alert is no evidence. */
enum evidence layers_take_data(struct tracer *tracer, const struct seen_record *seen,
                               struct span content);

/* records.c */

void records_take(struct tracer *tracer, struct seen_record *seen);
/* Counts IP fragments, and reports the first on each path. */
void records_count_ip_packet(struct tracer *tracer, const struct seen_record *seen);

/* pending.c */

/* Whether it holds the record back. If not, it first releases the handshakes that the record needs.
 */
bool pending_take(struct tracer *tracer, struct seen_record *seen);
/* Releases those that are too old or too many. Returns when the oldest of the rest began, or NEVER.
 */
usec_t pending_advance(struct tracer *tracer, usec_t now);

/* summary.c */

void summary_of_conversation(struct tracer *tracer, const struct conversation *conversation);
void summary_of_capture(struct tracer *tracer);
