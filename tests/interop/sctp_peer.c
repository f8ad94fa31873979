/* Either end of an SCTP association, by usrsctp on raw sockets, so that the kernel needs no SCTP.
 */
#include "../lab/support.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <usrsctp.h>

static const char usage[] =
    "Usage: sctp-peer LOCAL-ADDRESS [REMOTE-ADDRESS]\n"
    "With one address, echoes each message of one association as it came: on the same stream,\n"
    "ordered or not, with the same payload protocol identifier. With two, sends rounds of "
    "messages\n"
    "of all those kinds, says \"flowing\", and checks the echoes. After SIGTERM it makes one more\n"
    "round, and prints JSON: {messages, unordered, streams}\n";

enum { PORT = 5000, PATH_MTU = 1200 };
enum { STREAMS = 5, ROUND = 30, MESSAGE_MAX = 4000, ROUND_PAUSE_US = 10000 };

struct message {
    struct sctp_sndinfo kind;
    size_t size;
    uint8_t bytes[MESSAGE_MAX];
};

/* Everything about it follows from its number, which it begins with. Most take several packets. */
static struct message message_of(uint32_t number)
{
    struct message message = {{.snd_sid = (uint16_t)(number % STREAMS),
                               .snd_flags = number % 3 == 0 ? SCTP_UNORDERED : 0,
                               .snd_ppid = htonl(0x1000000 + number)},
                              .size = sizeof number +
                                      (size_t)number * 397 % (MESSAGE_MAX - sizeof number)};
    for (size_t i = 0; i < message.size; i++)
        message.bytes[i] = (uint8_t)(number + i);
    memcpy(message.bytes, &number, sizeof number);
    return message;
}

static bool send_message(struct socket *association, struct message *message, struct error *error)
{
    return usrsctp_sendv(association, message->bytes, message->size, NULL, 0, &message->kind,
                         sizeof message->kind, SCTP_SENDV_SNDINFO, 0) == (ssize_t)message->size ||
           fail(error, "cannot send: %m");
}

/* Of size 0 at the association's end. */
static bool receive_message(struct socket *association, struct message *message,
                            struct error *error)
{
    struct sctp_rcvinfo info = {0};
    unsigned type = 0;
    int flags = 0;
    ssize_t size = usrsctp_recvv(association, message->bytes, sizeof message->bytes, NULL, NULL,
                                 &info, &(socklen_t){sizeof info}, &type, &flags);
    if (size < 0)
        return fail(error, "cannot receive: %m");
    message->size = (size_t)size;
    message->kind = (struct sctp_sndinfo){.snd_sid = info.rcv_sid,
                                          .snd_flags = info.rcv_flags & SCTP_UNORDERED,
                                          .snd_ppid = info.rcv_ppid};
    return size == 0 || (type == SCTP_RECVV_RCVINFO && flags & MSG_EOR) ||
           fail(error, "a message has lost its bounds");
}

static bool echo(struct socket *listener, struct error *error)
{
    if (usrsctp_listen(listener, 1) < 0)
        return fail(error, "cannot listen: %m");
    puts("listening");
    struct socket *association = usrsctp_accept(listener, NULL, NULL);
    struct message message;
    bool done = association || fail(error, "cannot accept: %m");
    while (done && (done = receive_message(association, &message, error)) && message.size > 0)
        done = send_message(association, &message, error);
    return done;
}

static bool is_intact(const struct message *message, uint32_t number)
{
    struct message sent = message_of(number);
    return message->size == sent.size && memcmp(message->bytes, sent.bytes, sent.size) == 0 &&
           message->kind.snd_sid == sent.kind.snd_sid &&
           message->kind.snd_flags == sent.kind.snd_flags &&
           message->kind.snd_ppid == sent.kind.snd_ppid;
}

static bool make_round(struct socket *association, uint32_t first, unsigned *unordered,
                       struct error *error)
{
    struct message message;
    for (uint32_t i = 0; i < ROUND; i++) {
        message = message_of(first + i);
        if (!send_message(association, &message, error))
            return false;
    }
    bool seen[ROUND] = {false};
    uint32_t latest[STREAMS] = {0};
    for (size_t i = 0; i < ROUND; i++) {
        uint32_t number;
        if (!receive_message(association, &message, error))
            return false;
        memcpy(&number, message.bytes, sizeof number);
        if (number - first >= ROUND || seen[number - first] || !is_intact(&message, number))
            return fail(error, "message %u is not as it was sent, or has come twice", number);
        seen[number - first] = true;
        if (message.kind.snd_flags & SCTP_UNORDERED)
            ++*unordered;
        else if (number < latest[message.kind.snd_sid])
            return fail(error, "message %u is out of order on its stream", number);
        else
            latest[message.kind.snd_sid] = number;
    }
    return true;
}

static bool to_sockaddr(const char *text, struct sockaddr_storage *address, socklen_t *size,
                        struct error *error)
{
    struct endpoint endpoint = {.port = PORT};
    if (!ip_parse(text, &endpoint.ip))
        return fail_usage(error, "%s is not an IP address", text);
    *size = endpoint_to_sockaddr(&endpoint, address);
    return true;
}

static bool call(struct socket *association, const char *remote, int signals, struct error *error)
{
    struct sockaddr_storage address;
    socklen_t size;
    if (!to_sockaddr(remote, &address, &size, error))
        return false;
    if (usrsctp_connect(association, (struct sockaddr *)&address, size) < 0)
        return fail(error, "cannot connect: %m");
    uint32_t count = 0;
    unsigned unordered = 0;
    for (bool last = false; !last; count += ROUND) {
        struct pollfd stop = {signals, POLLIN, 0};
        poll_until(&stop, 1, clock_now() + ROUND_PAUSE_US);
        last = stop.revents != 0;
        if (!make_round(association, count, &unordered, error))
            return false;
        if (count == 0)
            puts("flowing");
    }
    printf("{\"messages\": %u, \"unordered\": %u, \"streams\": %d}\n", count, unordered, STREAMS);
    return true;
}

static bool run(const char *local, const char *remote, struct error *error)
{
    struct sockaddr_storage address;
    socklen_t size;
    int signals = -1;
    if (!to_sockaddr(local, &address, &size, error) ||
        (remote && !stop_signals_open(&signals, error)))
        return false;
    usrsctp_init(0, NULL, NULL); /* no UDP encapsulation */
    struct socket *sctp =
        usrsctp_socket(address.ss_family, SOCK_STREAM, IPPROTO_SCTP, NULL, NULL, 0, NULL);
    const int on = 1;
    /* It does not ask the kernel for the tunnel's MTU. */
    const struct sctp_paddrparams path = {.spp_pathmtu = PATH_MTU, .spp_flags = SPP_PMTUD_DISABLE};
    if (!sctp || usrsctp_setsockopt(sctp, IPPROTO_SCTP, SCTP_RECVRCVINFO, &on, sizeof on) < 0 ||
        usrsctp_setsockopt(sctp, IPPROTO_SCTP, SCTP_NODELAY, &on, sizeof on) < 0 ||
        usrsctp_setsockopt(sctp, IPPROTO_SCTP, SCTP_PEER_ADDR_PARAMS, &path, sizeof path) < 0 ||
        usrsctp_bind(sctp, (struct sockaddr *)&address, size) < 0)
        return fail(error, "cannot open an SCTP socket at %s: %m", local);
    return remote ? call(sctp, remote, signals, error) : echo(sctp, error);
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 1, usage);
    setlinebuf(stdout);
    struct error error;
    /* usrsctp's threads are still at work, and what they hold is no leak. */
    _exit(run(argv[1], argv[2], &error) ? EXIT_SUCCESS : error_report(&error));
}
