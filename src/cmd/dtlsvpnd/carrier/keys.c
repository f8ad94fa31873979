/* The carrier's own keys, and whom it trusts. */
#include "carrier.h"

#include "../layer_order.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/seal/secret.h"

#include <openssl/crypto.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* On the worker's thread, so a slow disk never holds up the data. Not by stdio, which would ask a
 * device whether it is a terminal: the sandbox allows no such question. */
static void write_keylog(void *context, const char *line)
{
    const struct carrier *carrier = context;
    struct iovec parts[] = {{(char *)line, strlen(line)}, {(char[]){'\n'}, 1}};
    if (writev(carrier->keylog_fd, parts, COUNT_OF(parts)) < 0)
        log_line("cannot write to the key log: %m");
}

/* Likewise for a slow TPM. The supervisor answers in any case. */
static bool ask_for_signature(void *context, const struct digest *digest,
                              struct signature *signature)
{
    const struct carrier *carrier = context;
    struct channel_message answer;
    if (!channel_send(carrier->signer_fd, 0, digest, sizeof *digest, -1) ||
        channel_receive(carrier->signer_fd, &answer, true) != CHANNEL_MESSAGE)
        return false;
    signature->size = MIN(answer.size, sizeof signature->bytes);
    memcpy(signature->bytes, answer.body, signature->size);
    return signature->size > 0;
}

bool keys_add_layer(struct carrier *carrier, struct channel_message *message, struct error *error)
{
    struct dtls_options options = {.keylog = carrier->keylog_fd >= 0 ? write_keylog : NULL,
                                   .keylog_context = carrier};
    struct dtls_context **context = &carrier->contexts[layers_of(carrier->contexts).count];
    struct layer_order *order = (struct layer_order *)message->body;
    if (order->sealed)
        secrets_lock_in_memory();
    struct signer signer = {ask_for_signature, carrier};
    size_t size = order->authorities_size;
    char *authorities = size > 0 ? layer_order_map_authorities(message->fd, size, error) : NULL;
    if (size == 0 || authorities)
        *context = layer_order_unpack(order, authorities, options, signer, error);
    if (authorities)
        munmap(authorities, size);
    OPENSSL_cleanse(message->body, message->size);
    return *context != NULL;
}

static bool take_authorities(struct carrier *carrier, const struct channel_message *message,
                             struct error *error)
{
    const struct trust_order *order = (const struct trust_order *)message->body;
    char *pem = layer_order_map_authorities(message->fd, order->authorities_size, error);
    if (!pem)
        return false;
    bool done = dtls_context_set_authorities(carrier->contexts[order->layer], pem, error);
    munmap(pem, order->authorities_size);
    return done;
}

static const char *judge(void *context, size_t layer, const struct session *session)
{
    const struct carrier *carrier = context;
    return dtls_context_objection(carrier->contexts[layer], session);
}

void keys_obey(struct carrier *carrier, const struct channel_message *order, usec_t now)
{
    (void)now;
    struct error error;
    /* To go on would be to trust whom the administrator has seen revoked. */
    if (order->fd >= 0 && !take_authorities(carrier, order, &error))
        carrier_fail(carrier, error.message);
    else if (carrier->server)
        server_expel(carrier->server, judge, carrier);
}
