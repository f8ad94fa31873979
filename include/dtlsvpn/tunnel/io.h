/* The callbacks that a tunnel needs from whoever runs it: a daemon, or a simulation.
 *
 * No callback may call back into the tunnel. After each batch of input the caller calls the
 * tunnel's advance function, which returns its next deadline, and then flushes the outbox. */
#pragma once

#include "dtlsvpn/base/drop.h"
#include "dtlsvpn/base/outbox.h"
#include "dtlsvpn/base/random.h"
#include "dtlsvpn/tunnel/status.h"

/* A step of a handshake, which can take many milliseconds. */
struct job {
    struct handshake *handshake;
    struct layered_handshake *pending; /* NULL once nobody waits for it */
    struct job *next;                  /* these two are the caller's, to queue it */
    struct job *prev;
};

/* On any thread. The caller then hands the job back to the tunnel that it came from. */
void job_run(struct job *job);

/* For a job that comes back after its tunnel has been freed. */
void job_discard(struct job *job);

struct tunnel_io {
    void *context;
    struct outbox *outbox;
    struct drops *drops;
    struct random_source random;
    /* An inner packet. It stays valid until `flush`, or else as long as its datagram does. */
    void (*deliver)(void *context, struct span packet);
    void (*flush)(void *context);
    void (*notify)(void *context, const struct event *event);
    void (*submit)(void *context, struct job *job);
    /* How many bytes a TCP flow takes now. After a 0, the caller advances the tunnel once there is
     * room again. Packets wait for that in their queues, where they can be reordered or dropped. */
    size_t (*room)(void *context, const struct flow *flow);
};

static inline void count_drop(const struct tunnel_io *io, enum drop reason)
{
    io->drops->count[reason]++;
}
