/* Writes in a child, since the server must not be told before the disk has it. */
#include "learned_store.h"

#include "timer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/state/learned.h"

#include <stdlib.h>

enum { WRITE_TIMEOUT_SECONDS = 30, STOP_WAIT_SECONDS = 3, RETRY_SECONDS = 10 };

/* A server that changes its mind all the time must not wear out a router's flash. */
static const ev_tstamp pause_seconds = 1;

struct learned_store {
    struct worker_process *worker;
    struct learned_files files;
    struct rotation learned;
    bool unwritten; /* it has changed since the writer started, or that has failed */
    bool failing;   /* which has been logged */
    struct child writer;
    ev_timer pause;
};

static int write_files(void *context, void *result)
{
    const struct learned_store *store = context;
    return learned_save(&store->files, &store->learned, result) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void note_failure(struct learned_store *store, const struct error *error)
{
    if (!store->failing)
        log_line("warning: what the server has announced counts only until this daemon stops: %s",
                 error->message[0] != '\0' ? error->message : "the state folder does not respond");
    store->failing = store->unwritten = true;
    timer_schedule(store->worker->loop, &store->pause, RETRY_SECONDS);
}

static void on_written(void *context)
{
    struct learned_store *store = context;
    if (store->writer.status != 0) {
        note_failure(store, store->writer.result);
    } else {
        store->failing = false;
        if (!store->unwritten)
            worker_process_send(store->worker, TO_WORKER_STORED_ROTATION, &store->learned.id,
                                sizeof store->learned.id, -1);
        timer_schedule(store->worker->loop, &store->pause, pause_seconds);
    }
    child_release(&store->writer);
}

static void write_if_due(struct learned_store *store)
{
    if (!store->unwritten || store->writer.pid != 0 || ev_is_active(&store->pause))
        return;
    struct child_job job = {.name = "dtlsvpn-learned",
                            .run = write_files,
                            .done = on_written,
                            .context = store,
                            .result_size = sizeof(struct error),
                            .timeout = WRITE_TIMEOUT_SECONDS * SECOND};
    struct error error;
    store->unwritten = false;
    if (!child_start(&store->writer, store->worker->loop, &job, &error))
        note_failure(store, &error);
}

static void on_pause_over(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    write_if_due(timer->data);
}

const struct rotation *learned_store_take(struct learned_store *store, struct bytes request)
{
    struct rotation learned;
    bool present;
    bool valid = rotation_read(request, &learned, &present) && learned.current.location.count > 0;
    if (valid) {
        store->learned = learned;
        store->unwritten = true;
        write_if_due(store);
    }
    explicit_bzero(&learned, sizeof learned);
    return valid ? &store->learned : NULL;
}

struct learned_store *learned_store_new(struct worker_process *worker, const struct config *profile,
                                        struct error *error)
{
    struct learned_store *store = calloc(1, sizeof *store);
    if (!store) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    store->worker = worker;
    ev_init(&store->pause, on_pause_over);
    store->pause.data = store;
    if (learned_find_files(profile, &store->files, error))
        return store;
    free(store);
    return NULL;
}

static void await_writer(struct learned_store *store)
{
    if (store->writer.pid != 0)
        child_wait(&store->writer, STOP_WAIT_SECONDS * SECOND);
    child_release(&store->writer);
}

void learned_store_stop(struct learned_store *store)
{
    if (!store)
        return;
    await_writer(store);
    ev_timer_stop(store->worker->loop, &store->pause);
    write_if_due(store);
    await_writer(store);
    ev_timer_stop(store->worker->loop, &store->pause);
    explicit_bzero(store, sizeof *store);
    free(store);
}
