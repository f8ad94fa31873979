/* Runs each job for the TPM in a child process. */
#include "tpm_job.h"

#include "dtlsvpn/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 15, CANCEL_PATIENCE_MS = 1000, ANSWER_FD = 3 };

/* It outlives a Ctrl-C, to take its objects out of a TPM that has no resource manager. */
_Noreturn static void be_child(struct tpm_job *job, const char *tcti, int fd)
{
    static const int ignored[] = {SIGTERM, SIGINT, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(PATIENCE_SECONDS);
    dup2(fd, ANSWER_FD);
    fcntl(ANSWER_FD, F_SETFD, FD_CLOEXEC);
    closefrom(ANSWER_FD + 1);

    tcti = tcti ?: getenv("TPM2TOOLS_TCTI");
    /* Left to itself, tpm2-tss would go on to try TCP ports, where any user can pose as a TPM. */
    tpm_job_run(job, tcti && tcti[0] != '\0' ? tcti : TPM_DEFAULT_TCTI);
    send(ANSWER_FD, job, sizeof *job, 0);
    explicit_bzero(job, sizeof *job);
    _exit(EXIT_SUCCESS);
}

static bool start(struct tpm_call *call, const char *tcti, struct tpm_job *job, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(error, "cannot make a socket pair: %m");
    *call = (struct tpm_call){fork(), ends[0]};
    if (call->child == 0)
        be_child(job, tcti, ends[1]);
    if (call->child < 0) {
        error_set(error, EXIT_FAILURE, "cannot start a process for the TPM: %m");
        close(ends[0]);
    }
    close(ends[1]);
    return call->child > 0;
}

static int reap(struct tpm_call *call)
{
    int status = 0;
    close(call->fd);
    TEMP_FAILURE_RETRY(waitpid(call->child, &status, 0));
    *call = (struct tpm_call){0, -1};
    return status;
}

static bool finish(struct tpm_call *call, struct tpm_job *job, struct error *error)
{
    ssize_t size = TEMP_FAILURE_RETRY(recv(call->fd, job, sizeof *job, 0));
    int status = reap(call);
    if (size == sizeof *job) {
        if (!job->done)
            *error = job->error;
        return job->done;
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return fail(error, "the TPM has not answered within %d s", PATIENCE_SECONDS);
    return fail(error, "the process that talks to the TPM has died");
}

static bool run(const char *tcti, struct tpm_job *job, struct error *error)
{
    struct tpm_call call;
    return start(&call, tcti, job, error) && finish(&call, job, error);
}

void tpm_cancel(struct tpm_call *call)
{
    if (poll(&(struct pollfd){.fd = call->fd, .events = POLLIN}, 1, CANCEL_PATIENCE_MS) <= 0)
        kill(call->child, SIGKILL);
    reap(call);
}

static void warn_of_weaknesses(const struct tpm_job *job)
{
    for (unsigned pcr = 0; pcr < TPM_PCR_COUNT; pcr++) {
        if (job->blank_pcrs >> pcr & 1)
            log_line("warning: nothing is measured into PCR %u, so it says nothing about how this "
                     "machine booted",
                     pcr);
    }
    if (job->resettable)
        log_line("warning: this TPM has no lockout password, so a thief can reset its count of "
                 "wrong passphrases; set one with tpm2_changeauth -c lockout");
    if (job->uncounted)
        log_line("warning: this TPM does not count wrong passphrases; give it a recovery time with "
                 "tpm2_dictionarylockout");
}

bool tpm_seal(const char *tcti, const struct seal_key *auth, uint32_t pcrs,
              const struct seal_key *secret, struct tpm_sealed *sealed, struct error *error)
{
    struct tpm_job job = {TPM_SEAL, .has_auth = auth, .secret = *secret, .sealed.pcrs = pcrs};
    if (auth)
        job.auth = *auth;
    bool done = run(tcti, &job, error);
    *sealed = job.sealed;
    if (done)
        warn_of_weaknesses(&job);
    explicit_bzero(&job, sizeof job);
    return done;
}

bool tpm_unseal(const char *tcti, const struct seal_key *auth, const struct tpm_sealed *sealed,
                struct seal_key *secret, bool *refused, struct error *error)
{
    struct tpm_job job = {TPM_UNSEAL, .has_auth = auth, .sealed = *sealed};
    if (auth)
        job.auth = *auth;
    bool done = run(tcti, &job, error);
    *secret = job.secret;
    *refused = job.refused;
    explicit_bzero(&job, sizeof job);
    return done;
}

bool tpm_create_key(const char *tcti, struct tpm_object *key, struct error *error)
{
    struct tpm_job job = {.task = TPM_CREATE_KEY};
    bool done = run(tcti, &job, error);
    *key = job.sealed.object;
    return done;
}

bool tpm_sign_start(struct tpm_call *call, const struct tpm_signer *tpm,
                    const struct digest *digest, struct error *error)
{
    struct tpm_job job = {TPM_SIGN, .sealed.object = *tpm->key, .digest = *digest};
    return start(call, tpm->tcti, &job, error);
}

bool tpm_sign_finish(struct tpm_call *call, struct signature *signature, struct error *error)
{
    struct tpm_job job;
    if (!finish(call, &job, error))
        return false;
    *signature = job.signature;
    return true;
}

static bool sign_and_wait(void *tpm, const struct digest *digest, struct signature *signature)
{
    struct tpm_call call;
    struct error error;
    if (tpm_sign_start(&call, tpm, digest, &error) && tpm_sign_finish(&call, signature, &error))
        return true;
    log_line("cannot sign with layer 1's key: %s", error.message);
    return false;
}

struct signer tpm_signer(struct tpm_signer *tpm)
{
    return (struct signer){sign_and_wait, tpm};
}
