/* Writes to each subscriber without ever waiting for it, and drops one that falls far behind. */
#include "subscribers.h"

#include "dtlsvpn/host/io/clock.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum { SUBSCRIBERS_MAX = 64, BACKLOG_MAX = 1 << 20 };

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
    size_t count;
};

static void disconnect(struct subscribers *subscribers, struct subscriber *subscriber)
{
    ev_io_stop(subscribers->loop, &subscriber->watcher);
    close(subscriber->watcher.fd);
    DL_DELETE(subscribers->list, subscriber);
    subscribers->count--;
    free(subscriber->backlog.data);
    free(subscriber);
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
    if (!grown || !flush(subscriber))
        disconnect(subscribers, subscriber);
}

static bool has_hung_up(const struct subscriber *subscriber)
{
    struct pollfd state = {.fd = subscriber->watcher.fd};
    return poll(&state, 1, 0) > 0;
}

static struct subscriber *add(struct subscribers *subscribers, int fd, bool wants_events)
{
    for (struct subscriber *each = subscribers->list, *next; each; each = next) {
        next = each->next;
        if (has_hung_up(each) || subscribers->count == SUBSCRIBERS_MAX)
            disconnect(subscribers, each);
    }
    assert(subscribers->count < SUBSCRIBERS_MAX);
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
    subscribers->count++;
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
    add(subscribers, fd, true);
}

void subscribers_publish(struct subscribers *subscribers, const struct event *event)
{
    char *line = subscribers->count > 0 ? status_json_event(event) : NULL;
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
