/* Sends notices to the supervisor as it has room for them, so that a busy one holds up no packet.
 */
#include "carrier.h"

#include "../notice.h"

#include "dtlsvpn/base/log.h"

#include <stdlib.h>
#include <utlist.h>

enum { BACKLOG_MAX = 4096 };

struct announcement {
    struct announcement *next;
    struct announcement *prev;
    size_t size;
    uint8_t body[];
};

static void forget_first(struct herald *herald)
{
    struct announcement *first = herald->backlog;
    DL_DELETE(herald->backlog, first);
    herald->count--;
    free(first);
}

static void on_room(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct carrier *carrier = watcher->data;
    struct herald *herald = &carrier->herald;
    carrier_request(carrier, REQUEST_NOTICE,
                    (struct bytes){herald->backlog->body, herald->backlog->size});
    forget_first(herald);
    if (!herald->backlog) {
        ev_io_stop(loop, watcher);
        herald->overrun = false;
    }
}

void herald_start(struct carrier *carrier)
{
    ev_io_init(&carrier->herald.room, on_room, carrier->channel.fd, EV_WRITE);
    carrier->herald.room.data = carrier;
}

void herald_announce(struct carrier *carrier, const struct event *event)
{
    struct herald *herald = &carrier->herald;
    uint8_t memory[NOTICE_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    if (herald->ended || !notice_write(&writer, event))
        return;
    struct announcement *fresh =
        herald->count < BACKLOG_MAX ? malloc(sizeof *fresh + writer.size) : NULL;
    if (!fresh) {
        if (!herald->overrun)
            log_line("the privileged process falls behind; some hooks may not run");
        herald->overrun = true;
        return;
    }
    fresh->size = writer.size;
    memcpy(fresh->body, memory, writer.size);
    DL_APPEND(herald->backlog, fresh);
    herald->count++;
    ev_io_start(carrier->loop, &herald->room);
}

void herald_stop(struct carrier *carrier)
{
    while (carrier->herald.backlog)
        forget_first(&carrier->herald);
    ev_io_stop(carrier->loop, &carrier->herald.room);
    carrier->herald.ended = true;
}
