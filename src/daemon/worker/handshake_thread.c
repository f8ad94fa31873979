/* Runs handshake jobs on a thread of their own, so that they never hold up the data. */
#include "worker.h"

#include <pthread.h>
#include <stdlib.h>
#include <utlist.h>

struct handshake_thread {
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
    struct handshake_thread *handshake_thread = argument;
    pthread_mutex_lock(&handshake_thread->lock);
    while (!handshake_thread->stopping) {
        struct job *job = handshake_thread->waiting;
        if (!job) {
            pthread_cond_wait(&handshake_thread->wake_thread, &handshake_thread->lock);
            continue;
        }
        DL_DELETE(handshake_thread->waiting, job);
        pthread_mutex_unlock(&handshake_thread->lock);
        job_run(job);
        pthread_mutex_lock(&handshake_thread->lock);
        DL_APPEND(handshake_thread->finished, job);
        ev_async_send(handshake_thread->loop, &handshake_thread->wake_loop);
    }
    pthread_mutex_unlock(&handshake_thread->lock);
    return NULL;
}

static void hand_back(const struct handshake_thread *handshake_thread, struct job *jobs)
{
    for (struct job *next; jobs; jobs = next) {
        next = jobs->next;
        handshake_thread->done(handshake_thread->context, jobs);
    }
}

static void on_finished(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)loop, (void)events;
    struct handshake_thread *handshake_thread = watcher->data;
    pthread_mutex_lock(&handshake_thread->lock);
    struct job *jobs = handshake_thread->finished;
    handshake_thread->finished = NULL;
    pthread_mutex_unlock(&handshake_thread->lock);
    hand_back(handshake_thread, jobs);
}

struct handshake_thread *handshake_thread_start(struct ev_loop *loop, job_callback *done,
                                                void *context)
{
    struct handshake_thread *handshake_thread = malloc(sizeof *handshake_thread);
    if (!handshake_thread)
        return NULL;
    *handshake_thread = (struct handshake_thread){.loop = loop,
                                                  .done = done,
                                                  .context = context,
                                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                                  .wake_thread = PTHREAD_COND_INITIALIZER};
    ev_async_init(&handshake_thread->wake_loop, on_finished);
    handshake_thread->wake_loop.data = handshake_thread;
    errno = pthread_create(&handshake_thread->thread, NULL, work, handshake_thread);
    if (errno != 0) {
        free(handshake_thread);
        return NULL;
    }
    pthread_setname_np(handshake_thread->thread, "handshakes");
    /* Waking it must not take the processor from the thread that moves the data. */
    pthread_setschedparam(handshake_thread->thread, SCHED_BATCH, &(struct sched_param){0});
    ev_async_start(loop, &handshake_thread->wake_loop);
    return handshake_thread;
}

void handshake_thread_submit(struct handshake_thread *handshake_thread, struct job *job)
{
    pthread_mutex_lock(&handshake_thread->lock);
    DL_APPEND(handshake_thread->waiting, job);
    pthread_mutex_unlock(&handshake_thread->lock);
    pthread_cond_signal(&handshake_thread->wake_thread);
}

void handshake_thread_stop(struct handshake_thread *handshake_thread)
{
    if (!handshake_thread)
        return;
    pthread_mutex_lock(&handshake_thread->lock);
    handshake_thread->stopping = true;
    pthread_mutex_unlock(&handshake_thread->lock);
    pthread_cond_signal(&handshake_thread->wake_thread);
    pthread_join(handshake_thread->thread, NULL);
    ev_async_stop(handshake_thread->loop, &handshake_thread->wake_loop);
    hand_back(handshake_thread, handshake_thread->finished);
    hand_back(handshake_thread, handshake_thread->waiting);
    free(handshake_thread);
}
