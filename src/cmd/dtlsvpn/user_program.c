/* The program is a child in this process group. */
#include "user_program.h"

#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

static int be_program(void *context, void *result)
{
    (void)result;
    const struct user_program *program = context;
    struct error error;
    program->run(program->context, &error);
    return error_report(&error);
}

bool user_program_start(struct user_program *program, struct ev_loop *loop, struct error *error)
{
    struct child_job job = {.name = "dtlsvpn",
                            .run = be_program,
                            .context = program,
                            .keeps_all_fds = true,
                            .outlives_parent = true,
                            .shares_signals = true};
    program->parent = getpid();
    return child_start(&program->child, loop, &job, error);
}

bool user_program_become_user(const struct user_program *program, struct error *error)
{
    if (!calling_user_become(program->user, error))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGTERM); /* only now, because a change of user clears it */
    sigprocmask(SIG_SETMASK, &program->signals.old_mask, NULL);
    return getppid() == program->parent || fail(error, "ended before its program has begun");
}

void user_program_exec(const char *const *arguments, struct error *error)
{
    execvp(arguments[0], (char *const *)arguments);
    error_set(error, errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %m",
              arguments[0]);
}
