/* The worker's own keys, and whom it trusts. */
#include "worker.h"

#include "daemon/ipc_layer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/seal/secret.h"

#include <openssl/crypto.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* On the handshake thread's thread, so a slow disk never holds up the data. Not by stdio, which
 * would ask a device whether it is a terminal: the sandbox allows no such question. */
static void write_keylog(void *context, const char *line)
{
    const struct worker *worker = context;
    struct iovec parts[] = {{(char *)line, strlen(line)}, {(char[]){'\n'}, 1}};
    if (writev(worker->keylog_fd, parts, COUNT_OF(parts)) < 0)
        log_line("cannot write to the key log: %m");
}

/* Likewise for a slow TPM. The supervisor answers in any case. */
static bool ask_for_signature(void *context, const struct digest *digest,
                              struct signature *signature)
{
    const struct worker *worker = context;
    struct channel_message answer;
    if (!channel_send(worker->signer_fd, 0, digest, sizeof *digest, -1) ||
        channel_receive(worker->signer_fd, &answer, true) != CHANNEL_MESSAGE)
        return false;
    signature->size = MIN(answer.size, sizeof signature->bytes);
    memcpy(signature->bytes, answer.body, signature->size);
    return signature->size > 0;
}

bool keys_add_layer(struct worker *worker, struct channel_message *message, struct error *error)
{
    struct dtls_options options = {.keylog = worker->keylog_fd >= 0 ? write_keylog : NULL,
                                   .keylog_context = worker};
    struct dtls_context **context = &worker->contexts[layers_of(worker->contexts).count];
    struct layer_order *order = (struct layer_order *)message->body;
    if (order->sealed)
        secrets_lock_in_memory();
    struct signer signer = {ask_for_signature, worker};
    size_t size = order->authorities_size;
    char *authorities = size > 0 ? layer_order_map_authorities(message->fd, size, error) : NULL;
    if (size == 0 || authorities)
        *context = layer_order_unpack(order, authorities, options, signer, error);
    if (authorities)
        munmap(authorities, size);
    OPENSSL_cleanse(message->body, message->size);
    return *context != NULL;
}

static bool take_authorities(struct worker *worker, const struct channel_message *message,
                             struct error *error)
{
    const struct trust_order *order = (const struct trust_order *)message->body;
    char *pem = layer_order_map_authorities(message->fd, order->authorities_size, error);
    if (!pem)
        return false;
    bool done = dtls_context_set_authorities(worker->contexts[order->layer], pem, error);
    munmap(pem, order->authorities_size);
    return done;
}

void keys_obey(struct worker *worker, const struct channel_message *order)
{
    struct error error;
    /* To go on would be to trust whom the administrator has seen revoked. */
    if (order->fd >= 0 && !take_authorities(worker, order, &error))
        worker_fail(worker, error.message);
    else if (worker->server)
        server_expel(worker->server);
    else
        client_check_server(worker->client);
}

void keys_load_crl(struct worker *worker, const struct channel_message *order)
{
    size_t layer = *(const uint32_t *)order->body;
    uint8_t *der = malloc(CRL_SIZE_MAX);
    ssize_t size = der ? read(order->fd, der, CRL_SIZE_MAX) : -1;
    close(order->fd);
    struct pin signer;
    enum crl_result result =
        size < 0 ? CRL_NO_MEMORY
                 : dtls_context_receive_crl(worker->contexts[layer],
                                            (struct bytes){der, (size_t)size}, &signer);
    free(der);
    if (result == CRL_NO_MEMORY)
        worker_fail(worker, "cannot read a CRL that was kept from an earlier connection");
    else if (result == CRL_FOREIGN)
        log_line("warning: layer %zu: a CRL that was kept from an earlier connection is damaged; "
                 "the next from the server will replace it",
                 layer + 1);
}

static void ask_to_keep(struct worker *worker, size_t layer, const struct pin *signer,
                        struct bytes der)
{
    struct reader rest = reader_of(der);
    for (bool ended = false; !ended;) {
        uint8_t memory[CHANNEL_BODY_MAX];
        struct writer writer = writer_of(memory, sizeof memory);
        write_number(&writer, layer, 1);
        write_bytes(&writer, signer->bytes, sizeof signer->bytes);
        struct bytes part = read_bytes(&rest, MIN(rest.left, sizeof memory - writer.size));
        write_bytes(&writer, part.data, part.size);
        worker_request(worker, REQUEST_KEEP_CRL, writer_bytes(&writer));
        ended = part.size == 0;
    }
}

void keys_take_crl(void *context, size_t layer, struct bytes der)
{
    struct worker *worker = context;
    struct pin signer;
    enum crl_result result = dtls_context_receive_crl(worker->contexts[layer], der, &signer);
    if (result == CRL_ADDED) {
        ask_to_keep(worker, layer, &signer, der);
        log_line("layer %zu: keeping a newer CRL from the server", layer + 1);
    } else if (result == CRL_NO_MEMORY || worker->verbose) {
        log_line("layer %zu: ignoring a CRL from the server: %s", layer + 1,
                 result == CRL_STALE     ? "a newer one is kept"
                 : result == CRL_FOREIGN ? "no CA of this profile has signed it"
                                         : "out of memory");
    }
}
