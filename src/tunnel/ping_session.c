/* A probe's three phases: the handshake, the heartbeats and the MTU search. */
#include "dtlsvpn/tunnel/probe.h"

#include "dtlsvpn/tunnel/connection.h"

#include <openssl/ssl3.h>
#include <stdlib.h>

/* RFC 6520, 3: a request is in flight until it is answered or DTLS's timer of a second runs out. */
#define STANDARD_FLIGHT_TIME SECOND

enum {
    PATH_ID = 1,
    REQUESTS_MAX = 1024, /* that await their answers */
    DOUBTS_MAX = 5,      /* lost in a row at the least size, before the search is given up */
};

struct request {
    usec_t sent_at;
    uint16_t size;
    bool open;
};

struct probe {
    struct probe_options options;
    struct opening_plan plan;
    struct probe_outcome outcome;
    usec_t started_at;
    struct opening *opening; /* NULL once connected */
    struct connection connection;
    struct path path;
    bool searching;

    struct request requests[REQUESTS_MAX]; /* a ring */
    uint64_t oldest;                       /* all before it are answered or lost */
    uint64_t sent;
    usec_t next_at;
    bool answered; /* any of them */
};

struct probe *probe_new(const struct tunnel_host *host, const struct probe_options *options,
                        usec_t now)
{
    struct probe *probe = calloc(1, sizeof *probe);
    if (!probe)
        return NULL;
    probe->options = *options;
    probe->started_at = now;
    probe->plan =
        (struct opening_plan){.host = host, .layers = options->layers, .server = options->server};
    random_fill(&host->random, &probe->plan.instance, sizeof probe->plan.instance);
    path_init(&probe->path, &options->flow, PATH_ID, options->link_mtu);
    probe->path.verified = true;
    probe->opening = opening_new(&probe->plan, &options->flow, options->timeout, now);
    if (probe->opening)
        return probe;
    free(probe);
    return NULL;
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    if (!probe->opening) {
        connection_send_alert(&probe->connection, ALERT_CLOSE_NOTIFY);
        connection_clear(&probe->connection);
    }
    opening_free(probe->opening);
    explicit_bzero(probe, sizeof *probe); /* a pre-shared key */
    free(probe);
}

const struct probe_outcome *probe_outcome(const struct probe *probe)
{
    return &probe->outcome;
}

static bool is_over(const struct probe *probe)
{
    return probe->outcome.state != PROBE_UNDER_WAY;
}

/* The first reason stands. */
static void end(struct probe *probe, enum probe_state state)
{
    if (!is_over(probe))
        probe->outcome.state = state;
}

static void tell(const struct probe *probe, struct probe_event event)
{
    probe->options.tell(probe->plan.host->context, &event);
}

/* The requests */

static struct request *request_at(struct probe *probe, uint64_t index)
{
    return &probe->requests[index % REQUESTS_MAX];
}

static void mark_request(struct probe *probe, uint64_t index, enum probe_event_kind kind,
                         usec_t now)
{
    struct request *request = request_at(probe, index);
    request->open = kind == PROBE_SENT;
    tell(probe, (struct probe_event){.kind = kind,
                                     .time = now - request->sent_at,
                                     .sequence = index + 1,
                                     .size = request->size,
                                     .searching = probe->searching});
}

static void add_request(struct probe *probe, uint16_t size, usec_t now)
{
    *request_at(probe, probe->sent) = (struct request){.sent_at = now, .size = size};
    mark_request(probe, probe->sent++, PROBE_SENT, now);
}

/* Counts those as lost that have waited for `timeout`. Returns when the next will have. */
static usec_t expire_requests(struct probe *probe, usec_t timeout, usec_t now)
{
    for (; probe->oldest < probe->sent; probe->oldest++) {
        const struct request *request = request_at(probe, probe->oldest);
        if (request->open && now < request->sent_at + timeout)
            return request->sent_at + timeout;
        if (request->open)
            mark_request(probe, probe->oldest, PROBE_LOST, now);
    }
    return NEVER;
}

/* The path takes answers only in order, but one that was overtaken is not lost. */
static void take_answer(struct probe *probe, const struct note *echo, usec_t now)
{
    connection_take_answer(&probe->connection, &probe->path, echo, now);
    for (uint64_t index = probe->oldest; index < probe->sent; index++) {
        const struct request *request = request_at(probe, index);
        if (request->open && (uint32_t)request->sent_at == echo->stamp) {
            probe->answered = true;
            mark_request(probe, index, PROBE_ANSWERED, now);
        }
    }
}

/* Names the path as the one in use, so that our server follows it through a NAT's changes. */
static struct note note_of(const struct probe *probe)
{
    return (struct note){.active = true, .link_mtu = probe->options.link_mtu};
}

/* The phases, last first */

static usec_t search(struct probe *probe, usec_t now)
{
    const struct mtu_search *mtu = &probe->path.mtu;
    usec_t asked_at = probe->path.sizing.asked_at;
    usec_t deadline = connection_search_mtu(&probe->connection, &probe->path, note_of(probe), now);
    bool asked = probe->path.sizing.asked_at != asked_at;
    if (asked || mtu->in_flight == 0)
        expire_requests(probe, 0, now);
    if (asked)
        add_request(probe, mtu->in_flight, now);

    if (mtu->settled) {
        /* The search takes the base size on trust, even where the link is narrower. */
        probe->outcome.mtu = MIN(mtu->mtu, probe->options.link_mtu);
        end(probe, PROBE_FINISHED);
    } else if (mtu->doubts >= DOUBTS_MAX) {
        end(probe, PROBE_SEARCH_FAILED);
    }
    return deadline;
}

/* NEVER while an answer or a loss has to come first. */
static usec_t next_heartbeat(const struct probe *probe)
{
    uint64_t most_in_flight = connection_is_ours(&probe->connection) ? REQUESTS_MAX : 1;
    bool all_sent = probe->options.count > 0 && probe->sent == probe->options.count;
    return all_sent || probe->sent - probe->oldest == most_in_flight ? NEVER : probe->next_at;
}

static void send_heartbeat(struct probe *probe, usec_t now)
{
    uint16_t size = probe->options.size;
    if (size > 0)
        connection_probe(&probe->connection, &probe->path, note_of(probe), size, now);
    else
        connection_ask(&probe->connection, &probe->path, note_of(probe), now);
    add_request(probe, MAX(size, probe->outcome.least_size), now);
    probe->next_at = now + probe->options.interval;
}

static usec_t ping(struct probe *probe, usec_t now)
{
    usec_t timeout = probe->options.timeout;
    if (!connection_is_ours(&probe->connection))
        timeout = later(timeout, STANDARD_FLIGHT_TIME);
    expire_requests(probe, timeout, now);
    if (now >= next_heartbeat(probe))
        send_heartbeat(probe, now);
    usec_t deadline = earlier(next_heartbeat(probe), expire_requests(probe, timeout, now));
    if (deadline != NEVER)
        return deadline;

    probe->searching = probe->options.search && probe->answered;
    if (!probe->searching)
        end(probe, PROBE_FINISHED);
    return now;
}

static void take_keys(struct probe *probe, usec_t now)
{
    struct stack *stack = opening_take_stack(probe->opening);
    opening_free(probe->opening);
    probe->opening = NULL;
    connection_init(&probe->connection, probe->plan.host, NULL, stack, now);
    connection_move(&probe->connection, &probe->path, false, now);
    probe->outcome.least_size =
        (uint16_t)(path_header_size(&probe->path) + stack_overhead(stack, 1) + HEARTBEAT_OVERHEAD +
                   NOTE_SIZE);
    tell(probe, (struct probe_event){
                    .kind = PROBE_CONNECTED, .time = now - probe->started_at, .stack = stack});
    if (!probe->connection.features.peer_answers)
        end(probe, PROBE_NO_HEARTBEAT);
    else if (probe->options.size > 0 && probe->options.size < probe->outcome.least_size)
        end(probe, PROBE_SIZE_TOO_SMALL);
}

static usec_t shake_hands(struct probe *probe, usec_t now)
{
    struct opening *opening = probe->opening;
    usec_t deadline = opening_advance(opening, now);
    switch (opening->state) {
    case OPENING_UNDER_WAY:
        return deadline;
    case OPENING_DONE:
        take_keys(probe, now);
        break;
    case OPENING_FAILED:
        probe->outcome.layer = opening_layer_text(opening);
        probe->outcome.failure = opening->failure;
        end(probe, PROBE_HANDSHAKE_FAILED);
        break;
    case OPENING_TIMED_OUT:
        probe->outcome.layer = opening_layer_text(opening);
        end(probe, opening->answered_at > 0 ? PROBE_HANDSHAKE_STALLED : PROBE_NO_ANSWER);
        break;
    }
    return now;
}

usec_t probe_advance(struct probe *probe, usec_t now)
{
    if (is_over(probe))
        return NEVER;
    if (probe->opening)
        return shake_hands(probe, now);
    return probe->searching ? search(probe, now) : ping(probe, now);
}

/* Input */

void probe_finish_job(struct job *job, usec_t now)
{
    opening_finish_job(job, now); /* probe_advance() sees what has come of it */
}

static void take_record(struct probe *probe, const struct record *record, usec_t now)
{
    struct connection *connection = &probe->connection;
    struct stack *stack = keyring_find(&connection->keys, record->header.cid);
    struct arrival arrival;
    if (record->header.epoch == 0 || !stack) {
        host_drop(connection->host, DROP_UNKNOWN_CONNECTION);
        return;
    }
    if (!connection_receive(connection, stack, record, &probe->path, &arrival, now))
        return;
    if (arrival.kind == ARRIVAL_ANSWER)
        take_answer(probe, &arrival.echo, now);
    else if (arrival.kind == ARRIVAL_REQUEST)
        connection_answer(connection, &probe->path, arrival.payload);
    else if (arrival.kind == ARRIVAL_ROUTABILITY && arrival.routability.type == PATH_CHALLENGE)
        connection_send_routability(connection, &probe->path, PATH_RESPONSE,
                                    arrival.routability.cookie);
    else if (arrival.kind == ARRIVAL_CLOSE)
        end(probe, PROBE_CLOSED);
    else if (arrival.kind != ARRIVAL_HANDLED)
        host_drop(connection->host, DROP_UNEXPECTED);
}

/* What an echo service sends back is well-formed, but it is no server's word. */
static bool is_client_hello(const struct record *record)
{
    return record->header.epoch == 0 && record->header.type == CONTENT_HANDSHAKE &&
           record->body.size > 0 && record->body.data[0] == SSL3_MT_CLIENT_HELLO;
}

void probe_receive(struct probe *probe, struct span datagram, usec_t now)
{
    do {
        struct record record;
        if (!record_read(&datagram, CLIENT_CID_SIZE, &record) || is_client_hello(&record)) {
            host_drop(probe->plan.host, DROP_MALFORMED);
            if (probe->opening && probe->opening->answered_at == 0)
                end(probe, PROBE_NOT_DTLS);
            return;
        }
        if (probe->opening)
            opening_receive(probe->opening, &record);
        else
            take_record(probe, &record, now);
    } while (datagram.size > 0);
}

void probe_hint_refused(struct probe *probe)
{
    if (probe->opening && probe->opening->state == OPENING_UNDER_WAY)
        end(probe, PROBE_PORT_CLOSED);
}

void probe_hint_mtu(struct probe *probe, uint16_t mtu, usec_t now)
{
    mtu_search_hint(&probe->path.mtu, mtu, now);
}
