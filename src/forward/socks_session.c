/* A client may send its data right behind its request, so no byte beyond a message is read. */
#include "socks_session.h"

#include "dial.h"
#include "tcp_relay.h"
#include "udp_relay.h"

#include "dtlsvpn/forward/socks.h"
#include "dtlsvpn/host/io/socket_options.h"

#include <stdlib.h>

static const ev_tstamp request_seconds = 30;

struct session {
    struct forward *forward;
    ev_io input;
    ev_timer timeout;
    bool is_greeted;
    uint8_t message[SOCKS_MESSAGE_MAX];
    size_t size;                 /* of what has come of it */
    struct udp_relay *datagrams; /* which last as long as the connection */
};

static void forget(struct session *session)
{
    ev_io_stop(session->forward->loop, &session->input);
    ev_timer_stop(session->forward->loop, &session->timeout);
    udp_relay_stop(session->datagrams);
    free(session);
}

static void end(struct session *session)
{
    int fd = session->input.fd;
    forget(session);
    close(fd);
}

/* These few bytes always find room. */
static bool answer(const struct session *session, const struct writer *writer)
{
    return send(session->input.fd, writer->start, writer->size, MSG_NOSIGNAL) > 0;
}

static bool choose_method(const struct session *session, bool accepted)
{
    uint8_t memory[SOCKS_REPLY_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    socks_write_method(&writer, accepted);
    return answer(session, &writer) && accepted;
}

/* `fd` is the socket that has been opened for the client, or -1. Returns whether all is well. */
static bool reply(const struct session *session, enum socks_reply code, int fd)
{
    uint8_t memory[SOCKS_REPLY_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    struct endpoint bound = fd >= 0 ? local_endpoint(fd) : (struct endpoint){0};
    socks_write_reply(&writer, code, &bound);
    return answer(session, &writer) && code == SOCKS_SUCCEEDED;
}

static enum socks_reply reply_for(int cause)
{
    switch (cause) {
    case 0:
        return SOCKS_SUCCEEDED;
    case ECONNREFUSED:
        return SOCKS_CONNECTION_REFUSED;
    case ENETUNREACH:
        return SOCKS_NETWORK_UNREACHABLE;
    case EHOSTUNREACH:
    case ETIMEDOUT:
        return SOCKS_HOST_UNREACHABLE;
    default:
        return SOCKS_FAILED;
    }
}

static void on_dialled(void *context, int fd, int cause)
{
    struct session *session = context;
    if (reply(session, reply_for(cause), fd) &&
        tcp_relay_start(session->forward, (int[]){session->input.fd, fd})) {
        forget(session);
        return;
    }
    if (fd >= 0)
        close_with_reset(fd);
    end(session);
}

/* These return whether the session goes on. */

/* The request's address is ignored: few clients know it, and none behind a NAT. */
static bool associate(struct session *session)
{
    struct endpoint local = {local_endpoint(session->input.fd).ip, 0};
    struct endpoint client = remote_endpoint(session->input.fd);
    int fd = forward_open_socket(session->forward, SIDE_HOST, FORWARD_UDP, &local.ip);
    if (fd >= 0 && client.ip.version != 0 && bind_endpoint(fd, &local))
        session->datagrams = udp_relay_start(session->forward, fd, &client.ip);
    if (session->datagrams)
        return reply(session, SOCKS_SUCCEEDED, fd);
    forward_log(session->forward, "cannot open a UDP port for a client: %m");
    if (fd >= 0)
        close(fd);
    return reply(session, SOCKS_FAILED, -1);
}

static bool serve(struct session *session, const struct socks_request *request)
{
    ev_timer_stop(session->forward->loop, &session->timeout);
    if (request->command == SOCKS_UDP_ASSOCIATE)
        return associate(session);
    ev_io_stop(session->forward->loop, &session->input);
    return dial_start(&(struct dial_request){session->forward, FORWARD_TCP, request->target,
                                             on_dialled, .context = session}) != NULL;
}

static bool refuse(const struct session *session, enum socks_result result)
{
    static const char *const causes[] = {
        [SOCKS_OTHER_PROTOCOL] = "does not speak SOCKS5; its proxy must be socks5h://",
        [SOCKS_NEEDS_AUTHENTICATION] = "insists on authentication, and there is none here",
        [SOCKS_BAD_COMMAND] = "asks for neither CONNECT nor UDP ASSOCIATE",
        [SOCKS_BAD_ADDRESS] = "names neither a host nor an IP address",
    };
    forward_log(session->forward, "refused a client that %s", causes[result]);
    if (result == SOCKS_NEEDS_AUTHENTICATION)
        return choose_method(session, false);
    return result != SOCKS_OTHER_PROTOCOL &&
           reply(session,
                 result == SOCKS_BAD_COMMAND ? SOCKS_COMMAND_NOT_SUPPORTED
                                             : SOCKS_ADDRESS_NOT_SUPPORTED,
                 -1);
}

static bool read_message(struct session *session)
{
    uint8_t *room = session->message + session->size;
    ssize_t size = recv(session->input.fd, room, sizeof session->message - session->size, MSG_PEEK);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    struct reader reader =
        reader_of((struct bytes){session->message, session->size + (size_t)size});
    struct socks_request request;
    bool is_request = session->is_greeted;
    enum socks_result result =
        is_request ? socks_read_request(&reader, &request) : socks_read_greeting(&reader);
    size_t used = (size_t)size - (result == SOCKS_WHOLE ? reader.left : 0);
    if (recv(session->input.fd, room, used, 0) != (ssize_t)used)
        return false;
    session->size = result == SOCKS_PARTIAL ? session->size + used : 0;
    if (result != SOCKS_WHOLE)
        return result == SOCKS_PARTIAL || refuse(session, result);
    session->is_greeted = true;
    return is_request ? serve(session, &request) : choose_method(session, true);
}

static bool discard_input(struct session *session)
{
    ssize_t size = recv(session->input.fd, session->message, sizeof session->message, 0);
    return size > 0 || (size < 0 && errno == EAGAIN);
}

static void on_input(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct session *session = watcher->data;
    if (!(session->datagrams ? discard_input(session) : read_message(session)))
        end(session);
}

static void on_timeout(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    end(timer->data);
}

bool socks_session_start(struct forward *forward, int fd)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return false;
    session->forward = forward;
    ev_io_init(&session->input, on_input, fd, EV_READ);
    ev_timer_init(&session->timeout, on_timeout, request_seconds, 0);
    session->input.data = session->timeout.data = session;
    ev_io_start(forward->loop, &session->input);
    ev_timer_start(forward->loop, &session->timeout);
    return true;
}
