/* A queue of hooks, and a few slots for those that run. */
#include "hook_runner.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/process/child.h"
#include "dtlsvpn/host/process/program.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

enum { RUNNING_MAX = 8, WAITING_MAX = 4096, VARIABLES_MAX = 32, TIMEOUT_SECONDS = 10 };
enum { WAITING_PER_OWNER_MAX = 64 };

/* At the end, how long to wait for one child before looking at the next. */
#define FINISH_POLL_INTERVAL (2 * MILLISECOND)

struct hook_job {
    struct hook_job *next;
    struct hook_job *prev;
    char owner[PEER_NAME_MAX + 1];
    char *program; /* after the variables */
    char variables[];
};

struct slot {
    struct hook_runner *runner;
    struct hook_job *hook; /* NULL if it is free */
    struct child child;
};

struct hook_runner {
    struct ev_loop *loop;
    ev_timer due;
    struct slot running[RUNNING_MAX];
    struct hook_job *waiting; /* oldest first */
    size_t waiting_count;
};

static int exec_hook(void *context, void *exec_errno)
{
    struct hook_job *hook = ((struct slot *)context)->hook;
    char *environment[VARIABLES_MAX + 1] = {NULL};
    char *next = hook->variables;
    for (size_t i = 0; i < VARIABLES_MAX && next < hook->program; next += strlen(next) + 1)
        environment[i++] = next;
    *(int *)exec_errno = program_exec(hook->program, (char *[]){hook->program, NULL}, environment,
                                      -1, STDERR_FILENO);
    return EXIT_FAILURE;
}

static void report(const struct hook_job *hook, const struct child *child)
{
    errno = *(const int *)child->result;
    if (errno != 0)
        log_at(LOG_ERR, "%s: cannot run the hook %s: %m%s", hook->owner, hook->program,
               errno == ENOEXEC  ? "; a script must begin with #!"
               : errno == EACCES ? "; make it executable"
                                 : "");
    else if (child->timed_out)
        log_at(LOG_ERR, "%s: the hook %s takes too long; killing it", hook->owner, hook->program);
    else if (WIFSIGNALED(child->status))
        log_at(LOG_ERR, "%s: the hook %s was ended by signal %d", hook->owner, hook->program,
               WTERMSIG(child->status));
    else if (child->status != 0)
        log_at(LOG_ERR, "%s: the hook %s has failed with status %d", hook->owner, hook->program,
               WEXITSTATUS(child->status));
}

static void free_slot(struct slot *slot)
{
    if (slot->child.result)
        report(slot->hook, &slot->child);
    child_release(&slot->child);
    free(slot->hook);
    slot->hook = NULL;
}

static void advance_soon(struct hook_runner *runner)
{
    ev_timer_start(runner->loop, &runner->due);
}

static void on_end(void *context)
{
    struct slot *slot = context;
    free_slot(slot);
    advance_soon(slot->runner);
}

static void begin(struct slot *slot, usec_t timeout)
{
    assert(slot->hook && slot->child.pid == 0);
    struct child_job job = {.name = "dtlsvpn-hook",
                            .run = exec_hook,
                            .done = on_end,
                            .context = slot,
                            .result_size = sizeof(int),
                            .timeout = timeout,
                            .outlives_parent = true};
    struct error error;
    if (child_start(&slot->child, slot->runner->loop, &job, &error))
        return;
    log_at(LOG_ERR, "%s: cannot run the hook %s: %s", slot->hook->owner, slot->hook->program,
           error.message);
    free_slot(slot);
}

/* The first that waits and whose owner has none running, taken off the list. */
static struct hook_job *take_next(struct hook_runner *runner)
{
    for (struct hook_job *hook = runner->waiting; hook; hook = hook->next) {
        bool busy = false;
        for (size_t i = 0; i < RUNNING_MAX; i++) {
            const struct hook_job *other = runner->running[i].hook;
            busy |= other && strcmp(other->owner, hook->owner) == 0;
        }
        if (!busy) {
            DL_DELETE(runner->waiting, hook);
            runner->waiting_count--;
            return hook;
        }
    }
    return NULL;
}

/* Fills the free slots. Returns whether any is taken. */
static bool advance(struct hook_runner *runner, usec_t timeout)
{
    bool any = false;
    for (struct slot *slot = runner->running; slot < runner->running + RUNNING_MAX; slot++) {
        while (!slot->hook && (slot->hook = take_next(runner)))
            begin(slot, timeout);
        any |= slot->hook != NULL;
    }
    return any;
}

static void on_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    advance(timer->data, TIMEOUT_SECONDS * SECOND);
}

struct hook_runner *hook_runner_new(struct ev_loop *loop)
{
    struct hook_runner *runner = calloc(1, sizeof *runner);
    if (!runner)
        return NULL;
    runner->loop = loop;
    ev_timer_init(&runner->due, on_due, 0, 0);
    runner->due.data = runner;
    for (size_t i = 0; i < RUNNING_MAX; i++)
        runner->running[i].runner = runner;
    return runner;
}

bool hook_runner_is_full(const struct hook_runner *runner, const char *owner)
{
    if (runner->waiting_count >= WAITING_MAX)
        return true;
    size_t count = 0;
    for (const struct hook_job *each = runner->waiting; each; each = each->next)
        count += strcmp(each->owner, owner) == 0;
    return count >= WAITING_PER_OWNER_MAX;
}

void hook_runner_add(struct hook_runner *runner, const char *owner, const char *program,
                     struct bytes variables)
{
    struct hook_job *hook = calloc(1, sizeof *hook + variables.size + strlen(program) + 1);
    if (!hook) {
        log_at(LOG_ERR, "%s: out of memory for the hook %s", owner, program);
        return;
    }
    memcpy(hook->owner, owner, strnlen(owner, PEER_NAME_MAX));
    hook->program = mempcpy(hook->variables, variables.data, variables.size);
    memcpy(hook->program, program, strlen(program) + 1);
    DL_APPEND(runner->waiting, hook);
    runner->waiting_count++;
    advance_soon(runner);
}

void hook_runner_finish(struct hook_runner *runner)
{
    if (!runner)
        return;
    ev_timer_stop(runner->loop, &runner->due);
    struct slot *slots = runner->running;
    usec_t limit = clock_now() + TIMEOUT_SECONDS * SECOND;
    for (usec_t now; (now = clock_now()) < limit && advance(runner, limit - now);)
        for (size_t i = 0; i < RUNNING_MAX; i++)
            if (slots[i].hook && child_wait(&slots[i].child, FINISH_POLL_INTERVAL))
                free_slot(&slots[i]);
    for (size_t i = 0; i < RUNNING_MAX; i++) {
        child_wait(&slots[i].child, SECOND); /* its time is up */
        free_slot(&slots[i]);
    }
    if (runner->waiting)
        log_at(LOG_WARNING, "no time is left for %zu more hook%s", runner->waiting_count,
               runner->waiting_count == 1 ? "" : "s");
    for (struct hook_job *hook = runner->waiting, *next; hook; hook = next) {
        next = hook->next;
        free(hook);
    }
    free(runner);
}
