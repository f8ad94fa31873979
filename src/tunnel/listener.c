/* Admits handshakes. A stranger costs no memory until it has shown a cookie, and then only if
 * admission.c finds it a slot. */
#include "listener.h"

#include "dtlsvpn/base/timers.h"

#include <stdio.h>
#include <stdlib.h>

struct half_open {
    struct flow flow;
    uint8_t random[HELLO_RANDOM_SIZE]; /* tells a repeated hello from a new one */
    struct admission_slot slot;
    struct heap_timer timer;
    UT_hash_handle hh;
};

bool listener_init(struct listener *listener)
{
    enum library library = dtls_context_library(listener->plan.layers.contexts[0]);
    return cookie_secret_init(&listener->cookies, library, &listener->plan.io->random);
}

static void remove_half_open(struct listener *listener, struct half_open *half_open)
{
    HASH_DEL(listener->half_opens, half_open);
    timer_heap_remove(&listener->timers, &half_open->timer);
    admission_leave(&listener->admission, &half_open->slot);
    layered_handshake_free(half_open->slot.pending);
    free(half_open);
}

void listener_clear(struct listener *listener)
{
    for (struct half_open *half_open;
         (half_open = timer_heap_due(&listener->timers, NEVER)) != NULL;)
        remove_half_open(listener, half_open);
    timer_heap_free(&listener->timers);
    cookie_secret_wipe(&listener->cookies);
}

static struct half_open *find(const struct listener *listener, const struct flow *flow)
{
    struct half_open *half_open;
    HASH_FIND(hh, listener->half_opens, flow, sizeof *flow, half_open);
    return half_open;
}

bool listener_knows(const struct listener *listener, const struct flow *flow)
{
    return find(listener, flow) != NULL;
}

static bool add_half_open(struct listener *listener, struct half_open *half_open,
                          struct layered_handshake *pending, usec_t now)
{
    if (!admission_take(&listener->admission, &half_open->slot, pending))
        return false;
    if (timer_heap_add(&listener->timers, &half_open->timer, half_open, now)) {
        pending->owner = half_open;
        HASH_ADD(hh, listener->half_opens, flow, sizeof half_open->flow, half_open);
        if (half_open->hh.tbl)
            return true;
        timer_heap_remove(&listener->timers, &half_open->timer);
    }
    admission_leave(&listener->admission, &half_open->slot);
    return false;
}

/* `former` is the handshake on the same flow, if a client has started again from its port. */
static struct half_open *admit(struct listener *listener, const struct flow *flow,
                               struct half_open *former, const struct client_hello *hello,
                               usec_t now)
{
    struct admission_slot *evicted = former ? &former->slot : NULL;
    if (!admission_find(&listener->admission, &flow->remote.ip, &evicted, now))
        return NULL;
    if (evicted && !former)
        count_drop(listener->plan.io, DROP_HANDSHAKE_LIMIT);
    if (evicted)
        remove_half_open(listener, evicted->pending->owner);

    struct half_open *half_open = malloc(sizeof *half_open);
    if (!half_open)
        return NULL;
    *half_open = (struct half_open){.flow = *flow};
    memcpy(half_open->random, hello->random.data, sizeof half_open->random);
    struct layered_handshake *pending =
        layered_handshake_new(&listener->plan, flow, HALF_OPEN_TIMEOUT, now);
    if (pending && add_half_open(listener, half_open, pending, now))
        return half_open;
    layered_handshake_free(pending);
    free(half_open);
    return NULL;
}

static void send_cookie(struct listener *listener, const struct flow *flow,
                        const struct record *record, const struct client_hello *hello, usec_t now)
{
    uint8_t cookie[COOKIE_SIZE];
    if (!cookie_make(&listener->cookies, hello, flow, now, cookie))
        return;
    struct outbox *outbox = listener->plan.io->outbox;
    struct writer writer =
        writer_of(outbox_reserve(outbox, VERIFY_REQUEST_SIZE), VERIFY_REQUEST_SIZE);
    hello_write_verify_request(&writer, record, (struct bytes){cookie, sizeof cookie});
    outbox_commit(outbox, flow, writer.size, (struct send_options){0});
}

bool listener_receive(struct listener *listener, const struct flow *flow,
                      const struct record *record, usec_t now)
{
    struct half_open *half_open = find(listener, flow);
    struct client_hello hello;
    if (client_hello_read(record, &hello) &&
        (!half_open ||
         memcmp(half_open->random, hello.random.data, sizeof half_open->random) != 0)) {
        if (listener->closed) {
            count_drop(listener->plan.io, DROP_HANDSHAKE_LIMIT);
            return false;
        }
        if (!cookie_is_valid(&listener->cookies, &hello, flow, now)) {
            send_cookie(listener, flow, record, &hello, now);
            return false;
        }
        half_open = admit(listener, flow, half_open, &hello, now);
        if (!half_open) {
            count_drop(listener->plan.io, DROP_HANDSHAKE_LIMIT);
            return false;
        }
    }
    if (half_open)
        layered_handshake_receive(half_open->slot.pending, record);
    else
        count_drop(listener->plan.io, DROP_UNKNOWN_CONNECTION);
    return true;
}

static void describe_failure(const struct handshake_failure *failure, char *text, size_t size)
{
    if (failure->fault == FAULT_WRONG_KEY)
        snprintf(
            text, size,
            "its %s is not registered; `dtlsvpn add` registers a client and writes its profile",
            failure->reason);
    else if (failure->fault == FAULT_KEY_REFUSED)
        snprintf(
            text, size,
            "it refuses this server's key; give it a profile from this server's `dtlsvpn add`");
    else if (failure->fault == FAULT_UNTRUSTED)
        snprintf(text, size, "its certificate fails the check against the CA: %s", failure->reason);
    else
        snprintf(text, size, "%s", failure->reason);
}

static void report_failure(const struct listener *listener, const struct layered_handshake *pending)
{
    char reason[sizeof pending->failure.reason + 128];
    size_t used =
        (size_t)snprintf(reason, sizeof reason, "%s", layered_handshake_layer_text(pending).text);
    struct caller_identity caller =
        listener->recognise(listener->plan.context, &pending->peer.pins[0]);
    if (caller.refusal)
        snprintf(reason, sizeof reason, "%s", caller.refusal);
    else if (caller.name && pending->failure.fault == FAULT_WRONG_KEY)
        snprintf(reason + used, sizeof reason - used,
                 "its %s is not registered for this client; `dtlsvpn add --replace` writes a new "
                 "profile",
                 pending->failure.reason);
    else
        describe_failure(&pending->failure, reason + used, sizeof reason - used);

    const struct tunnel_io *io = listener->plan.io;
    struct path_view path = {.flow = pending->flow, .state = PATH_DOWN};
    io->notify(io->context, &(struct event){.kind = EVENT_HANDSHAKE_FAILED,
                                            .peer = caller.name,
                                            .reason = reason,
                                            .path = &path});
}

struct stack *listener_finish_job(struct listener *listener, struct job *job, usec_t now)
{
    struct layered_handshake *pending = layered_handshake_finish_job(job, now);
    if (!pending)
        return NULL;
    struct half_open *half_open = pending->owner;
    if (pending->state == LAYERED_HANDSHAKE_UNDER_WAY) {
        timer_heap_move(&listener->timers, &half_open->timer, now);
        return NULL;
    }
    struct stack *stack =
        pending->state == LAYERED_HANDSHAKE_DONE ? layered_handshake_take_stack(pending) : NULL;
    if (!stack)
        report_failure(listener, pending);
    remove_half_open(listener, half_open);
    return stack;
}

usec_t listener_advance(struct listener *listener, usec_t now)
{
    for (struct half_open *half_open;
         (half_open = timer_heap_due(&listener->timers, now)) != NULL;) {
        struct layered_handshake *pending = half_open->slot.pending;
        timer_heap_move(&listener->timers, &half_open->timer,
                        layered_handshake_advance(pending, now));
        if (pending->state == LAYERED_HANDSHAKE_TIMED_OUT)
            remove_half_open(listener, half_open);
    }
    return timer_heap_deadline(&listener->timers);
}
