/* A session blocks, so each probe has a child. */
#include "doctor_probe.h"

#include "cmd/dtlsvpn-ping/run.h"

#include "dtlsvpn/config/contexts.h"
#include "dtlsvpn/host/process/child.h"
#include "dtlsvpn/seal/tpm.h"

#include <stdlib.h>
#include <sys/timerfd.h>

#define ANSWER_TIMEOUT (3 * SECOND)

/* Fewer than the connections without traffic that a server allows one client. */
enum { AT_ONCE = 4 };

struct task {
    struct probe *probe;
    struct ping_keys keys;
    struct child child;
};

/* Its pointers are good in the parent too. */
struct probe_result {
    bool finished;
    struct statistics stats;
    struct error error;
};

static int try_targets(void *context, void *result)
{
    const struct task *task = context;
    const struct attempt *attempt = &task->probe->attempt;
    struct probe_result *outcome = result;
    int deadline = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    timerfd_settime(deadline, 0, &(struct itimerspec){.it_value.tv_sec = PROBE_SECONDS}, NULL);
    for (size_t i = 0; i < attempt->targets.count; i++) {
        struct statistics stats = {&attempt->options, .target = &attempt->targets.items[i]};
        if (!run_ping_session(&stats, &task->keys, deadline, &outcome->error))
            continue;
        bool out_of_time = stats.outcome.state == PING_UNDER_WAY;
        if (!outcome->finished || !out_of_time || stats.received > 0)
            outcome->stats = stats;
        outcome->finished = true;
        if (!found_no_server(&stats))
            break;
    }
    return EXIT_SUCCESS;
}

static void start(struct task *task)
{
    struct probe *probe = task->probe;
    struct attempt *attempt = &probe->attempt;
    attempt->made = true;
    attempt->options = (struct options){.count = BRIEF_COUNT,
                                        .interval = BRIEF_INTERVAL,
                                        .timeout = ANSWER_TIMEOUT,
                                        .interface = probe->link,
                                        .quiet = true,
                                        .json = true, /* so it prints nothing by itself */
                                        .pmtu = probe->measures_mtu,
                                        .trust = TRUST_LAYER,
                                        .profile = ""};
    struct child_job job = {.name = "dtlsvpn-probe",
                            .run = try_targets,
                            .context = task,
                            .result_size = sizeof(struct probe_result),
                            .timeout = 2 * SECOND * PROBE_SECONDS,
                            .outlives_parent = true}; /* to remove its return route */
    (void)!child_start(&task->child, NULL, &job, &attempt->unsent);
}

static void finish(struct task *task)
{
    struct probe *probe = task->probe;
    if (task->child.pid != 0 && child_wait(&task->child, NEVER)) {
        const struct probe_result *outcome = task->child.result;
        probe->finished = task->child.status == 0 && outcome->finished;
        probe->attempt.stats = outcome->stats;
        probe->attempt.unsent = outcome->error;
        if (task->child.status != 0)
            error_set(&probe->attempt.unsent, EXIT_FAILURE, "its process has hung or died");
    }
    child_release(&task->child);
}

bool probes_run(struct probe *probes, size_t count, struct config *profile, const char *tcti,
                struct error *error)
{
    struct identity *identity = &profile->layers[0].identity;
    struct tpm_signer tpm = {tcti, identity->tpm_key};
    if (identity->tpm_key)
        identity->signer = tpm_signer(&tpm);
    struct dtls_context *contexts[LAYERS_MAX];
    bool usable = config_make_contexts(profile, contexts, error);
    size_t at_once = identity->tpm_key ? 1 : AT_ONCE; /* a TPM may take one caller */
    for (size_t first = 0; usable && first < count; first += at_once) {
        struct task tasks[AT_ONCE];
        size_t started = MIN(at_once, count - first);
        for (size_t i = 0; i < started; i++) {
            tasks[i] =
                (struct task){&probes[first + i],
                              .keys = {layers_of(contexts), &profile->server, &profile->rotation}};
            start(&tasks[i]);
        }
        for (size_t i = 0; i < started; i++)
            finish(&tasks[i]);
    }
    config_free_contexts(contexts);
    identity->signer = (struct signer){0};
    return usable;
}
