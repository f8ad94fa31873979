/* Two lists of jobs under one lock: those waiting for the thread, and those it has finished. */
#include "handshake_thread.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

struct handshake_thread {
    struct ev_loop *loop;
    ev_async wake_loop;
    job_callback *done;
    void *context;
    pthread_t id;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t wake_thread;
    struct job *waiting;
    struct job *finished;
    bool stopping;
};

static void *run_jobs(void *argument)
{
    struct handshake_thread *thread = argument;
    pthread_mutex_lock(&thread->lock);
    while (!thread->stopping) {
        struct job *job = thread->waiting;
        if (!job) {
            pthread_cond_wait(&thread->wake_thread, &thread->lock);
            continue;
        }
        DL_DELETE(thread->waiting, job);
        pthread_mutex_unlock(&thread->lock);
        job_run(job);
        pthread_mutex_lock(&thread->lock);
        DL_APPEND(thread->finished, job);
        ev_async_send(thread->loop, &thread->wake_loop);
    }
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

static void return_jobs(const struct handshake_thread *thread, struct job *jobs)
{
    for (struct job *next; jobs; jobs = next) {
        next = jobs->next;
        thread->done(thread->context, jobs);
    }
}

static void on_finished(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)loop, (void)events;
    struct handshake_thread *thread = watcher->data;
    pthread_mutex_lock(&thread->lock);
    struct job *jobs = thread->finished;
    thread->finished = NULL;
    pthread_mutex_unlock(&thread->lock);
    return_jobs(thread, jobs);
}

struct handshake_thread *handshake_thread_start(struct ev_loop *loop, job_callback *done,
                                                void *context)
{
    struct handshake_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (struct handshake_thread){.loop = loop,
                                        .done = done,
                                        .context = context,
                                        .lock = PTHREAD_MUTEX_INITIALIZER,
                                        .wake_thread = PTHREAD_COND_INITIALIZER};
    ev_async_init(&thread->wake_loop, on_finished);
    thread->wake_loop.data = thread;
    errno = pthread_create(&thread->id, NULL, run_jobs, thread);
    if (errno != 0) {
        free(thread);
        return NULL;
    }
    pthread_setname_np(thread->id, "handshakes");
    /* Waking it must not take the processor from the thread that moves the data. */
    pthread_setschedparam(thread->id, SCHED_BATCH, &(struct sched_param){0});
    ev_async_start(loop, &thread->wake_loop);
    return thread;
}

void handshake_thread_submit(struct handshake_thread *thread, struct job *job)
{
    assert(!thread->stopping);
    pthread_mutex_lock(&thread->lock);
    DL_APPEND(thread->waiting, job);
    pthread_mutex_unlock(&thread->lock);
    pthread_cond_signal(&thread->wake_thread);
}

void handshake_thread_stop(struct handshake_thread *thread)
{
    if (!thread)
        return;
    pthread_mutex_lock(&thread->lock);
    thread->stopping = true;
    pthread_mutex_unlock(&thread->lock);
    pthread_cond_signal(&thread->wake_thread);
    pthread_join(thread->id, NULL);
    ev_async_stop(thread->loop, &thread->wake_loop);
    return_jobs(thread, thread->finished);
    return_jobs(thread, thread->waiting);
    free(thread);
}
