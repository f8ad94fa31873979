/* Gathers a report at once, and sends a part of it whenever the channel has room. */
#include "last_seen_report.h"

#include "daemon/ipc_last_seen.h"

#include "dtlsvpn/host/io/clock.h"

#include <stdlib.h>

/* What a crash can cost. */
static const ev_tstamp period_seconds = 60;

enum { PART_SIZE = CHANNEL_BODY_MAX / LAST_SEEN_RECORD_SIZE * LAST_SEEN_RECORD_SIZE };

struct last_seen_report {
    struct runtime *runtime;
    const struct server *server;
    struct data_threads *threads;
    usec_t gathered_at; /* all that was heard earlier has been reported */
    uint8_t *memory;    /* NULL unless a report is being sent */
    struct writer records;
    size_t sent;
    ev_timer due;
    ev_io writable;
};

static void add_record(void *records, const struct credentials *credentials, usec_t heard_at,
                       int64_t certificate_expires)
{
    struct last_seen seen = {last_seen_id(credentials), clock_calendar_at(heard_at),
                             certificate_expires};
    last_seen_record_write(records, &seen);
}

static void gather(struct last_seen_report *report)
{
    size_t capacity = (server_client_count(report->server) + 1) * LAST_SEEN_RECORD_SIZE;
    report->memory = malloc(capacity);
    if (!report->memory)
        return;
    report->records = writer_of(report->memory, capacity);
    report->sent = 0;
    data_threads_hold(report->threads);
    server_visit_heard(report->server, report->gathered_at, add_record, &report->records);
    report->gathered_at = clock_now();
    data_threads_release(report->threads);
    ev_io_start(report->runtime->loop, &report->writable);
}

static void send_part(struct last_seen_report *report)
{
    struct bytes part = {report->memory + report->sent,
                         MIN(report->records.size - report->sent, (size_t)PART_SIZE)};
    if (part.size > 0 && report->runtime->exit_status == EXIT_SUCCESS)
        runtime_send(report->runtime, TO_SUPERVISOR_LAST_SEEN, part);
    report->sent += part.size;
    if (report->sent < report->records.size)
        return;
    free(report->memory);
    report->memory = NULL;
    ev_io_stop(report->runtime->loop, &report->writable);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    send_part(watcher->data);
}

static void on_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct last_seen_report *report = timer->data;
    if (!report->memory)
        gather(report);
}

struct last_seen_report *last_seen_report_start(struct runtime *runtime,
                                                const struct server *server,
                                                struct data_threads *threads)
{
    struct last_seen_report *report = malloc(sizeof *report);
    if (!report)
        return NULL;
    *report = (struct last_seen_report){.runtime = runtime, .server = server, .threads = threads};
    ev_timer_init(&report->due, on_due, period_seconds, period_seconds);
    ev_io_init(&report->writable, on_writable, WORKER_CHANNEL_FD, EV_WRITE);
    report->due.data = report->writable.data = report;
    ev_timer_start(runtime->loop, &report->due);
    return report;
}

void last_seen_report_notify(struct last_seen_report *report, const struct event *event)
{
    if (!report || (event->kind != EVENT_CONNECTED && event->kind != EVENT_DISCONNECTED))
        return;
    struct ev_loop *loop = report->runtime->loop;
    ev_tstamp pause = last_seen_pause_seconds(server_client_count(report->server));
    ev_tstamp wait = MAX(pause - (double)(clock_now() - report->gathered_at) / SECOND, 0);
    if (wait >= ev_timer_remaining(loop, &report->due))
        return;
    ev_timer_stop(loop, &report->due);
    ev_timer_set(&report->due, wait, period_seconds);
    ev_timer_start(loop, &report->due);
}

static void send_rest(struct last_seen_report *report)
{
    while (report->memory)
        send_part(report);
}

void last_seen_report_stop(struct last_seen_report *report)
{
    if (!report)
        return;
    send_rest(report);
    gather(report);
    send_rest(report);
    ev_timer_stop(report->runtime->loop, &report->due);
    free(report);
}
