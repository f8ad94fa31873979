/* Passes on each message as the kernel delivers it, through the socket API of RFC 6458. The kernel
 * orders each stream by itself, so a message that is missing in one holds up no other. */
#include "sctp_relay.h"

#include "socket_pair.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <netinet/in.h>
#include <stdlib.h>

/* It needs the C library's socket addresses. */
#include <linux/sctp.h>

/* Linux sends a message whole, from a socket buffer that a user cannot make much larger. */
enum { STREAMS_MAX = 1024, MESSAGE_MAX = 256 << 10 };

struct message {
    uint8_t *data; /* NULL between messages */
    size_t size;
    bool is_whole;
    struct sctp_sndinfo info;
};

struct sctp_relay {
    struct socket_pair pair; /* first */
    struct forward *forward;
    struct message messages[2]; /* of the pair's directions */
};

bool sctp_relay_prepare(int fd)
{
    struct sctp_initmsg streams = {.sinit_num_ostreams = STREAMS_MAX,
                                   .sinit_max_instreams = STREAMS_MAX};
    /* Only from these does the end that begins a shutdown learn that it is complete. */
    struct sctp_event_subscribe events = {.sctp_association_event = 1};
    socklen_t events_size = offsetof(struct sctp_event_subscribe, sctp_address_event);
    return setsockopt(fd, IPPROTO_SCTP, SCTP_INITMSG, &streams, sizeof streams) == 0 &&
           setsockopt(fd, IPPROTO_SCTP, SCTP_EVENTS, &events, events_size) == 0 &&
           set_option(fd, IPPROTO_SCTP, SCTP_RECVRCVINFO, 1) &&
           set_option(fd, IPPROTO_SCTP, SCTP_NODELAY, 1) &&
           set_option(fd, SOL_SOCKET, SO_SNDBUF, MESSAGE_MAX) &&
           set_option(fd, SOL_SOCKET, SO_RCVBUF, MESSAGE_MAX);
}

void sctp_relay_match_streams(int fd, int caller)
{
    struct sctp_status status = {0};
    if (getsockopt(caller, IPPROTO_SCTP, SCTP_STATUS, &status, &(socklen_t){sizeof status}) < 0)
        return;
    struct sctp_initmsg streams = {.sinit_num_ostreams = status.sstat_instrms,
                                   .sinit_max_instreams = status.sstat_outstrms};
    setsockopt(fd, IPPROTO_SCTP, SCTP_INITMSG, &streams, sizeof streams);
}

static void discard(struct message *message)
{
    free(message->data);
    *message = (struct message){0};
}

/* These return whether the relay goes on. */

/* SCTP has no half-close, so the other association ends too, once it has delivered all. */
static bool pass_end(struct direction *direction)
{
    direction_stop(direction);
    direction->ended = true;
    shutdown(direction->room.fd, SHUT_WR);
    return !direction->opposite->ended;
}

static bool take_notification(struct direction *direction, struct bytes notification)
{
    struct sctp_assoc_change change = {0};
    memcpy(&change, notification.data, MIN(notification.size, sizeof change));
    if (change.sac_type != SCTP_ASSOC_CHANGE || change.sac_state == SCTP_COMM_UP)
        return true;
    return change.sac_state == SCTP_SHUTDOWN_COMP && pass_end(direction);
}

/* Where that association is ending or has failed, its own direction will find out. */
static bool send_message(const struct sctp_relay *relay, struct direction *direction,
                         struct message *message)
{
    _Alignas(struct cmsghdr) char memory[CMSG_SPACE(sizeof message->info)] = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){message->data, message->size},
                            .msg_iovlen = 1,
                            .msg_control = memory,
                            .msg_controllen = sizeof memory};
    struct cmsghdr *control = (struct cmsghdr *)memory;
    control->cmsg_level = IPPROTO_SCTP;
    control->cmsg_type = SCTP_SNDINFO;
    control->cmsg_len = CMSG_LEN(sizeof message->info);
    memcpy(CMSG_DATA(control), &message->info, sizeof message->info);
    int cause = sendmsg(direction->room.fd, &header, MSG_NOSIGNAL) < 0 ? errno : 0;
    if (cause == EAGAIN) {
        direction_await_room(direction);
        return true;
    }
    if (cause != 0 && cause != EPIPE && cause != ESHUTDOWN && cause != ECONNRESET) {
        forward_log(relay->forward,
                    "an association is aborted: cannot pass on %zu bytes in stream %u: %s",
                    message->size, message->info.snd_sid,
                    cause == EINVAL ? "the receiver has fewer streams" : strerror(cause));
        return false;
    }
    discard(message);
    direction_await_input(direction);
    return true;
}

static bool add_part(const struct sctp_relay *relay, struct message *message, struct bytes part,
                     const struct msghdr *header)
{
    size_t size = message->size + part.size;
    uint8_t *data = size <= MESSAGE_MAX ? realloc(message->data, size) : NULL;
    if (!data) {
        forward_log(relay->forward, "an association is aborted: a message exceeds %d KiB",
                    MESSAGE_MAX >> 10);
        return false;
    }
    memcpy(data + message->size, part.data, part.size);
    struct sctp_rcvinfo info = {0};
    const struct cmsghdr *control = CMSG_FIRSTHDR(header);
    if (control)
        memcpy(&info, CMSG_DATA(control), sizeof info);
    *message = (struct message){data, size, header->msg_flags & MSG_EOR,
                                .info = {.snd_sid = info.rcv_sid,
                                         .snd_flags = info.rcv_flags & SCTP_UNORDERED,
                                         .snd_ppid = info.rcv_ppid}};
    return true;
}

static bool advance(struct sctp_relay *relay, struct direction *direction)
{
    struct message *message = &relay->messages[direction - relay->pair.directions];
    if (message->is_whole)
        return send_message(relay, direction, message);
    uint8_t buffer[64 << 10];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct sctp_rcvinfo))];
    struct msghdr header = {.msg_iov = &(struct iovec){buffer, sizeof buffer},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    ssize_t size = recvmsg(direction->input.fd, &header, 0);
    if (size <= 0)
        return size == 0 ? pass_end(direction) : errno == EAGAIN;
    struct bytes part = {buffer, (size_t)size};
    if (header.msg_flags & MSG_NOTIFICATION)
        return take_notification(direction, part);
    return add_part(relay, message, part, &header) &&
           (!message->is_whole || send_message(relay, direction, message));
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct direction *direction = watcher->data;
    struct sctp_relay *relay = (struct sctp_relay *)direction->pair;
    if (advance(relay, direction))
        return;
    socket_pair_close(&relay->pair);
    for (size_t i = 0; i < COUNT_OF(relay->messages); i++)
        discard(&relay->messages[i]);
    free(relay);
}

bool sctp_relay_start(struct forward *forward, const int fds[2])
{
    struct sctp_relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return false;
    relay->forward = forward;
    socket_pair_start(&relay->pair, forward->loop, fds, on_ready);
    return true;
}
