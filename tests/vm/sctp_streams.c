/* sctp-streams: messages over the kernel's SCTP, each with a stream, an identifier and an order.
 *
 *     sctp-streams echo ADDRESS PORT    returns each message as it came, one association at a time
 *     sctp-streams send ADDRESS PORT    sends one for each line "STREAM PPID UNORDERED SIZE",
 * prints such a line for each that comes, and ends when all have */
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/sctp.h>

enum { STREAMS = 300, MESSAGE_MAX = 200000 };

struct message {
    struct sctp_sndinfo info;
    size_t size;
    uint8_t data[MESSAGE_MAX];
};

static struct message message;

static void set(int fd, int level, int name, const void *value, socklen_t size)
{
    if (setsockopt(fd, level, name, value, size) < 0)
        err(EXIT_FAILURE, "option %d", name);
}

static int open_socket(uint16_t count)
{
    int fd = socket(AF_INET, SOCK_STREAM, IPPROTO_SCTP);
    struct sctp_initmsg streams = {.sinit_num_ostreams = count, .sinit_max_instreams = count};
    set(fd, IPPROTO_SCTP, SCTP_INITMSG, &streams, sizeof streams);
    set(fd, IPPROTO_SCTP, SCTP_RECVRCVINFO, &(int){1}, sizeof(int));
    set(fd, IPPROTO_SCTP, SCTP_NODELAY, &(int){1}, sizeof(int));
    set(fd, SOL_SOCKET, SO_SNDBUF, &(int){MESSAGE_MAX}, sizeof(int));
    return fd;
}

static void send_message(int fd)
{
    _Alignas(struct cmsghdr) char memory[CMSG_SPACE(sizeof message.info)] = {0};
    struct msghdr header = {.msg_iov = &(struct iovec){message.data, message.size},
                            .msg_iovlen = 1,
                            .msg_control = memory,
                            .msg_controllen = sizeof memory};
    struct cmsghdr *control = (struct cmsghdr *)memory;
    control->cmsg_len = CMSG_LEN(sizeof message.info);
    control->cmsg_level = IPPROTO_SCTP;
    control->cmsg_type = SCTP_SNDINFO;
    memcpy(CMSG_DATA(control), &message.info, sizeof message.info);
    if (sendmsg(fd, &header, 0) < 0)
        err(EXIT_FAILURE, "send");
}

/* Returns as read(2) does. */
static ssize_t receive_message(int fd)
{
    _Alignas(struct cmsghdr) char memory[CMSG_SPACE(sizeof(struct sctp_rcvinfo))];
    struct msghdr header = {.msg_iovlen = 1, .msg_control = memory};
    for (message.size = 0; !(header.msg_flags & MSG_EOR);) {
        struct iovec room = {message.data + message.size, sizeof message.data - message.size};
        header.msg_iov = &room;
        header.msg_controllen = sizeof memory;
        ssize_t size = recvmsg(fd, &header, 0);
        if (size <= 0)
            return size;
        message.size += (size_t)size;
    }
    struct sctp_rcvinfo info;
    memcpy(&info, CMSG_DATA((struct cmsghdr *)memory), sizeof info);
    message.info = (struct sctp_sndinfo){.snd_sid = info.rcv_sid,
                                         .snd_flags = info.rcv_flags & SCTP_UNORDERED,
                                         .snd_ppid = info.rcv_ppid};
    return (ssize_t)message.size;
}

static _Noreturn void echo(int listener, const struct sockaddr_in *address)
{
    if (bind(listener, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(listener, 8) < 0)
        err(EXIT_FAILURE, "listen");
    puts("listening");
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd)) {
        struct sctp_status status = {0};
        getsockopt(fd, IPPROTO_SCTP, SCTP_STATUS, &status, &(socklen_t){sizeof status});
        printf("%u streams in, %u out\n", status.sstat_instrms, status.sstat_outstrms);
        ssize_t size;
        while ((size = receive_message(fd)) > 0)
            send_message(fd);
        puts(size == 0 ? "shut down" : "aborted");
    }
    err(EXIT_FAILURE, "accept");
}

static uint8_t byte_at(size_t offset)
{
    return (uint8_t)((offset + message.size) % 251);
}

static bool send_line(int fd)
{
    char line[80], *next = line;
    if (!fgets(line, sizeof line, stdin))
        return false;
    message.info = (struct sctp_sndinfo){.snd_sid = (uint16_t)strtoul(next, &next, 10)};
    message.info.snd_ppid = htonl((uint32_t)strtoul(next, &next, 10));
    message.info.snd_flags = strtoul(next, &next, 10) != 0 ? SCTP_UNORDERED : 0;
    message.size = strtoul(next, &next, 10);
    if (message.size > MESSAGE_MAX)
        errx(EXIT_FAILURE, "too long: %s", line);
    for (size_t i = 0; i < message.size; i++)
        message.data[i] = byte_at(i);
    send_message(fd);
    return true;
}

static void print_answer(int fd)
{
    if (receive_message(fd) <= 0)
        err(EXIT_FAILURE, "the association has ended");
    for (size_t i = 0; i < message.size; i++)
        if (message.data[i] != byte_at(i))
            errx(EXIT_FAILURE, "a message of %zu bytes differs at %zu", message.size, i);
    printf("%u %u %d %zu\n", message.info.snd_sid, ntohl(message.info.snd_ppid),
           message.info.snd_flags != 0, message.size);
}

static void converse(int fd, const struct sockaddr_in *address)
{
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) < 0)
        err(EXIT_FAILURE, "connect");
    struct pollfd fds[] = {{fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    for (size_t awaited = 0; (fds[1].fd >= 0 || awaited > 0) && poll(fds, 2, -1) > 0;) {
        if (fds[0].revents != 0) {
            print_answer(fd);
            awaited--;
        } else if (send_line(fd)) {
            awaited++;
        } else {
            fds[1].fd = -1;
        }
    }
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    if (argc != 4 || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1)
        errx(2, "usage: sctp-streams echo|send ADDRESS PORT");
    address.sin_port = htons((uint16_t)strtoul(argv[3], NULL, 10));
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (strcmp(argv[1], "echo") == 0)
        echo(open_socket(2 * STREAMS), &address);
    converse(open_socket(STREAMS), &address);
    return EXIT_SUCCESS;
}
