/* A caller whose target cannot be reached is reset, which is the nearest thing to a refusal. */
#include "acceptor.h"

#include "dial.h"
#include "sctp_relay.h"
#include "socks_session.h"
#include "tcp_relay.h"

#include "dtlsvpn/host/io/socket_options.h"

#include <stdlib.h>

static const ev_tstamp pause_seconds = 1;

struct acceptor {
    struct forward *forward;
    ev_io callers;
    ev_timer pause; /* while descriptors are lacking, callers wait in the kernel's queue */
};

struct caller {
    struct forward *forward;
    int fd;
};

static void on_dialled(void *context, int fd, int cause)
{
    (void)cause;
    struct caller *caller = context;
    struct forward *forward = caller->forward;
    int fds[] = {caller->fd, fd};
    free(caller);
    if (fd >= 0 && (forward->spec.protocol == FORWARD_SCTP ? sctp_relay_start(forward, fds)
                                                           : tcp_relay_start(forward, fds)))
        return;
    for (size_t i = 0; i < COUNT_OF(fds) && fds[i] >= 0; i++)
        close_with_reset(fds[i]);
}

static bool dial_target(struct forward *forward, int fd)
{
    struct caller *caller = malloc(sizeof *caller);
    if (!caller)
        return false;
    *caller = (struct caller){forward, fd};
    if (dial_start(&(struct dial_request){forward, forward->spec.protocol, forward->spec.target,
                                          on_dialled, caller, fd}))
        return true;
    free(caller);
    return false;
}

static void on_caller(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct acceptor *acceptor = watcher->data;
    struct forward *forward = acceptor->forward;
    struct sockaddr_storage address;
    int fd = accept4(watcher->fd, (struct sockaddr *)&address, &(socklen_t){sizeof address},
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)) {
        forward_log(forward, "cannot accept a connection: %m");
        ev_io_stop(loop, watcher);
        ev_timer_again(loop, &acceptor->pause);
    }
    if (fd < 0)
        return;
    struct endpoint caller = endpoint_from_sockaddr((struct sockaddr *)&address);
    if (!forward_admits(forward, &caller.ip) ||
        !(forward->spec.kind == FORWARD_SOCKS ? socks_session_start(forward, fd)
                                              : dial_target(forward, fd)))
        close_with_reset(fd);
}

static void on_pause_end(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct acceptor *acceptor = timer->data;
    ev_timer_stop(loop, timer);
    ev_io_start(loop, &acceptor->callers);
}

bool acceptor_start(struct forward *forward, int fd)
{
    struct acceptor *acceptor = calloc(1, sizeof *acceptor);
    if (!acceptor)
        return false;
    acceptor->forward = forward;
    ev_io_init(&acceptor->callers, on_caller, fd, EV_READ);
    ev_timer_init(&acceptor->pause, on_pause_end, 0, pause_seconds);
    acceptor->callers.data = acceptor->pause.data = acceptor;
    ev_io_start(forward->loop, &acceptor->callers);
    return true;
}
