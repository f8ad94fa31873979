/* Forwards each DNS query from a thread of its own, without privilege and without parsing it. NAT
 * alone cannot take a query for an IPv6 or link-local server to an IPv4 one, nor try a second
 * server. */
#include "dns_proxy.h"

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/host/process/privilege.h"

#include <arpa/nameser.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { THREADS_MAX = 256, STACK_SIZE = 256 << 10, QUERY_MAX = 4096 };

/* A stub resolver tries again after 5 s, and by then the second server should have answered. */
enum { NEXT_SERVER_SECONDS = 2, IDLE_SECONDS = 10 };

struct query {
    struct sockaddr_storage peer;
    _Alignas(struct cmsghdr) char local[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    uint8_t bytes[QUERY_MAX];
    struct iovec part;
    struct msghdr message; /* as it was received, which is how the answer is to be sent */
};

static struct endpoint servers[DNS_SERVERS_MAX];
static size_t server_count;
static atomic_uint thread_count;

static void set_timeouts(int fd, time_t seconds)
{
    const struct timeval timeout = {.tv_sec = seconds};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

/* Returns a socket, or -1. */
static int connect_to(size_t server, int type)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&servers[server], &address);
    int fd = socket(address.ss_family, type, 0);
    if (fd < 0)
        return -1;
    set_timeouts(fd, server + 1 < server_count ? NEXT_SERVER_SECONDS : IDLE_SECONDS);
    if (connect(fd, (struct sockaddr *)&address, size) == 0)
        return fd;
    close(fd);
    return -1;
}

static void *serve_datagram(void *context)
{
    struct query *query = context;
    uint8_t answer[NS_MAXMSG];
    ssize_t size = -1;
    for (size_t i = 0; size < 0 && i < server_count; i++) {
        int fd = connect_to(i, SOCK_DGRAM);
        if (fd < 0)
            continue;
        if (send(fd, query->bytes, query->part.iov_len, 0) >= 0)
            size = recv(fd, answer, sizeof answer, 0);
        close(fd);
    }
    query->part = (struct iovec){answer, (size_t)size};
    if (size >= 0)
        sendmsg(DNS_PROXY_UDP_FD, &query->message, 0);
    free(query);
    thread_count--;
    return NULL;
}

/* Copies both ways, until both have ended or the connection is idle. */
static void copy_streams(const int ends[2])
{
    struct pollfd open[] = {{ends[0], POLLIN, 0}, {ends[1], POLLIN, 0}};
    while ((open[0].fd >= 0 || open[1].fd >= 0) && poll(open, 2, IDLE_SECONDS * 1000) > 0) {
        for (size_t from = 0; from < 2; from++) {
            if (!open[from].revents)
                continue;
            uint8_t bytes[QUERY_MAX];
            ssize_t size = recv(ends[from], bytes, sizeof bytes, 0);
            if (size < 0 || send(ends[!from], bytes, (size_t)size, MSG_NOSIGNAL) < size)
                return;
            if (size == 0) {
                shutdown(ends[!from], SHUT_WR);
                open[from].fd = -1;
            }
        }
    }
}

static void *serve_connection(void *context)
{
    int ends[2] = {*(int *)context, -1};
    free(context);
    for (size_t i = 0; ends[1] < 0 && i < server_count; i++)
        ends[1] = connect_to(i, SOCK_STREAM);
    if (ends[1] >= 0) {
        set_timeouts(ends[0], IDLE_SECONDS);
        copy_streams(ends);
        close(ends[1]);
    }
    close(ends[0]);
    thread_count--;
    return NULL;
}

/* Beyond THREADS_MAX a query is dropped, and its sender tries again. */
static bool start_thread(void *(*serve)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    bool started =
        ++thread_count <= THREADS_MAX && pthread_create(&thread, &attributes, serve, context) == 0;
    pthread_attr_destroy(&attributes);
    if (!started)
        thread_count--;
    return started;
}

static bool take_datagram(void)
{
    struct query *query = malloc(sizeof *query);
    if (!query)
        return false;
    query->part = (struct iovec){query->bytes, sizeof query->bytes};
    query->message = (struct msghdr){.msg_name = &query->peer,
                                     .msg_namelen = sizeof query->peer,
                                     .msg_iov = &query->part,
                                     .msg_iovlen = 1,
                                     .msg_control = query->local,
                                     .msg_controllen = sizeof query->local};
    ssize_t size = recvmsg(DNS_PROXY_UDP_FD, &query->message, 0);
    query->part.iov_len = (size_t)size;
    if (size < 0 || query->message.msg_flags != 0 || !start_thread(serve_datagram, query))
        free(query);
    return true;
}

static bool take_connection(void)
{
    int *fd = malloc(sizeof *fd);
    if (!fd)
        return false;
    *fd = accept(DNS_PROXY_TCP_FD, NULL, NULL);
    if (*fd >= 0 && start_thread(serve_connection, fd))
        return true;
    if (*fd >= 0)
        close(*fd);
    free(fd);
    return true;
}

static bool start(char *const *addresses, struct error *error)
{
    for (; *addresses && server_count < DNS_SERVERS_MAX; addresses++) {
        servers[server_count].port = NS_DEFAULTPORT;
        server_count += ip_parse(*addresses, &servers[server_count].ip);
    }
    int listening = 0;
    getsockopt(DNS_PROXY_TCP_FD, SOL_SOCKET, SO_ACCEPTCONN, &listening,
               &(socklen_t){sizeof listening});
    if (server_count == 0 || !listening)
        return fail_usage(error, DNS_PROXY_ARGUMENT " is only for the daemon's own use");
    pid_t parent = getppid();
    prctl(PR_SET_NAME, "dtlsvpn-proxy");
    if (!privilege_drop(error))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* again, because a change of user clears it */
    return getppid() == parent || fail(error, "the privileged process has ended");
}

int dns_proxy_run(char *const *addresses)
{
    struct error error;
    if (!start(addresses, &error))
        return error_report(&error);
    struct pollfd sockets[] = {{DNS_PROXY_UDP_FD, POLLIN, 0}, {DNS_PROXY_TCP_FD, POLLIN, 0}};
    while (poll(sockets, COUNT_OF(sockets), -1) > 0 && (!sockets[0].revents || take_datagram()) &&
           (!sockets[1].revents || take_connection()))
        continue;
    error_set(&error, EXIT_FAILURE, "the DNS proxy cannot go on: %m");
    return error_report(&error);
}
