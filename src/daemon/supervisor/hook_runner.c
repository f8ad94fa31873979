/* A queue, and a few places for the children that run. */
#include "errands.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/child.h"
#include "dtlsvpn/host/clock.h"
#include "dtlsvpn/host/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

enum { RUNNING_MAX = 8, WAITING_MAX = 4096, VARIABLES_MAX = 32, PATIENCE_SECONDS = 10 };
enum { WAITING_PER_OWNER_MAX = 64 };

/* At the end, how long one child is waited for before the next has its turn. */
#define TURN (2 * MILLISECOND)

struct errand {
    struct errand *next;
    struct errand *prev;
    char owner[PEER_NAME_MAX + 1];
    char *program; /* after the variables */
    char variables[];
};

struct place {
    struct errands *errands;
    struct errand *errand; /* NULL if it is free */
    struct child child;
};

struct errands {
    struct ev_loop *loop;
    ev_timer due;
    struct place running[RUNNING_MAX];
    struct errand *waiting; /* oldest first */
    size_t waiting_count;
};

static int exec_hook(void *context, void *exec_errno)
{
    struct errand *errand = ((struct place *)context)->errand;
    char *environment[VARIABLES_MAX + 1] = {NULL};
    char *next = errand->variables;
    for (size_t i = 0; i < VARIABLES_MAX && next < errand->program; next += strlen(next) + 1)
        environment[i++] = next;
    *(int *)exec_errno = program_exec(errand->program, (char *[]){errand->program, NULL},
                                      environment, -1, STDERR_FILENO);
    return EXIT_FAILURE;
}

static void report(const struct errand *errand, const struct child *child)
{
    errno = *(const int *)child->result;
    if (errno != 0)
        log_line("%s: cannot run the hook %s: %m%s", errand->owner, errand->program,
                 errno == ENOEXEC  ? "; a script must begin with #!"
                 : errno == EACCES ? "; make it executable"
                                   : "");
    else if (child->timed_out)
        log_line("%s: the hook %s takes too long; killing it", errand->owner, errand->program);
    else if (WIFSIGNALED(child->status))
        log_line("%s: the hook %s was ended by signal %d", errand->owner, errand->program,
                 WTERMSIG(child->status));
    else if (child->status != 0)
        log_line("%s: the hook %s has failed with status %d", errand->owner, errand->program,
                 WEXITSTATUS(child->status));
}

static void vacate(struct place *place)
{
    if (place->child.result)
        report(place->errand, &place->child);
    child_release(&place->child);
    free(place->errand);
    place->errand = NULL;
}

static void advance_soon(struct errands *errands)
{
    ev_timer_start(errands->loop, &errands->due);
}

static void on_end(void *context)
{
    struct place *place = context;
    vacate(place);
    advance_soon(place->errands);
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
    if (child_start(&place->child, place->errands->loop, &job, &error))
        return;
    log_line("%s: cannot run the hook %s: %s", place->errand->owner, place->errand->program,
             error.message);
    vacate(place);
}

/* The first that waits and whose owner has none running, taken off the list. */
static struct errand *take_next(struct errands *errands)
{
    for (struct errand *errand = errands->waiting; errand; errand = errand->next) {
        bool busy = false;
        for (size_t i = 0; i < RUNNING_MAX; i++) {
            const struct errand *other = errands->running[i].errand;
            busy |= other && strcmp(other->owner, errand->owner) == 0;
        }
        if (!busy) {
            DL_DELETE(errands->waiting, errand);
            errands->waiting_count--;
            return errand;
        }
    }
    return NULL;
}

/* Fills the free places. Returns whether any is taken. */
static bool advance(struct errands *errands, usec_t timeout)
{
    bool any = false;
    for (struct place *place = errands->running; place < errands->running + RUNNING_MAX; place++) {
        while (!place->errand && (place->errand = take_next(errands)))
            begin(place, timeout);
        any |= place->errand != NULL;
    }
    return any;
}

static void on_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    advance(timer->data, PATIENCE_SECONDS * SECOND);
}

struct errands *errands_new(struct ev_loop *loop)
{
    struct errands *errands = calloc(1, sizeof *errands);
    if (!errands)
        return NULL;
    errands->loop = loop;
    ev_timer_init(&errands->due, on_due, 0, 0);
    errands->due.data = errands;
    for (size_t i = 0; i < RUNNING_MAX; i++)
        errands->running[i].errands = errands;
    return errands;
}

bool errands_are_behind(const struct errands *errands, const char *owner)
{
    if (errands->waiting_count >= WAITING_MAX)
        return true;
    size_t count = 0;
    for (const struct errand *each = errands->waiting; each; each = each->next)
        count += strcmp(each->owner, owner) == 0;
    return count >= WAITING_PER_OWNER_MAX;
}

void errands_add(struct errands *errands, const char *owner, const char *program,
                 struct bytes variables)
{
    struct errand *errand = calloc(1, sizeof *errand + variables.size + strlen(program) + 1);
    if (!errand) {
        log_line("%s: out of memory for the hook %s", owner, program);
        return;
    }
    memcpy(errand->owner, owner, strnlen(owner, PEER_NAME_MAX));
    errand->program = mempcpy(errand->variables, variables.data, variables.size);
    memcpy(errand->program, program, strlen(program) + 1);
    DL_APPEND(errands->waiting, errand);
    errands->waiting_count++;
    advance_soon(errands);
}

void errands_finish(struct errands *errands)
{
    if (!errands)
        return;
    ev_timer_stop(errands->loop, &errands->due);
    struct place *places = errands->running;
    usec_t limit = clock_now() + PATIENCE_SECONDS * SECOND;
    for (usec_t now; (now = clock_now()) < limit && advance(errands, limit - now);)
        for (size_t i = 0; i < RUNNING_MAX; i++)
            if (places[i].errand && child_wait(&places[i].child, TURN))
                vacate(&places[i]);
    for (size_t i = 0; i < RUNNING_MAX; i++) {
        child_wait(&places[i].child, SECOND); /* its time is up */
        vacate(&places[i]);
    }
    if (errands->waiting)
        log_line("no time is left for %zu more hook%s", errands->waiting_count,
                 errands->waiting_count == 1 ? "" : "s");
    for (struct errand *errand = errands->waiting, *next; errand; errand = next) {
        next = errand->next;
        free(errand);
    }
    free(errands);
}
