/* Sets up signals, the log and libev for a process that runs for months. */
#include "process.h"

#include "dtlsvpn/base/log.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* libev cannot go on without the memory, and would abort. The next start cleans up the host. */
static void *resize_or_exit(void *memory, long size)
{
    if (size == 0) {
        free(memory);
        return NULL;
    }
    void *resized = realloc(memory, (size_t)size);
    if (!resized) {
        log_at(LOG_ERR, "out of memory for the event loop");
        _exit(EXIT_FAILURE);
    }
    return resized;
}

/* libev wakes up each minute to check whether the wall clock has jumped. Starting a periodic
 * watcher once makes it ask the kernel to report jumps instead. */
static void stop_clock_polling(struct ev_loop *loop)
{
    ev_periodic watcher;
    ev_periodic_init(&watcher, NULL, 0, 0, NULL);
    ev_periodic_start(loop, &watcher);
    ev_periodic_stop(loop, &watcher);
}

struct ev_loop *process_new_loop(unsigned backend)
{
    struct ev_loop *loop = ev_loop_new(EVFLAG_NOENV | backend);
    if (loop)
        stop_clock_polling(loop);
    return loop;
}

struct ev_loop *process_begin(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    log_never_wait();
    ev_set_allocator(resize_or_exit);
    return process_new_loop(0);
}
