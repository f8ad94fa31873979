/* Writes lines to callers without ever waiting for one. A caller who falls far behind is dropped.
 */
#include "carrier.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum { LISTENERS_MAX = 64, BACKLOG_MAX = 1 << 20 };

struct listener {
    ev_io watcher;
    struct audience *audience;
    bool subscribed; /* else it leaves after the status */
    struct bookmark bookmark;
    struct span backlog;
    size_t sent;
    struct listener *next;
    struct listener *prev;
};

struct audience {
    const struct carrier *carrier;
    struct ev_loop *loop;
    struct listener *listeners; /* oldest first */
    size_t count;
};

static void dismiss(struct audience *audience, struct listener *listener)
{
    ev_io_stop(audience->loop, &listener->watcher);
    close(listener->watcher.fd);
    DL_DELETE(audience->listeners, listener);
    audience->count--;
    free(listener->backlog.data);
    free(listener);
}

/* Returns false once the listener is of no further use. */
static bool flush(struct listener *listener)
{
    struct span *backlog = &listener->backlog;
    ssize_t sent = send(listener->watcher.fd, backlog->data + listener->sent,
                        backlog->size - listener->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        return false;
    listener->sent += (size_t)MAX(sent, 0);
    bool done = listener->sent == backlog->size;
    if (done)
        backlog->size = listener->sent = 0;
    if (done && listener->subscribed)
        ev_io_stop(listener->audience->loop, &listener->watcher);
    else
        ev_io_start(listener->audience->loop, &listener->watcher);
    return !done || !listener->bookmark.ended;
}

static bool take_next_part(struct listener *listener)
{
    char *part = json_status_part(listener->audience->carrier, &listener->bookmark, clock_now());
    free(listener->backlog.data);
    listener->backlog = (struct span){(uint8_t *)part, part ? strlen(part) : 0};
    return part != NULL;
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct listener *listener = watcher->data;
    bool wants_part = !listener->subscribed && listener->backlog.size == 0;
    if ((wants_part && !take_next_part(listener)) || !flush(listener))
        dismiss(listener->audience, listener);
}

static void tell(struct audience *audience, struct listener *listener, const char *line)
{
    struct span *backlog = &listener->backlog;
    size_t size = strlen(line);
    uint8_t *grown =
        backlog->size < BACKLOG_MAX ? realloc(backlog->data, backlog->size + size + 1) : NULL;
    if (grown) {
        *(uint8_t *)mempcpy(grown + backlog->size, line, size) = '\n';
        *backlog = (struct span){grown, backlog->size + size + 1};
    }
    if (!grown || !flush(listener))
        dismiss(audience, listener);
}

static bool has_left(const struct listener *listener)
{
    struct pollfd probe = {.fd = listener->watcher.fd};
    return poll(&probe, 1, 0) > 0;
}

static struct listener *admit(struct audience *audience, int fd, bool subscribed)
{
    for (struct listener *each = audience->listeners, *next; each; each = next) {
        next = each->next;
        if (has_left(each) || audience->count == LISTENERS_MAX)
            dismiss(audience, each);
    }
    struct listener *listener = calloc(1, sizeof *listener);
    if (!listener) {
        close(fd);
        return NULL;
    }
    listener->audience = audience;
    listener->subscribed = subscribed;
    ev_io_init(&listener->watcher, on_writable, fd, EV_WRITE);
    listener->watcher.data = listener;
    DL_APPEND(audience->listeners, listener);
    audience->count++;
    return listener;
}

struct audience *audience_new(const struct carrier *carrier)
{
    struct audience *audience = malloc(sizeof *audience);
    if (audience)
        *audience = (struct audience){.carrier = carrier, .loop = carrier->loop};
    return audience;
}

void audience_send_status(struct audience *audience, int fd)
{
    struct listener *listener = admit(audience, fd, false);
    if (listener)
        ev_io_start(audience->loop, &listener->watcher);
}

void audience_subscribe(struct audience *audience, int fd)
{
    admit(audience, fd, true);
}

bool audience_is_listening(const struct audience *audience)
{
    return audience->count > 0;
}

void audience_publish(struct audience *audience, const char *line)
{
    for (struct listener *each = audience->listeners, *next; each; each = next) {
        next = each->next;
        if (each->subscribed)
            tell(audience, each, line);
    }
}

void audience_free(struct audience *audience)
{
    for (struct listener *each = audience ? audience->listeners : NULL, *next; each; each = next) {
        next = each->next;
        dismiss(audience, each);
    }
    free(audience);
}
