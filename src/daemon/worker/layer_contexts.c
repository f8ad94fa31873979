/* Makes the contexts from the supervisor's messages, and keeps their CAs and CRLs up to date. */
#include "layer_contexts.h"

#include "daemon/ipc_layer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/seal/secret.h"
#include "dtlsvpn/tunnel/layer_stack.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

/* It avoids stdio, which checks for a terminal with an ioctl() that the sandbox forbids. */
static void write_keylog(void *context, const char *line)
{
    const struct layer_contexts *contexts = context;
    struct iovec parts[] = {{(char *)line, strlen(line)}, {(char[]){'\n'}, 1}};
    if (writev(contexts->keylog_fd, parts, COUNT_OF(parts)) < 0)
        log_at(LOG_ERR, "cannot write to the key log: %m");
}

/* Runs on the handshake thread, since a TPM is slow. The supervisor always answers. */
static bool ask_for_signature(void *context, const struct digest *digest,
                              struct signature *signature)
{
    const struct layer_contexts *contexts = context;
    struct channel_message answer;
    if (!channel_send(contexts->signer_fd, 0, digest, sizeof *digest, -1) ||
        channel_receive(contexts->signer_fd, &answer, true) != CHANNEL_MESSAGE)
        return false;
    signature->size = MIN(answer.size, sizeof signature->bytes);
    memcpy(signature->bytes, answer.body, signature->size);
    return signature->size > 0;
}

bool layer_contexts_add(struct layer_contexts *contexts, struct channel_message *message,
                        struct error *error)
{
    struct dtls_options options = {.keylog = contexts->keylog_fd >= 0 ? write_keylog : NULL,
                                   .keylog_context = contexts};
    struct dtls_context **context = &contexts->items[layers_of(contexts->items).count];
    struct ipc_layer *body = (struct ipc_layer *)message->body;
    if (body->sealed)
        secrets_lock_in_memory();
    struct signer signer = {ask_for_signature, contexts};
    size_t size = body->authorities_size;
    char *authorities = size > 0 ? ipc_authorities_map(message->fd, size, error) : NULL;
    if (size == 0 || authorities)
        *context = ipc_layer_unpack(body, authorities, options, signer, error);
    if (authorities)
        munmap(authorities, size);
    OPENSSL_cleanse(message->body, message->size);
    return *context != NULL;
}

void layer_contexts_set_identity(struct layer_contexts *contexts, struct channel_message *message)
{
    const struct ipc_layer *body = (const struct ipc_layer *)message->body;
    struct bytes pem = {(const uint8_t *)body->identity, strlen(body->identity)};
    struct identity identity = {0};
    struct error error;
    if (!identity_from_pem(&identity, pem, pem, &error) ||
        !dtls_context_set_identity(contexts->items[body->index], &identity, &error))
        runtime_fail(contexts->runtime, error.message);
    identity_free(&identity);
    OPENSSL_cleanse(message->body, message->size);
}

bool layer_contexts_set_authorities(struct layer_contexts *contexts,
                                    const struct channel_message *message, struct error *error)
{
    const struct ipc_trust *body = (const struct ipc_trust *)message->body;
    char *pem = ipc_authorities_map(message->fd, body->authorities_size, error);
    if (!pem)
        return false;
    bool done = dtls_context_set_authorities(contexts->items[body->layer], pem, error);
    munmap(pem, body->authorities_size);
    return done;
}

void layer_contexts_load_crl(struct layer_contexts *contexts, const struct channel_message *message)
{
    size_t layer = *(const uint32_t *)message->body;
    uint8_t *der = malloc(CRL_SIZE_MAX);
    ssize_t size = der ? read(message->fd, der, CRL_SIZE_MAX) : -1;
    close(message->fd);
    struct pin signer;
    enum crl_result result =
        size < 0 ? CRL_NO_MEMORY
                 : dtls_context_receive_crl(contexts->items[layer],
                                            (struct bytes){der, (size_t)size}, &signer);
    free(der);
    if (result == CRL_NO_MEMORY)
        runtime_fail(contexts->runtime,
                     "cannot read a CRL that was kept from an earlier connection");
    else if (result == CRL_FOREIGN)
        log_line("warning: layer %zu: a CRL that was kept from an earlier connection is damaged; "
                 "the next from the server will replace it",
                 layer + 1);
}

/* A CRL is larger than a message, so it goes in parts. An empty part ends it. */
static void send_crl_to_store(struct layer_contexts *contexts, size_t layer,
                              const struct pin *signer, struct bytes der)
{
    struct reader rest = reader_of(der);
    for (bool ended = false; !ended;) {
        uint8_t memory[CHANNEL_BODY_MAX];
        struct writer writer = writer_of(memory, sizeof memory);
        write_number(&writer, layer, 1);
        write_bytes(&writer, signer->bytes, sizeof signer->bytes);
        struct bytes part = read_bytes(&rest, MIN(rest.left, sizeof memory - writer.size));
        write_bytes(&writer, part.data, part.size);
        runtime_send(contexts->runtime, TO_SUPERVISOR_STORE_CRL, writer_bytes(&writer));
        ended = part.size == 0;
    }
}

void layer_contexts_receive_crl(struct layer_contexts *contexts, size_t layer, struct bytes der)
{
    struct pin signer;
    enum crl_result result = dtls_context_receive_crl(contexts->items[layer], der, &signer);
    if (result == CRL_ADDED) {
        struct span all = dtls_context_crls_to_store(contexts->items[layer], &signer);
        send_crl_to_store(contexts, layer, &signer, span_bytes(all));
        free(all.data);
        log_line("layer %zu: keeping a newer CRL from the server", layer + 1);
    } else if (result == CRL_NO_MEMORY || contexts->runtime->verbose) {
        log_line("layer %zu: ignoring a CRL from the server: %s", layer + 1,
                 result == CRL_STALE     ? "a newer one is kept"
                 : result == CRL_FOREIGN ? "no CA of this profile has signed it"
                                         : "out of memory");
    }
}

void layer_contexts_free(struct layer_contexts *contexts)
{
    for (size_t i = 0; i < LAYERS_MAX; i++)
        dtls_context_free(contexts->items[i]);
}
