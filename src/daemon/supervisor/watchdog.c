/* Pings the worker three times in each period of the service manager's watchdog. */
#include "watchdog.h"

#include "timer.h"

enum { PINGS_PER_PERIOD = 3 };

static void on_ping_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    worker_process_send(timer->data, TO_WORKER_PING, NULL, 0, -1);
}

void watchdog_start(struct watchdog *watchdog, struct worker_process *worker,
                    struct sd_notify *notifier)
{
    *watchdog = (struct watchdog){.worker = worker, .notifier = notifier};
    ev_init(&watchdog->ping_timer, on_ping_due);
    watchdog->ping_timer.data = worker;
    worker_process_send(worker, TO_WORKER_PING, NULL, 0, -1);
}

bool watchdog_take_pong(struct watchdog *watchdog)
{
    struct ev_loop *loop = watchdog->worker->loop;
    usec_t period = watchdog->notifier->watchdog;
    if (ev_is_active(&watchdog->ping_timer) || (watchdog->ready && period == 0))
        return false;
    sd_notify_send(watchdog->notifier, loop, watchdog->ready ? SD_NOTIFY_ALIVE : SD_NOTIFY_READY);
    watchdog->ready = true;
    if (period > 0)
        timer_schedule(loop, &watchdog->ping_timer, (double)period / SECOND / PINGS_PER_PERIOD);
    return true;
}
