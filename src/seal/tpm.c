/* Runs each job for the TPM in a child process. */
#include "tpm_job.h"

#include "dtlsvpn/base/log.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 15 };

/* It outlives a Ctrl-C, to take its objects out of a TPM that has no resource manager. So it needs
 * a timeout of its own. */
static int run_in_child(void *context, void *result)
{
    const struct tpm_call *call = context;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    alarm(TIMEOUT_SECONDS);

    const char *tcti = call->tcti ?: getenv("TPM2TOOLS_TCTI");
    /* Left to itself, tpm2-tss would go on to try TCP ports, where any user can pose as a TPM. */
    tpm_job_run(call->job, tcti && tcti[0] != '\0' ? tcti : TPM_DEFAULT_TCTI);
    memcpy(result, call->job, sizeof *call->job);
    explicit_bzero(call->job, sizeof *call->job);
    return EXIT_SUCCESS;
}

static void on_end(void *context)
{
    const struct tpm_call *call = context;
    call->done(call->context);
}

static bool start(struct tpm_call *call, const char *tcti, struct tpm_job *job, struct error *error)
{
    call->tcti = tcti;
    call->job = job;
    struct child_job child = {"dtlsvpn-tpm", run_in_child, on_end,
                              call,          sizeof *job,  .outlives_parent = true};
    bool started = child_start(&call->child, call->loop, &child, error);
    call->job = NULL;
    return started;
}

static bool finish(struct tpm_call *call, struct tpm_job *job, struct error *error)
{
    child_wait(&call->child, NEVER);
    int status = call->child.status;
    if (status == 0)
        memcpy(job, call->child.result, sizeof *job);
    child_release(&call->child);
    if (status == 0) {
        if (!job->done)
            *error = job->error;
        return job->done;
    }
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return fail(error, "the TPM has not answered within %d s", TIMEOUT_SECONDS);
    return fail(error, "the process that talks to the TPM has died");
}

static bool run(const char *tcti, struct tpm_job *job, struct error *error)
{
    struct tpm_call call = {0};
    return start(&call, tcti, job, error) && finish(&call, job, error);
}

void tpm_cancel(struct tpm_call *call)
{
    child_wait(&call->child, SECOND);
    child_release(&call->child);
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
    struct tpm_call call = {0};
    struct error error;
    if (tpm_sign_start(&call, tpm, digest, &error) && tpm_sign_finish(&call, signature, &error))
        return true;
    log_at(LOG_ERR, "cannot sign with layer 1's key: %s", error.message);
    return false;
}

struct signer tpm_signer(struct tpm_signer *tpm)
{
    return (struct signer){sign_and_wait, tpm};
}
