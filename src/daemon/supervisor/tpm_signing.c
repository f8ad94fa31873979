/* Serves the channel of ORDER_SIGNER: one digest at a time, and never waiting for the TPM. */
#include "tpm_signing.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/seal/tpm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct signing {
    struct supervisor *supervisor;
    struct tpm_object key; /* a copy, since a reload replaces the config but not the worker's key */
    ev_io channel;
    struct tpm_call call;
    ev_prepare stopping;  /* active during a call, and then the channel is not */
    struct error failure; /* the last, which is logged only once; empty after a success */
};

static void refuse(struct signing *signing)
{
    log_line("the network process has misused its channel for signatures");
    ev_io_stop(signing->supervisor->loop, &signing->channel);
    supervisor_give_up(signing->supervisor);
}

/* A worker that leaves its answers unread must not hold this process up. */
static void answer(struct signing *signing, struct bytes signature)
{
    ev_io_start(signing->supervisor->loop, &signing->channel);
    if (!channel_send(signing->channel.fd, 0, signature.data, signature.size, -1) &&
        errno == EAGAIN)
        refuse(signing);
}

static void answer_failure(struct signing *signing, const struct error *error)
{
    if (strcmp(error->message, signing->failure.message) != 0)
        log_line("cannot sign with layer 1's key: %s", error->message);
    signing->failure = *error;
    answer(signing, (struct bytes){0});
}

static void on_result(void *context)
{
    struct signing *signing = context;
    struct signature signature;
    struct error error;
    ev_prepare_stop(signing->supervisor->loop, &signing->stopping);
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
    struct signing *signing = watcher->data;
    if (!signing->supervisor->stopping)
        return;
    ev_prepare_stop(loop, watcher);
    tpm_cancel(&signing->call);
    answer(signing, (struct bytes){0});
}

static void sign(struct signing *signing, const struct digest *digest)
{
    const struct supervisor *supervisor = signing->supervisor;
    struct tpm_signer tpm = {supervisor->invocation->unlocker->tcti ?: supervisor->config->tcti,
                             &signing->key};
    struct error error;
    if (!tpm_sign_start(&signing->call, &tpm, digest, &error)) {
        answer_failure(signing, &error);
        return;
    }
    ev_io_stop(supervisor->loop, &signing->channel);
    ev_prepare_start(supervisor->loop, &signing->stopping);
}

static void on_request(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct signing *signing = watcher->data;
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
    else if (signing->supervisor->stopping)
        answer(signing, (struct bytes){0});
    else
        sign(signing, (const struct digest *)request.body);
}

struct signing *signing_start(struct supervisor *supervisor, struct error *error)
{
    int ends[2];
    struct signing *signing = calloc(1, sizeof *signing);
    if (!signing || !channel_open(ends)) {
        error_set(error, EXIT_FAILURE, "cannot make a channel for signatures: %m");
        free(signing);
        return NULL;
    }
    signing->supervisor = supervisor;
    signing->key = *supervisor->config->layers[0].identity.tpm_key;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    ev_io_init(&signing->channel, on_request, ends[0], EV_READ);
    signing->call = (struct tpm_call){supervisor->loop, on_result, .context = signing};
    ev_prepare_init(&signing->stopping, on_stopping);
    signing->channel.data = signing->stopping.data = signing;
    ev_io_start(supervisor->loop, &signing->channel);
    supervisor_hand_over(supervisor, ORDER_SIGNER, 0, ends[1]);
    return signing;
}

void signing_stop(struct signing *signing)
{
    if (!signing)
        return;
    ev_prepare_stop(signing->supervisor->loop, &signing->stopping);
    tpm_cancel(&signing->call);
    ev_io_stop(signing->supervisor->loop, &signing->channel);
    close(signing->channel.fd);
    free(signing);
}
