/* Admits handshakes. A stranger costs no memory until it has shown a cookie, and then only if
 * there is a place for it. */
#include "gate.h"

#include <stdio.h>
#include <stdlib.h>

#define PATIENCE (8 * SECOND)

struct caller {
    struct flow flow;
    uint8_t random[HELLO_RANDOM_SIZE]; /* tells a repeated hello from a new one */
    struct place place;
    struct alarm alarm;
    UT_hash_handle hh;
};

bool gate_init(struct gate *gate)
{
    return cookie_secret_init(&gate->cookies, &gate->plan.host->random);
}

static void dismiss(struct gate *gate, struct caller *caller)
{
    HASH_DEL(gate->callers, caller);
    schedule_remove(&gate->schedule, &caller->alarm);
    places_leave(&gate->places, &caller->place);
    opening_free(caller->place.opening);
    free(caller);
}

void gate_clear(struct gate *gate)
{
    for (struct caller *caller; (caller = schedule_due(&gate->schedule, NEVER)) != NULL;)
        dismiss(gate, caller);
    schedule_free(&gate->schedule);
    cookie_secret_wipe(&gate->cookies);
}

static struct caller *find(const struct gate *gate, const struct flow *flow)
{
    struct caller *caller;
    HASH_FIND(hh, gate->callers, flow, sizeof *flow, caller);
    return caller;
}

bool gate_knows(const struct gate *gate, const struct flow *flow)
{
    return find(gate, flow) != NULL;
}

static bool enter(struct gate *gate, struct caller *caller, struct opening *opening, usec_t now)
{
    if (!places_take(&gate->places, &caller->place, opening))
        return false;
    if (schedule_add(&gate->schedule, &caller->alarm, caller, now)) {
        opening->owner = caller;
        HASH_ADD(hh, gate->callers, flow, sizeof caller->flow, caller);
        if (caller->hh.tbl)
            return true;
        schedule_remove(&gate->schedule, &caller->alarm);
    }
    places_leave(&gate->places, &caller->place);
    return false;
}

/* `former` is the handshake on the same flow, if a client has started again from its port. */
static struct caller *admit(struct gate *gate, const struct flow *flow, struct caller *former,
                            const struct client_hello *hello, usec_t now)
{
    struct place *leaver = former ? &former->place : NULL;
    if (!places_find(&gate->places, &flow->remote.ip, &leaver, now))
        return NULL;
    if (leaver && !former)
        host_drop(gate->plan.host, DROP_HANDSHAKE_LIMIT);
    if (leaver)
        dismiss(gate, leaver->opening->owner);

    struct caller *caller = malloc(sizeof *caller);
    if (!caller)
        return NULL;
    *caller = (struct caller){.flow = *flow};
    memcpy(caller->random, hello->random.data, sizeof caller->random);
    struct opening *opening = opening_new(&gate->plan, flow, PATIENCE, now);
    if (opening && enter(gate, caller, opening, now))
        return caller;
    opening_free(opening);
    free(caller);
    return NULL;
}

static void send_cookie(struct gate *gate, const struct flow *flow, const struct record *record,
                        const struct client_hello *hello, usec_t now)
{
    uint8_t cookie[COOKIE_SIZE];
    if (!cookie_make(&gate->cookies, hello, flow, now, cookie))
        return;
    struct outbox *outbox = gate->plan.host->outbox;
    struct writer writer =
        writer_of(outbox_reserve(outbox, VERIFY_REQUEST_SIZE), VERIFY_REQUEST_SIZE);
    hello_write_verify_request(&writer, record, (struct bytes){cookie, sizeof cookie});
    outbox_commit(outbox, flow, writer.size, (struct postage){0});
}

bool gate_receive(struct gate *gate, const struct flow *flow, const struct record *record,
                  usec_t now)
{
    struct caller *caller = find(gate, flow);
    struct client_hello hello;
    if (client_hello_read(record, &hello) &&
        (!caller || memcmp(caller->random, hello.random.data, sizeof caller->random) != 0)) {
        if (!cookie_is_valid(&gate->cookies, &hello, flow, now)) {
            send_cookie(gate, flow, record, &hello, now);
            return false;
        }
        caller = admit(gate, flow, caller, &hello, now);
        if (!caller) {
            host_drop(gate->plan.host, DROP_HANDSHAKE_LIMIT);
            return false;
        }
    }
    if (caller)
        opening_receive(caller->place.opening, record);
    else
        host_drop(gate->plan.host, DROP_UNKNOWN_CONNECTION);
    return true;
}

static void word_failure(const struct handshake_failure *failure, char *text, size_t size)
{
    if (failure->fault == FAULT_WRONG_KEY)
        snprintf(text, size, "its %s is not registered; `dtlsvpn add` makes a profile that is",
                 failure->reason);
    else if (failure->fault == FAULT_KEY_REFUSED)
        snprintf(
            text, size,
            "it refuses this server's key; give it a profile from this server's `dtlsvpn add`");
    else if (failure->fault == FAULT_UNTRUSTED)
        snprintf(text, size, "the CA does not vouch for its certificate: %s", failure->reason);
    else
        snprintf(text, size, "%s", failure->reason);
}

static void report_failure(const struct gate *gate, const struct opening *opening)
{
    char reason[sizeof opening->failure.reason + 128];
    size_t used = (size_t)snprintf(reason, sizeof reason, "%s", opening_layer_text(opening).text);
    word_failure(&opening->failure, reason + used, sizeof reason - used);

    const struct tunnel_host *host = gate->plan.host;
    struct path_view path = {.flow = opening->flow, .state = PATH_DOWN};
    host->notify(host->context,
                 &(struct event){.kind = EVENT_HANDSHAKE_FAILED, .reason = reason, .path = &path});
}

struct stack *gate_finish_job(struct gate *gate, struct job *job, usec_t now)
{
    struct opening *opening = opening_finish_job(job, now);
    if (!opening)
        return NULL;
    struct caller *caller = opening->owner;
    if (opening->state == OPENING_UNDER_WAY) {
        schedule_move(&gate->schedule, &caller->alarm, now);
        return NULL;
    }
    struct stack *stack = opening->state == OPENING_DONE ? opening_take_stack(opening) : NULL;
    if (!stack)
        report_failure(gate, opening);
    dismiss(gate, caller);
    return stack;
}

usec_t gate_advance(struct gate *gate, usec_t now)
{
    for (struct caller *caller; (caller = schedule_due(&gate->schedule, now)) != NULL;) {
        struct opening *opening = caller->place.opening;
        schedule_move(&gate->schedule, &caller->alarm, opening_advance(opening, now));
        if (opening->state == OPENING_TIMED_OUT)
            dismiss(gate, caller);
    }
    return schedule_deadline(&gate->schedule);
}
