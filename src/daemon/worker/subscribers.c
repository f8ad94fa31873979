/* Writes lines to callers without ever waiting for one. A caller who falls far behind is dropped.
 */
#include "worker.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

enum { SUBSCRIBERS_MAX = 64, BACKLOG_MAX = 1 << 20 };

struct subscriber {
    ev_io watcher;
    struct subscribers *subscribers;
    bool subscribed; /* else it leaves after the status */
    struct status_cursor status_cursor;
    struct span backlog;
    size_t sent;
    struct subscriber *next;
    struct subscriber *prev;
};

struct subscribers {
    const struct worker *worker;
    struct ev_loop *loop;
    struct subscriber *list; /* oldest first */
    size_t count;
};

static void dismiss(struct subscribers *subscribers, struct subscriber *subscriber)
{
    ev_io_stop(subscribers->loop, &subscriber->watcher);
    close(subscriber->watcher.fd);
    DL_DELETE(subscribers->list, subscriber);
    subscribers->count--;
    free(subscriber->backlog.data);
    free(subscriber);
}

/* Returns false once the listener is of no further use. */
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
    if (done && subscriber->subscribed)
        ev_io_stop(subscriber->subscribers->loop, &subscriber->watcher);
    else
        ev_io_start(subscriber->subscribers->loop, &subscriber->watcher);
    return !done || !subscriber->status_cursor.ended;
}

static bool take_next_part(struct subscriber *subscriber)
{
    char *part =
        json_status_part(subscriber->subscribers->worker, &subscriber->status_cursor, clock_now());
    free(subscriber->backlog.data);
    subscriber->backlog = (struct span){(uint8_t *)part, part ? strlen(part) : 0};
    return part != NULL;
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct subscriber *subscriber = watcher->data;
    bool wants_part = !subscriber->subscribed && subscriber->backlog.size == 0;
    if ((wants_part && !take_next_part(subscriber)) || !flush(subscriber))
        dismiss(subscriber->subscribers, subscriber);
}

static void tell(struct subscribers *subscribers, struct subscriber *subscriber, const char *line)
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
        dismiss(subscribers, subscriber);
}

static bool has_left(const struct subscriber *subscriber)
{
    struct pollfd probe = {.fd = subscriber->watcher.fd};
    return poll(&probe, 1, 0) > 0;
}

static struct subscriber *admit(struct subscribers *subscribers, int fd, bool subscribed)
{
    for (struct subscriber *each = subscribers->list, *next; each; each = next) {
        next = each->next;
        if (has_left(each) || subscribers->count == SUBSCRIBERS_MAX)
            dismiss(subscribers, each);
    }
    struct subscriber *subscriber = calloc(1, sizeof *subscriber);
    if (!subscriber) {
        close(fd);
        return NULL;
    }
    subscriber->subscribers = subscribers;
    subscriber->subscribed = subscribed;
    ev_io_init(&subscriber->watcher, on_writable, fd, EV_WRITE);
    subscriber->watcher.data = subscriber;
    DL_APPEND(subscribers->list, subscriber);
    subscribers->count++;
    return subscriber;
}

struct subscribers *subscribers_new(const struct worker *worker)
{
    struct subscribers *subscribers = malloc(sizeof *subscribers);
    if (subscribers)
        *subscribers = (struct subscribers){.worker = worker, .loop = worker->loop};
    return subscribers;
}

void subscribers_send_status(struct subscribers *subscribers, int fd)
{
    struct subscriber *subscriber = admit(subscribers, fd, false);
    if (subscriber)
        ev_io_start(subscribers->loop, &subscriber->watcher);
}

void subscribers_subscribe(struct subscribers *subscribers, int fd)
{
    admit(subscribers, fd, true);
}

bool subscribers_is_listening(const struct subscribers *subscribers)
{
    return subscribers->count > 0;
}

void subscribers_publish(struct subscribers *subscribers, const char *line)
{
    for (struct subscriber *each = subscribers->list, *next; each; each = next) {
        next = each->next;
        if (each->subscribed)
            tell(subscribers, each, line);
    }
}

void subscribers_free(struct subscribers *subscribers)
{
    for (struct subscriber *each = subscribers ? subscribers->list : NULL, *next; each;
         each = next) {
        next = each->next;
        dismiss(subscribers, each);
    }
    free(subscribers);
}
