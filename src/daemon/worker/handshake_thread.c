/* Runs handshake jobs on a thread of their own, so that they never hold up the data. */
#include "carrier.h"

#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

struct worker {
    struct ev_loop *loop;
    ev_async wake_loop;
    job_callback *done;
    void *context;
    pthread_t thread;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t wake_thread;
    struct job *waiting;
    struct job *finished;
    bool stopping;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping) {
        struct job *job = worker->waiting;
        if (!job) {
            pthread_cond_wait(&worker->wake_thread, &worker->lock);
            continue;
        }
        DL_DELETE(worker->waiting, job);
        pthread_mutex_unlock(&worker->lock);
        job_run(job);
        pthread_mutex_lock(&worker->lock);
        DL_APPEND(worker->finished, job);
        ev_async_send(worker->loop, &worker->wake_loop);
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}

static void hand_back(const struct worker *worker, struct job *jobs)
{
    for (struct job *next; jobs; jobs = next) {
        next = jobs->next;
        worker->done(worker->context, jobs);
    }
}

static void on_finished(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)loop, (void)events;
    struct worker *worker = watcher->data;
    pthread_mutex_lock(&worker->lock);
    struct job *jobs = worker->finished;
    worker->finished = NULL;
    pthread_mutex_unlock(&worker->lock);
    hand_back(worker, jobs);
}

struct worker *worker_start(struct ev_loop *loop, job_callback *done, void *context)
{
    struct worker *worker = malloc(sizeof *worker);
    if (!worker)
        return NULL;
    *worker = (struct worker){.loop = loop,
                              .done = done,
                              .context = context,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .wake_thread = PTHREAD_COND_INITIALIZER};
    ev_async_init(&worker->wake_loop, on_finished);
    worker->wake_loop.data = worker;
    errno = pthread_create(&worker->thread, NULL, work, worker);
    if (errno != 0) {
        free(worker);
        return NULL;
    }
    pthread_setname_np(worker->thread, "handshakes");
    /* Waking it must not take the processor from the thread that moves the data. */
    pthread_setschedparam(worker->thread, SCHED_BATCH, &(struct sched_param){0});
    ev_async_start(loop, &worker->wake_loop);
    return worker;
}

void worker_submit(struct worker *worker, struct job *job)
{
    pthread_mutex_lock(&worker->lock);
    DL_APPEND(worker->waiting, job);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake_thread);
}

void worker_stop(struct worker *worker)
{
    if (!worker)
        return;
    pthread_mutex_lock(&worker->lock);
    worker->stopping = true;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->wake_thread);
    pthread_join(worker->thread, NULL);
    ev_async_stop(worker->loop, &worker->wake_loop);
    hand_back(worker, worker->finished);
    hand_back(worker, worker->waiting);
    free(worker);
}
