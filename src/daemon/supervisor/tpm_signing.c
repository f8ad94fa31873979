/* Serves the channel of TO_WORKER_SIGNER: one digest at a time, and never waiting for the TPM. */
#include "tpm_signing.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/seal/tpm.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct tpm_signing {
    struct ev_loop *loop;
    struct worker_process *worker;
    const char *tcti;
    struct tpm_object key; /* a copy, since a reload replaces the config but not the worker's key */
    ev_io channel;
    struct tpm_call call;
    ev_prepare stopping;  /* active during a call, and then the channel is not */
    struct error failure; /* the last, which is logged only once; empty after a success */
};

static void refuse(struct tpm_signing *signing)
{
    log_at(LOG_ERR, "the network process has misused its channel for signatures");
    ev_io_stop(signing->loop, &signing->channel);
    worker_process_kill(signing->worker);
}

/* A worker that leaves its answers unread must not hold this process up. */
static void answer(struct tpm_signing *signing, struct bytes signature)
{
    ev_io_start(signing->loop, &signing->channel);
    if (!channel_send(signing->channel.fd, 0, signature.data, signature.size, -1) &&
        errno == EAGAIN)
        refuse(signing);
}

static void answer_failure(struct tpm_signing *signing, const struct error *error)
{
    if (strcmp(error->message, signing->failure.message) != 0)
        log_at(LOG_ERR, "cannot sign with layer 1's key: %s", error->message);
    signing->failure = *error;
    answer(signing, (struct bytes){0});
}

static void on_result(void *context)
{
    struct tpm_signing *signing = context;
    struct signature signature;
    struct error error;
    ev_prepare_stop(signing->loop, &signing->stopping);
    if (tpm_sign_finish(&signing->call, &signature, &error)) {
        signing->failure.message[0] = '\0';
        answer(signing, (struct bytes){signature.bytes, signature.size});
    } else {
        answer_failure(signing, &error);
    }
}

/* The worker cannot end while its handshake thread waits for an answer. */
static void on_stopping(struct ev_loop *loop, ev_prepare *watcher, int events)
{
    (void)events;
    struct tpm_signing *signing = watcher->data;
    if (!signing->worker->stopping)
        return;
    ev_prepare_stop(loop, watcher);
    tpm_cancel(&signing->call);
    answer(signing, (struct bytes){0});
}

static void sign(struct tpm_signing *signing, const struct digest *digest)
{
    struct tpm_signer tpm = {signing->tcti, &signing->key};
    struct error error;
    if (!tpm_sign_start(&signing->call, &tpm, digest, &error)) {
        answer_failure(signing, &error);
        return;
    }
    ev_io_stop(signing->loop, &signing->channel);
    ev_prepare_start(signing->loop, &signing->stopping);
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct tpm_signing *signing = watcher->data;
    struct channel_message request;
    enum channel_result result = channel_receive(watcher->fd, &request, false);
    if (result == CHANNEL_CLOSED)
        ev_io_stop(loop, watcher);
    if (result != CHANNEL_MESSAGE)
        return;
    if (request.fd >= 0)
        close(request.fd);
    if (request.fd >= 0 || request.size != sizeof(struct digest))
        refuse(signing);
    else if (signing->worker->stopping)
        answer(signing, (struct bytes){0});
    else
        sign(signing, (const struct digest *)request.body);
}

struct tpm_signing *tpm_signing_start(struct worker_process *worker, const struct tpm_object *key,
                                      const char *tcti, struct error *error)
{
    int ends[2];
    struct tpm_signing *signing = calloc(1, sizeof *signing);
    if (!signing || !channel_open(ends)) {
        error_set(error, EXIT_FAILURE, "cannot make a channel for signatures: %m");
        free(signing);
        return NULL;
    }
    signing->loop = worker->loop;
    signing->worker = worker;
    signing->tcti = tcti;
    signing->key = *key;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    ev_io_init(&signing->channel, on_request, ends[0], EV_READ);
    signing->call = (struct tpm_call){signing->loop, on_result, .context = signing};
    ev_prepare_init(&signing->stopping, on_stopping);
    signing->channel.data = signing->stopping.data = signing;
    ev_io_start(signing->loop, &signing->channel);
    worker_process_send_fd(worker, TO_WORKER_SIGNER, 0, ends[1]);
    return signing;
}

void tpm_signing_set_tcti(struct tpm_signing *signing, const char *tcti)
{
    signing->tcti = tcti;
}

void tpm_signing_stop(struct tpm_signing *signing)
{
    if (!signing)
        return;
    ev_prepare_stop(signing->loop, &signing->stopping);
    tpm_cancel(&signing->call);
    ev_io_stop(signing->loop, &signing->channel);
    close(signing->channel.fd);
    free(signing);
}
