/* Two lists of jobs under one lock: those waiting for a thread, and those that are finished. */
#include "handshake_threads.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

struct handshake_threads {
    struct ev_loop *loop;
    ev_async wake_loop;
    job_callback *done;
    void *context;
    pthread_t ids[WORKERS_MAX];
    size_t count;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t wake_thread;
    struct job *waiting;
    struct job *finished;
    bool stopping;
};

static void *run_jobs(void *argument)
{
    struct handshake_threads *threads = argument;
    pthread_mutex_lock(&threads->lock);
    while (!threads->stopping) {
        struct job *job = threads->waiting;
        if (!job) {
            pthread_cond_wait(&threads->wake_thread, &threads->lock);
            continue;
        }
        DL_DELETE(threads->waiting, job);
        pthread_mutex_unlock(&threads->lock);
        job_run(job);
        pthread_mutex_lock(&threads->lock);
        DL_APPEND(threads->finished, job);
        ev_async_send(threads->loop, &threads->wake_loop);
    }
    pthread_mutex_unlock(&threads->lock);
    return NULL;
}

static void return_jobs(const struct handshake_threads *threads, struct job *jobs)
{
    for (struct job *next; jobs; jobs = next) {
        next = jobs->next;
        threads->done(threads->context, jobs);
    }
}

static void on_finished(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)loop, (void)events;
    struct handshake_threads *threads = watcher->data;
    pthread_mutex_lock(&threads->lock);
    struct job *jobs = threads->finished;
    threads->finished = NULL;
    pthread_mutex_unlock(&threads->lock);
    return_jobs(threads, jobs);
}

struct handshake_threads *handshake_threads_start(struct ev_loop *loop, size_t count,
                                                  job_callback *done, void *context)
{
    struct handshake_threads *threads = malloc(sizeof *threads);
    if (!threads)
        return NULL;
    *threads = (struct handshake_threads){.loop = loop,
                                          .done = done,
                                          .context = context,
                                          .lock = PTHREAD_MUTEX_INITIALIZER,
                                          .wake_thread = PTHREAD_COND_INITIALIZER};
    ev_async_init(&threads->wake_loop, on_finished);
    threads->wake_loop.data = threads;
    ev_async_start(loop, &threads->wake_loop);
    for (; threads->count < count; threads->count++) {
        pthread_t *id = &threads->ids[threads->count];
        int cause = pthread_create(id, NULL, run_jobs, threads);
        if (cause != 0) {
            handshake_threads_stop(threads);
            errno = cause;
            return NULL;
        }
        pthread_setname_np(*id, "handshakes");
        /* Waking it must not take the processor from a thread that moves the data. */
        pthread_setschedparam(*id, SCHED_BATCH, &(struct sched_param){0});
    }
    return threads;
}

void handshake_threads_submit(struct handshake_threads *threads, struct job *job)
{
    assert(!threads->stopping);
    pthread_mutex_lock(&threads->lock);
    DL_APPEND(threads->waiting, job);
    pthread_mutex_unlock(&threads->lock);
    pthread_cond_signal(&threads->wake_thread);
}

void handshake_threads_stop(struct handshake_threads *threads)
{
    if (!threads)
        return;
    pthread_mutex_lock(&threads->lock);
    threads->stopping = true;
    pthread_mutex_unlock(&threads->lock);
    pthread_cond_broadcast(&threads->wake_thread);
    for (size_t i = 0; i < threads->count; i++)
        pthread_join(threads->ids[i], NULL);
    ev_async_stop(threads->loop, &threads->wake_loop);
    return_jobs(threads, threads->finished);
    return_jobs(threads, threads->waiting);
    free(threads);
}
