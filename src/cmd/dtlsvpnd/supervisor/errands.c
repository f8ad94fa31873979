/* Looks at its children on a timer, and only while it has some. Other parts of the supervisor wait
 * for children of their own, which libev's child watchers would take from them. */
#include "errands.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/clock.h"
#include "dtlsvpn/host/program.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

enum { RUNNING_MAX = 8, WAITING_MAX = 4096, VARIABLES_MAX = 32, PATIENCE_SECONDS = 10 };
enum { WAITING_PER_OWNER_MAX = 64, LOOK_INTERVAL_US = 10000 };

struct errand {
    struct errand *next;
    struct errand *prev;
    pid_t pid;
    usec_t deadline;
    char owner[PEER_NAME_MAX + 1];
    char *program; /* after the variables */
    char variables[];
};

struct errands {
    struct ev_loop *loop;
    ev_timer look;
    struct errand *running[RUNNING_MAX]; /* NULL for a free place */
    struct errand *waiting;              /* oldest first */
    size_t waiting_count;
};

/* Returns 0 or an errno. */
static int spawn(struct errand *errand)
{
    char *environment[VARIABLES_MAX + 1] = {NULL};
    char *next = errand->variables;
    for (size_t i = 0; i < VARIABLES_MAX && next < errand->program; next += strlen(next) + 1)
        environment[i++] = next;
    return program_spawn(errand->program, (char *[]){errand->program, NULL}, environment, -1,
                         STDERR_FILENO, &errand->pid);
}

static bool begin(struct errand *errand, usec_t deadline)
{
    errand->deadline = deadline;
    errno = spawn(errand);
    if (errno != 0)
        log_line("%s: cannot run the hook %s: %m%s", errand->owner, errand->program,
                 errno == ENOEXEC  ? "; a script must begin with #!"
                 : errno == EACCES ? "; make it executable"
                                   : "");
    return errno == 0;
}

static bool has_ended(struct errand *errand, usec_t now)
{
    int status = 0;
    if (waitpid(errand->pid, &status, WNOHANG) == 0) {
        if (now >= errand->deadline) {
            log_line("%s: the hook %s takes too long; killing it", errand->owner, errand->program);
            kill(-errand->pid, SIGKILL);
            errand->deadline = NEVER;
        }
        return false;
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
        log_line("%s: the hook %s has failed with status %d", errand->owner, errand->program,
                 WEXITSTATUS(status));
    else if (WIFSIGNALED(status) && errand->deadline != NEVER)
        log_line("%s: the hook %s was ended by signal %d", errand->owner, errand->program,
                 WTERMSIG(status));
    return true;
}

/* The first that waits and whose owner has none running, taken off the list. */
static struct errand *take_next(struct errands *errands)
{
    for (struct errand *errand = errands->waiting; errand; errand = errand->next) {
        bool busy = false;
        for (size_t i = 0; i < RUNNING_MAX; i++)
            busy |= errands->running[i] && strcmp(errands->running[i]->owner, errand->owner) == 0;
        if (!busy) {
            DL_DELETE(errands->waiting, errand);
            errands->waiting_count--;
            return errand;
        }
    }
    return NULL;
}

/* Nothing may run beyond `limit`. Returns whether anything is left. */
static bool advance(struct errands *errands, usec_t limit)
{
    usec_t now = clock_now();
    bool any = false;
    for (struct errand **place = errands->running; place < errands->running + RUNNING_MAX;
         place++) {
        if (*place && has_ended(*place, now)) {
            free(*place);
            *place = NULL;
        }
        struct errand *next = !*place && now < limit ? take_next(errands) : NULL;
        if (next && begin(next, MIN(now + PATIENCE_SECONDS * SECOND, limit)))
            *place = next;
        else
            free(next);
        any |= *place != NULL;
    }
    return any || errands->waiting;
}

static void on_look(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    if (!advance(timer->data, NEVER))
        ev_timer_stop(loop, timer);
}

struct errands *errands_new(struct ev_loop *loop)
{
    struct errands *errands = calloc(1, sizeof *errands);
    if (!errands)
        return NULL;
    errands->loop = loop;
    ev_init(&errands->look, on_look);
    errands->look.data = errands;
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
    if (!ev_is_active(&errands->look)) {
        ev_timer_set(&errands->look, 0, LOOK_INTERVAL_US / 1e6);
        ev_timer_start(errands->loop, &errands->look);
    }
}

void errands_finish(struct errands *errands)
{
    if (!errands)
        return;
    ev_timer_stop(errands->loop, &errands->look);
    usec_t limit = clock_now() + PATIENCE_SECONDS * SECOND;
    for (bool overdue = false; !overdue; usleep(LOOK_INTERVAL_US)) {
        overdue = clock_now() >= limit;
        if (!advance(errands, limit))
            break;
    }
    if (errands->waiting)
        log_line("no time is left for %zu more hook%s", errands->waiting_count,
                 errands->waiting_count == 1 ? "" : "s");
    for (struct errand *errand = errands->waiting, *next; errand; errand = next) {
        next = errand->next;
        free(errand);
    }
    for (size_t i = 0; i < RUNNING_MAX; i++)
        free(errands->running[i]);
    free(errands);
}
