/* A queue, and a few places for the children that run. */
#include "hook_runner.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/process/child.h"
#include "dtlsvpn/host/process/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

enum { RUNNING_MAX = 8, WAITING_MAX = 4096, VARIABLES_MAX = 32, TIMEOUT_SECONDS = 10 };
enum { WAITING_PER_OWNER_MAX = 64 };

/* At the end, how long one child is waited for before the next has its turn. */
#define TURN (2 * MILLISECOND)

struct hook_job {
    struct hook_job *next;
    struct hook_job *prev;
    char owner[PEER_NAME_MAX + 1];
    char *program; /* after the variables */
    char variables[];
};

struct place {
    struct hook_runner *hook_runner;
    struct hook_job *hook_job; /* NULL if it is free */
    struct child child;
};

struct hook_runner {
    struct ev_loop *loop;
    ev_timer due;
    struct place running[RUNNING_MAX];
    struct hook_job *waiting; /* oldest first */
    size_t waiting_count;
};

static int exec_hook(void *context, void *exec_errno)
{
    struct hook_job *hook_job = ((struct place *)context)->hook_job;
    char *environment[VARIABLES_MAX + 1] = {NULL};
    char *next = hook_job->variables;
    for (size_t i = 0; i < VARIABLES_MAX && next < hook_job->program; next += strlen(next) + 1)
        environment[i++] = next;
    *(int *)exec_errno = program_exec(hook_job->program, (char *[]){hook_job->program, NULL},
                                      environment, -1, STDERR_FILENO);
    return EXIT_FAILURE;
}

static void report(const struct hook_job *hook_job, const struct child *child)
{
    errno = *(const int *)child->result;
    if (errno != 0)
        log_line("%s: cannot run the hook %s: %m%s", hook_job->owner, hook_job->program,
                 errno == ENOEXEC  ? "; a script must begin with #!"
                 : errno == EACCES ? "; make it executable"
                                   : "");
    else if (child->timed_out)
        log_line("%s: the hook %s takes too long; killing it", hook_job->owner, hook_job->program);
    else if (WIFSIGNALED(child->status))
        log_line("%s: the hook %s was ended by signal %d", hook_job->owner, hook_job->program,
                 WTERMSIG(child->status));
    else if (child->status != 0)
        log_line("%s: the hook %s has failed with status %d", hook_job->owner, hook_job->program,
                 WEXITSTATUS(child->status));
}

static void vacate(struct place *place)
{
    if (place->child.result)
        report(place->hook_job, &place->child);
    child_release(&place->child);
    free(place->hook_job);
    place->hook_job = NULL;
}

static void advance_soon(struct hook_runner *hook_runner)
{
    ev_timer_start(hook_runner->loop, &hook_runner->due);
}

static void on_end(void *context)
{
    struct place *place = context;
    vacate(place);
    advance_soon(place->hook_runner);
}

static void begin(struct place *place, usec_t timeout)
{
    struct child_job job = {.name = "dtlsvpn-hook",
                            .run = exec_hook,
                            .done = on_end,
                            .context = place,
                            .result_size = sizeof(int),
                            .timeout = timeout,
                            .outlives_parent = true};
    struct error error;
    if (child_start(&place->child, place->hook_runner->loop, &job, &error))
        return;
    log_line("%s: cannot run the hook %s: %s", place->hook_job->owner, place->hook_job->program,
             error.message);
    vacate(place);
}

/* The first that waits and whose owner has none running, taken off the list. */
static struct hook_job *take_next(struct hook_runner *hook_runner)
{
    for (struct hook_job *hook_job = hook_runner->waiting; hook_job; hook_job = hook_job->next) {
        bool busy = false;
        for (size_t i = 0; i < RUNNING_MAX; i++) {
            const struct hook_job *other = hook_runner->running[i].hook_job;
            busy |= other && strcmp(other->owner, hook_job->owner) == 0;
        }
        if (!busy) {
            DL_DELETE(hook_runner->waiting, hook_job);
            hook_runner->waiting_count--;
            return hook_job;
        }
    }
    return NULL;
}

/* Fills the free places. Returns whether any is taken. */
static bool advance(struct hook_runner *hook_runner, usec_t timeout)
{
    bool any = false;
    for (struct place *place = hook_runner->running; place < hook_runner->running + RUNNING_MAX;
         place++) {
        while (!place->hook_job && (place->hook_job = take_next(hook_runner)))
            begin(place, timeout);
        any |= place->hook_job != NULL;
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
    struct hook_runner *hook_runner = calloc(1, sizeof *hook_runner);
    if (!hook_runner)
        return NULL;
    hook_runner->loop = loop;
    ev_timer_init(&hook_runner->due, on_due, 0, 0);
    hook_runner->due.data = hook_runner;
    for (size_t i = 0; i < RUNNING_MAX; i++)
        hook_runner->running[i].hook_runner = hook_runner;
    return hook_runner;
}

bool hook_runner_are_behind(const struct hook_runner *hook_runner, const char *owner)
{
    if (hook_runner->waiting_count >= WAITING_MAX)
        return true;
    size_t count = 0;
    for (const struct hook_job *each = hook_runner->waiting; each; each = each->next)
        count += strcmp(each->owner, owner) == 0;
    return count >= WAITING_PER_OWNER_MAX;
}

void hook_runner_add(struct hook_runner *hook_runner, const char *owner, const char *program,
                     struct bytes variables)
{
    struct hook_job *hook_job = calloc(1, sizeof *hook_job + variables.size + strlen(program) + 1);
    if (!hook_job) {
        log_line("%s: out of memory for the hook %s", owner, program);
        return;
    }
    memcpy(hook_job->owner, owner, strnlen(owner, PEER_NAME_MAX));
    hook_job->program = mempcpy(hook_job->variables, variables.data, variables.size);
    memcpy(hook_job->program, program, strlen(program) + 1);
    DL_APPEND(hook_runner->waiting, hook_job);
    hook_runner->waiting_count++;
    advance_soon(hook_runner);
}

void hook_runner_finish(struct hook_runner *hook_runner)
{
    if (!hook_runner)
        return;
    ev_timer_stop(hook_runner->loop, &hook_runner->due);
    struct place *places = hook_runner->running;
    usec_t limit = clock_now() + TIMEOUT_SECONDS * SECOND;
    for (usec_t now; (now = clock_now()) < limit && advance(hook_runner, limit - now);)
        for (size_t i = 0; i < RUNNING_MAX; i++)
            if (places[i].hook_job && child_wait(&places[i].child, TURN))
                vacate(&places[i]);
    for (size_t i = 0; i < RUNNING_MAX; i++) {
        child_wait(&places[i].child, SECOND); /* its time is up */
        vacate(&places[i]);
    }
    if (hook_runner->waiting)
        log_line("no time is left for %zu more hook%s", hook_runner->waiting_count,
                 hook_runner->waiting_count == 1 ? "" : "s");
    for (struct hook_job *hook_job = hook_runner->waiting, *next; hook_job; hook_job = next) {
        next = hook_job->next;
        free(hook_job);
    }
    free(hook_runner);
}
