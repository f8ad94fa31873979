/* Writes to each subscriber without ever waiting for it, and drops one that falls far behind. */
#include "subscribers.h"

#include "dtlsvpn/host/io/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

/* The two kinds have their own places, so that no crowd of `dtlsvpn status` ends an audit trail. */
enum { EVENT_READERS_MAX = 64, STATUS_READERS_MAX = 256, BACKLOG_MAX = 1 << 20 };

/* An event reader's socket buffer is enlarged at its eviction, so that it can still be told. */
enum { SEND_BUFFER_SIZE = 32 << 10, LAST_SEND_BUFFER_SIZE = 4 * SEND_BUFFER_SIZE };

struct subscriber {
    ev_io watcher;
    struct subscribers *subscribers;
    bool wants_events; /* else it is closed after one status */
    struct status_cursor status_cursor;
    struct span backlog;
    size_t sent;
    struct subscriber *next;
    struct subscriber *prev;
};

struct subscribers {
    struct ev_loop *loop;
    status_callback *get_status;
    void *context;
    struct subscriber *list; /* oldest first */
};

static void disconnect(struct subscribers *subscribers, struct subscriber *subscriber)
{
    ev_io_stop(subscribers->loop, &subscriber->watcher);
    close(subscriber->watcher.fd);
    DL_DELETE(subscribers->list, subscriber);
    free(subscriber->backlog.data);
    free(subscriber);
}

static void set_send_buffer(const struct subscriber *subscriber, int size)
{
    setsockopt(subscriber->watcher.fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

/* Ends the line that an event reader has begun, and adds an error, or it would take the end of its
 * input for the daemon's stop. A status that is cut short speaks for itself. */
static void evict(struct subscribers *subscribers, struct subscriber *subscriber, const char *why)
{
    if (subscriber->wants_events) {
        int fd = subscriber->watcher.fd, flags = MSG_DONTWAIT | MSG_NOSIGNAL;
        set_send_buffer(subscriber, LAST_SEND_BUFFER_SIZE);
        size_t left = subscriber->backlog.size - subscriber->sent;
        if (left > 0) {
            const uint8_t *rest = subscriber->backlog.data + subscriber->sent;
            send(fd, rest, (size_t)((const uint8_t *)memchr(rest, '\n', left) + 1 - rest), flags);
        }
        char line[160];
        snprintf(line, sizeof line,
                 "{\"error\": \"the daemon has dropped this reader of its events: %s\"}\n", why);
        send(fd, line, strlen(line), flags);
    }
    disconnect(subscribers, subscriber);
}

/* Returns false if the connection has failed, or has been sent its whole status. */
static bool flush(struct subscriber *subscriber)
{
    struct span *backlog = &subscriber->backlog;
    ssize_t sent = send(subscriber->watcher.fd, backlog->data + subscriber->sent,
                        backlog->size - subscriber->sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        return false;
    subscriber->sent += (size_t)MAX(sent, 0);
    bool done = subscriber->sent == backlog->size;
    if (done)
        backlog->size = subscriber->sent = 0;
    if (done && subscriber->wants_events)
        ev_io_stop(subscriber->subscribers->loop, &subscriber->watcher);
    else
        ev_io_start(subscriber->subscribers->loop, &subscriber->watcher);
    return !done || !subscriber->status_cursor.ended;
}

static bool queue_status_part(struct subscriber *subscriber)
{
    const struct subscribers *subscribers = subscriber->subscribers;
    struct status_source source = subscribers->get_status(subscribers->context);
    char *part = status_json_next_part(&source, &subscriber->status_cursor, clock_now());
    free(subscriber->backlog.data);
    subscriber->backlog = (struct span){(uint8_t *)part, part ? strlen(part) : 0};
    return part != NULL;
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct subscriber *subscriber = watcher->data;
    bool wants_part = !subscriber->wants_events && subscriber->backlog.size == 0;
    if ((wants_part && !queue_status_part(subscriber)) || !flush(subscriber))
        disconnect(subscriber->subscribers, subscriber);
}

static void send_line(struct subscribers *subscribers, struct subscriber *subscriber,
                      const char *line)
{
    struct span *backlog = &subscriber->backlog;
    size_t size = strlen(line);
    uint8_t *grown =
        backlog->size < BACKLOG_MAX ? realloc(backlog->data, backlog->size + size + 1) : NULL;
    if (grown) {
        *(uint8_t *)mempcpy(grown + backlog->size, line, size) = '\n';
        *backlog = (struct span){grown, backlog->size + size + 1};
    }
    if (!grown)
        evict(subscribers, subscriber, "it has fallen too far behind");
    else if (!flush(subscriber))
        disconnect(subscribers, subscriber);
}

static bool has_hung_up(const struct subscriber *subscriber)
{
    struct pollfd state = {.fd = subscriber->watcher.fd};
    return poll(&state, 1, 0) > 0;
}

static void make_room(struct subscribers *subscribers, bool wants_events)
{
    struct subscriber *oldest = NULL;
    size_t count = 0;
    for (struct subscriber *each = subscribers->list, *next; each; each = next) {
        next = each->next;
        if (has_hung_up(each))
            disconnect(subscribers, each);
        else if (each->wants_events == wants_events && count++ == 0)
            oldest = each;
    }
    if (oldest && count >= (wants_events ? EVENT_READERS_MAX : STATUS_READERS_MAX))
        evict(subscribers, oldest, "there are too many, and it was the oldest");
}

static struct subscriber *add(struct subscribers *subscribers, int fd, bool wants_events)
{
    make_room(subscribers, wants_events);
    struct subscriber *subscriber = calloc(1, sizeof *subscriber);
    if (!subscriber) {
        close(fd);
        return NULL;
    }
    subscriber->subscribers = subscribers;
    subscriber->wants_events = wants_events;
    ev_io_init(&subscriber->watcher, on_writable, fd, EV_WRITE);
    subscriber->watcher.data = subscriber;
    DL_APPEND(subscribers->list, subscriber);
    return subscriber;
}

struct subscribers *subscribers_new(struct ev_loop *loop, status_callback *get_status,
                                    void *context)
{
    struct subscribers *subscribers = malloc(sizeof *subscribers);
    if (subscribers)
        *subscribers =
            (struct subscribers){.loop = loop, .get_status = get_status, .context = context};
    return subscribers;
}

void subscribers_add_for_status(struct subscribers *subscribers, int fd)
{
    struct subscriber *subscriber = add(subscribers, fd, false);
    if (subscriber)
        ev_io_start(subscribers->loop, &subscriber->watcher);
}

void subscribers_add_for_events(struct subscribers *subscribers, int fd)
{
    const struct subscriber *subscriber = add(subscribers, fd, true);
    if (subscriber)
        set_send_buffer(subscriber, SEND_BUFFER_SIZE);
}

void subscribers_publish(struct subscribers *subscribers, const struct event *event)
{
    char *line = subscribers->list ? status_json_event(event) : NULL;
    if (!line)
        return;
    for (struct subscriber *each = subscribers->list, *next; each; each = next) {
        next = each->next;
        if (each->wants_events)
            send_line(subscribers, each, line);
    }
    free(line);
}

void subscribers_free(struct subscribers *subscribers)
{
    for (struct subscriber *each = subscribers ? subscribers->list : NULL, *next; each;
         each = next) {
        next = each->next;
        disconnect(subscribers, each);
    }
    free(subscribers);
}
