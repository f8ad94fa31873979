/* A ping session's three phases: the handshake, the heartbeats and the MTU search. */
#include "dtlsvpn/tunnel/ping_session.h"

#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/tunnel/connection.h"

#include <openssl/ssl3.h>
#include <stdlib.h>

enum {
    PATH_ID = 1,
    REQUESTS_MAX = 1024, /* that await their answers */
};

struct request {
    usec_t sent_at;
    uint16_t size;
    bool open;
};

struct ping_session {
    struct ping_session_options options;
    struct layered_handshake_plan plan;
    struct ping_session_outcome outcome;
    usec_t started_at;
    struct layered_handshake *pending; /* NULL once connected */
    struct connection connection;
    struct buffer_pool buffers; /* empty: it takes no packets */
    struct path path;
    bool searching;

    struct request requests[REQUESTS_MAX]; /* a ring */
    uint64_t oldest;                       /* all before it are answered or lost */
    uint64_t sent;
    usec_t next_at;
    bool answered; /* any of them */
};

struct ping_session *ping_session_new(const struct tunnel_io *io,
                                      const struct ping_session_options *options, usec_t now)
{
    struct ping_session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->options = *options;
    session->started_at = now;
    session->plan = (struct layered_handshake_plan){.io = io,
                                                    .layers = options->layers,
                                                    .rotation = options->learned,
                                                    .server = options->server};
    random_fill(&io->random, &session->plan.instance, sizeof session->plan.instance);
    path_init(&session->path, &options->flow, PATH_ID, options->link_mtu);
    session->path.verified = true;
    session->pending = layered_handshake_new(&session->plan, &options->flow, options->timeout, now);
    if (session->pending)
        return session;
    free(session);
    return NULL;
}

void ping_session_free(struct ping_session *session)
{
    if (!session)
        return;
    if (!session->pending) {
        connection_send_alert(&session->connection, ALERT_CLOSE_NOTIFY);
        connection_clear(&session->connection);
    }
    layered_handshake_free(session->pending);
    explicit_bzero(session, sizeof *session); /* a pre-shared key */
    free(session);
}

const struct ping_session_outcome *ping_session_outcome(const struct ping_session *session)
{
    return &session->outcome;
}

static bool is_over(const struct ping_session *session)
{
    return session->outcome.state != PING_UNDER_WAY;
}

/* The first reason stands. */
static void end(struct ping_session *session, enum ping_session_state state)
{
    if (!is_over(session))
        session->outcome.state = state;
}

static void notify(const struct ping_session *session, struct ping_session_event event)
{
    session->options.notify(session->plan.io->context, &event);
}

/* The requests */

static struct request *request_at(struct ping_session *session, uint64_t index)
{
    return &session->requests[index % REQUESTS_MAX];
}

static void mark_request(struct ping_session *session, uint64_t index,
                         enum ping_session_event_kind kind, usec_t now)
{
    struct request *request = request_at(session, index);
    request->open = kind == PING_SENT;
    notify(session, (struct ping_session_event){.kind = kind,
                                                .time = now - request->sent_at,
                                                .sequence = index + 1,
                                                .size = request->size,
                                                .searching = session->searching});
}

static void add_request(struct ping_session *session, uint16_t size, usec_t now)
{
    *request_at(session, session->sent) = (struct request){.sent_at = now, .size = size};
    mark_request(session, session->sent++, PING_SENT, now);
}

/* Counts those as lost that have waited for `timeout`. Returns when the next will have. */
static usec_t expire_requests(struct ping_session *session, usec_t timeout, usec_t now)
{
    for (; session->oldest < session->sent; session->oldest++) {
        const struct request *request = request_at(session, session->oldest);
        if (request->open && now < request->sent_at + timeout)
            return request->sent_at + timeout;
        if (request->open)
            mark_request(session, session->oldest, PING_LOST, now);
    }
    return NEVER;
}

/* The path takes answers only in order, but one that was overtaken is not lost. */
static void handle_answer(struct ping_session *session, const struct heartbeat_payload *echo,
                          usec_t now)
{
    connection_handle_answer(&session->connection, &session->path, echo, now);
    for (uint64_t index = session->oldest; index < session->sent; index++) {
        const struct request *request = request_at(session, index);
        if (request->open && (uint32_t)request->sent_at == echo->stamp) {
            session->answered = true;
            mark_request(session, index, PING_ANSWERED, now);
        }
    }
}

/* Names the path as the one in use, so that our server follows it through a NAT's changes. */
static struct heartbeat_payload payload_of(const struct ping_session *session)
{
    return (struct heartbeat_payload){.active = true, .link_mtu = session->options.link_mtu};
}

/* The phases, last first */

static usec_t search(struct ping_session *session, usec_t now)
{
    const struct mtu_search *mtu = &session->path.mtu;
    usec_t requested_at = session->path.mtu_probes.requested_at;
    usec_t deadline =
        connection_search_mtu(&session->connection, &session->path, payload_of(session), now);
    bool asked = session->path.mtu_probes.requested_at != requested_at;
    if (asked || mtu->in_flight == 0)
        expire_requests(session, 0, now);
    if (asked)
        add_request(session, mtu->in_flight, now);

    if (mtu->settled) {
        /* The search assumes that the base size works, even where the link is narrower. */
        session->outcome.mtu = MIN(mtu->mtu, session->options.link_mtu);
        end(session, PING_FINISHED);
    } else if (mtu->losses_at_mtu >= MTU_LOSSES_TO_GIVE_UP) {
        end(session, PING_SEARCH_FAILED);
    }
    return deadline;
}

/* NEVER while an answer or a loss has to come first. */
static usec_t next_heartbeat(const struct ping_session *session)
{
    uint64_t most_in_flight = connection_is_ours(&session->connection) ? REQUESTS_MAX : 1;
    bool all_sent = session->options.count > 0 && session->sent == session->options.count;
    return all_sent || session->sent - session->oldest == most_in_flight ? NEVER : session->next_at;
}

static void send_heartbeat(struct ping_session *session, usec_t now)
{
    uint16_t size = session->options.size;
    if (size > 0)
        connection_send_mtu_probe(&session->connection, &session->path, payload_of(session), size,
                                  now);
    else
        connection_send_heartbeat(&session->connection, &session->path, payload_of(session), now);
    add_request(session, MAX(size, session->outcome.least_size), now);
    session->next_at = now + session->options.interval;
}

static usec_t ping(struct ping_session *session, usec_t now)
{
    usec_t timeout = session->options.timeout;
    if (!connection_is_ours(&session->connection))
        timeout = later(timeout, STANDARD_HEARTBEAT_FIRST);
    expire_requests(session, timeout, now);
    if (now >= next_heartbeat(session))
        send_heartbeat(session, now);
    usec_t deadline = earlier(next_heartbeat(session), expire_requests(session, timeout, now));
    if (deadline != NEVER)
        return deadline;

    session->searching = session->options.search && session->answered;
    if (!session->searching)
        end(session, PING_FINISHED);
    return now;
}

static void take_keys(struct ping_session *session, usec_t now)
{
    struct stack *stack = layered_handshake_take_stack(session->pending);
    layered_handshake_free(session->pending);
    session->pending = NULL;
    connection_init(&session->connection, session->plan.io, &session->buffers, stack,
                    session->plan.first_ids, now);
    connection_move(&session->connection, &session->path, false, now);
    session->outcome.least_size =
        (uint16_t)(path_header_size(&session->path) + stack_overhead(stack, 1) +
                   HEARTBEAT_OVERHEAD + HEARTBEAT_PAYLOAD_SIZE);
    notify(session, (struct ping_session_event){
                        .kind = PING_CONNECTED, .time = now - session->started_at, .stack = stack});
    if (!session->connection.features.peer_answers)
        end(session, PING_NO_HEARTBEAT);
    else if (session->options.size > 0 && session->options.size < session->outcome.least_size)
        end(session, PING_SIZE_TOO_SMALL);
}

static usec_t advance_handshake(struct ping_session *session, usec_t now)
{
    struct layered_handshake *pending = session->pending;
    usec_t deadline = layered_handshake_advance(pending, now);
    switch (pending->state) {
    case LAYERED_HANDSHAKE_UNDER_WAY:
        return deadline;
    case LAYERED_HANDSHAKE_DONE:
        take_keys(session, now);
        break;
    case LAYERED_HANDSHAKE_FAILED:
        session->outcome.layer = layered_handshake_layer_text(pending);
        session->outcome.failure = pending->failure;
        end(session, PING_HANDSHAKE_FAILED);
        break;
    case LAYERED_HANDSHAKE_TIMED_OUT:
        session->outcome.layer = layered_handshake_layer_text(pending);
        end(session, pending->answered_at > 0 ? PING_HANDSHAKE_STALLED : PING_NO_ANSWER);
        break;
    }
    return now;
}

usec_t ping_session_advance(struct ping_session *session, usec_t now)
{
    if (is_over(session))
        return NEVER;
    if (session->pending)
        return advance_handshake(session, now);
    return session->searching ? search(session, now) : ping(session, now);
}

/* Input */

void ping_session_finish_job(struct job *job, usec_t now)
{
    layered_handshake_finish_job(job, now); /* ping_session_advance() sees what has come of it */
}

static void handle_record(struct ping_session *session, const struct record *record, usec_t now)
{
    struct connection *connection = &session->connection;
    struct number_space *space = keyring_find(&connection->keys, record->header.cid);
    struct arrival arrival;
    if (record->header.epoch == 0 || !space) {
        count_drop(connection->io, DROP_UNKNOWN_CONNECTION);
        return;
    }
    if (!connection_receive(connection, space, record, &session->path, 0, &arrival, now))
        return;
    if (arrival.kind == ARRIVAL_ANSWER)
        handle_answer(session, &arrival.echo, now);
    else if (arrival.kind == ARRIVAL_REQUEST)
        connection_answer_heartbeat(connection, &session->path, arrival.payload);
    else if (arrival.kind == ARRIVAL_ROUTABILITY && arrival.routability.type == PATH_CHALLENGE)
        connection_send_routability(connection, &session->path, PATH_RESPONSE,
                                    arrival.routability.cookie);
    else if (arrival.kind == ARRIVAL_CLOSE)
        end(session, PING_CLOSED);
    else if (arrival.kind != ARRIVAL_HANDLED)
        count_drop(connection->io, DROP_UNEXPECTED);
}

/* What an echo service sends back is well-formed, but does not come from a DTLS server. */
static bool is_client_hello(const struct record *record)
{
    return record->header.epoch == 0 && record->header.type == CONTENT_HANDSHAKE &&
           record->body.size > 0 && record->body.data[0] == SSL3_MT_CLIENT_HELLO;
}

static bool has_heard_nothing(const struct ping_session *session)
{
    return session->pending && session->pending->answered_at == 0;
}

void ping_session_receive(struct ping_session *session, struct span datagram, usec_t now)
{
    do {
        struct record record;
        if (!record_read(&datagram, CLIENT_CID_SIZE, &record) || is_client_hello(&record)) {
            count_drop(session->plan.io, DROP_MALFORMED);
            if (has_heard_nothing(session))
                end(session, PING_NOT_DTLS);
            return;
        }
        if (session->pending)
            layered_handshake_receive(session->pending, &record);
        else
            handle_record(session, &record, now);
    } while (datagram.size > 0);
}

void ping_session_hint_refused(struct ping_session *session)
{
    if (session->pending && session->pending->state == LAYERED_HANDSHAKE_UNDER_WAY)
        end(session, PING_PORT_CLOSED);
}

void ping_session_hint_mtu(struct ping_session *session, uint16_t mtu, usec_t now)
{
    mtu_search_hint(&session->path.mtu, mtu, now);
}

void ping_session_stream_closed(struct ping_session *session)
{
    end(session, has_heard_nothing(session) ? PING_NOT_DTLS : PING_CLOSED);
}
