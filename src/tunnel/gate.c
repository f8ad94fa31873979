/* Admits handshakes. A stranger costs no memory until it has shown a cookie, and then only within
 * its network's quota. */
#include "gate.h"

#include <stdio.h>
#include <stdlib.h>

#define PATIENCE (8 * SECOND)

struct caller {
    struct flow flow;
    struct prefix network;
    uint8_t random[HELLO_RANDOM_SIZE]; /* tells a repeated hello from a new one */
    struct opening *opening;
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
    opening_free(caller->opening);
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

static struct prefix network_of(const struct ip_address *ip)
{
    return prefix_network(&(struct prefix){*ip, ip->version == 6 ? 48 : 24});
}

static bool has_room(const struct gate *gate, const struct prefix *network)
{
    size_t neighbours = 0;
    for (const struct caller *each = gate->callers; each; each = each->hh.next)
        neighbours += prefix_equal(&each->network, network);
    return neighbours < OPENINGS_PER_NETWORK_MAX && HASH_COUNT(gate->callers) < OPENINGS_MAX;
}

static struct caller *admit(struct gate *gate, const struct flow *flow,
                            const struct client_hello *hello, usec_t now)
{
    struct prefix network = network_of(&flow->remote.ip);
    struct caller *caller = has_room(gate, &network) ? malloc(sizeof *caller) : NULL;
    if (!caller)
        return NULL;
    *caller = (struct caller){.flow = *flow,
                              .network = network,
                              .opening = opening_new(&gate->plan, flow, PATIENCE, now)};
    memcpy(caller->random, hello->random.data, sizeof caller->random);
    if (caller->opening && schedule_add(&gate->schedule, &caller->alarm, caller, now)) {
        caller->opening->owner = caller;
        HASH_ADD(hh, gate->callers, flow, sizeof *flow, caller);
        if (caller->hh.tbl)
            return caller;
        schedule_remove(&gate->schedule, &caller->alarm);
    }
    opening_free(caller->opening);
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
    enum drop reason = DROP_UNKNOWN_CONNECTION;
    if (client_hello_read(record, &hello) &&
        (!caller || memcmp(caller->random, hello.random.data, sizeof caller->random) != 0)) {
        if (!cookie_is_valid(&gate->cookies, &hello, flow, now)) {
            send_cookie(gate, flow, record, &hello, now);
            return false;
        }
        /* A client has started again from the same port. Jobs that are out cannot be recalled, so
         * replacing their openings would let one address queue any number of them. */
        bool busy = caller && opening_is_working(caller->opening);
        if (caller && !busy)
            dismiss(gate, caller);
        caller = busy ? NULL : admit(gate, flow, &hello, now);
        reason = DROP_HANDSHAKE_LIMIT;
    }
    if (caller)
        opening_receive(caller->opening, record);
    else
        host_drop(gate->plan.host, reason);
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
        schedule_move(&gate->schedule, &caller->alarm, opening_advance(caller->opening, now));
        if (caller->opening->state == OPENING_TIMED_OUT)
            dismiss(gate, caller);
    }
    return schedule_deadline(&gate->schedule);
}
