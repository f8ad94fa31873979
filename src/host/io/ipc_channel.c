/* A SOCK_SEQPACKET socket pair. */
#include "dtlsvpn/host/io/ipc_channel.h"

#include "dtlsvpn/base/libc.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SEND_TIMEOUT_SECONDS = 20 };

union descriptor_space {
    struct cmsghdr header;
    char memory[CMSG_SPACE(sizeof(int))];
};

bool channel_open(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    const struct timeval max_wait = {.tv_sec = SEND_TIMEOUT_SECONDS};
    for (size_t i = 0; i < 2; i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDTIMEO, &max_wait, sizeof max_wait);
    return true;
}

bool channel_send(int channel, uint8_t type, const void *body, size_t size, int fd)
{
    struct iovec parts[] = {{&type, 1}, {(void *)body, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    union descriptor_space control = {.memory = {0}};
    if (fd >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof fd);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL)) > 0;
}

bool channel_next_is(int channel, uint8_t type)
{
    uint8_t next;
    return recv(channel, &next, 1, MSG_PEEK | MSG_DONTWAIT) == 1 && next == type;
}

enum channel_result channel_receive(int channel, struct channel_message *message, bool wait)
{
    struct iovec parts[] = {{&message->type, 1}, {message->body, sizeof message->body}};
    union descriptor_space control;
    struct msghdr header = {.msg_iov = parts,
                            .msg_iovlen = COUNT_OF(parts),
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size =
        TEMP_FAILURE_RETRY(recvmsg(channel, &header, MSG_CMSG_CLOEXEC | (wait ? 0 : MSG_DONTWAIT)));
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? CHANNEL_EMPTY : CHANNEL_CLOSED;

    message->size = (size_t)size - 1;
    message->fd = -1;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&message->fd, CMSG_DATA(rights), sizeof message->fd);
    if (!(header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
        return CHANNEL_MESSAGE;
    if (message->fd >= 0)
        close(message->fd);
    return CHANNEL_CLOSED;
}
