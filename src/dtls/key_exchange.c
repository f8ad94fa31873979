/* Writes and checks the offer and the answer. */
#include "key_exchange.h"

#include "failure.h"
#include "library_ops.h"

#include <stdlib.h>

enum { OFFER_HAS_SECRET = 1, OFFER_OFF = 2, OFFER_REQUIRED = 4 };

static const struct pin no_secret = {0};

static bool refuse_for(struct refusal *refusal, enum alert alert, const char *reason)
{
    return refuse(refusal, alert, failure_of(FAULT_OTHER, "%s", reason));
}

static bool library_failed(struct refusal *refusal)
{
    return refuse_for(refusal, ALERT_INTERNAL_ERROR, "the key exchange has run out of memory");
}

static struct bytes since(struct bytes message, size_t start, const struct reader *reader)
{
    return (struct bytes){message.data + start, message.size - reader->left - start};
}

static bool write_finished(const struct key_exchange *exchange, enum sender sender,
                           const struct pin *stored, struct writer *writer)
{
    uint8_t *room = write_room(writer, KEY_SCHEDULE_HASH_SIZE);
    return room && key_schedule_finished(&exchange->schedule, sender, stored, room);
}

static bool is_finished(const struct key_exchange *exchange, enum sender sender,
                        const struct pin *stored, struct bytes finished)
{
    uint8_t expected[KEY_SCHEDULE_HASH_SIZE];
    return key_schedule_finished(&exchange->schedule, sender, stored, expected) &&
           library_primitives(exchange->schedule.handshake.suite->library)
               ->equal(expected, finished.data, sizeof expected);
}

/* With `off`, a stored secret still vouches for the two messages, so nobody else can say `off`. */
static bool derive_traffic(struct key_exchange *exchange, const struct pin *stored)
{
    return key_schedule_traffic(&exchange->schedule,
                                exchange->protection == POST_QUANTUM_NONE ? &no_secret : stored,
                                &exchange->traffic);
}

/* The offer */

static bool write_claims(struct key_exchange *exchange, const struct dtls_context *context,
                         const struct features *features, const struct pin *stored,
                         struct writer *writer)
{
    enum post_quantum_policy policy = context->options.post_quantum;
    exchange->flags = (pin_is_set(stored) ? OFFER_HAS_SECRET : 0) |
                      (policy == POST_QUANTUM_OFF ? OFFER_OFF : 0) |
                      (policy == POST_QUANTUM_REQUIRED ? OFFER_REQUIRED : 0);
    write_number(writer, exchange->flags, 1);
    features_write_client(features, writer);
    write_number(writer, features->former_node, 1);
    uint8_t public_key[KEM_PUBLIC_KEY_SIZE] = {0};
    if (context->uses_kem && !(exchange->kem_key = kem_generate(public_key)))
        return false;
    write_vector(writer, (struct bytes){public_key, context->uses_kem ? sizeof public_key : 0}, 2);
    return context->ops->write_chain(context, writer) &&
           key_schedule_add(&exchange->schedule, writer_bytes(writer));
}

bool key_exchange_offer(struct key_exchange *exchange, const struct dtls_context *context,
                        const struct features *features, const struct pin *stored,
                        struct flight *flight, struct refusal *refusal)
{
    uint8_t memory[EXCHANGE_MESSAGE_MAX] = {0};
    struct writer writer = writer_of(memory, sizeof memory);
    if (!write_claims(exchange, context, features, stored, &writer))
        return library_failed(refusal);
    size_t claims_size = writer.size;
    struct signed_content content = key_schedule_signed_content(&exchange->schedule);
    if (!context->ops->sign(context, (struct bytes){content.bytes, sizeof content.bytes}, &writer))
        return refuse_for(refusal, ALERT_INTERNAL_ERROR,
                          "this end's key has not signed; for one in a TPM, the log says why");
    struct bytes signature = {memory + claims_size, writer.size - claims_size};
    if (!key_schedule_add(&exchange->schedule, signature) ||
        !write_finished(exchange, SENT_BY_CLIENT, stored, &writer) || writer.failed)
        return library_failed(refusal);
    /* So the flight's size says little about the certificate. */
    struct bytes padded = {memory, roundup(writer.size, (size_t)EXCHANGE_PART_SIZE)};
    return exchange_parts_send(flight, padded) || library_failed(refusal);
}

bool key_exchange_take_offer(struct key_exchange *exchange, const struct dtls_context *context,
                             struct engine *engine, struct features *features,
                             struct refusal *refusal)
{
    struct bytes message = span_bytes(exchange->received.message);
    struct reader reader = reader_of(message);
    exchange->flags = read_u8(&reader);
    features_read_client(features, &reader);
    features->former_node = read_u8(&reader);
    struct bytes public_key = read_vector(&reader, 2);
    struct key_proof proof = {.chain = read_vector(&reader, 3)};
    struct bytes claims = since(message, 0, &reader);
    proof.signature = read_vector(&reader, 2);
    struct bytes signature = since(message, claims.size, &reader);
    exchange->client_finished = read_bytes(&reader, KEY_SCHEDULE_HASH_SIZE);
    if (reader.failed || proof.chain.size > HANDSHAKE_CERTIFICATES_MAX)
        return refuse_for(refusal, ALERT_DECODE_ERROR, "the client's offer is malformed");

    if (!key_schedule_add(&exchange->schedule, claims))
        return library_failed(refusal);
    struct signed_content content = key_schedule_signed_content(&exchange->schedule);
    proof.content = (struct bytes){content.bytes, sizeof content.bytes};
    if (!context->ops->check_proof(engine, &proof, refusal))
        return false;
    if (!key_schedule_add(&exchange->schedule, signature))
        return library_failed(refusal);

    if (context->uses_kem)
        exchange->kem_public_key = public_key;
    return exchange->kem_public_key.size == 0 ||
           kem_encapsulate(public_key, exchange->ciphertext, exchange->kem_secret) ||
           refuse_for(refusal, ALERT_DECODE_ERROR, "the client's ML-KEM key is malformed");
}

/* The answer */

static bool check_offer(const struct key_exchange *exchange, const struct dtls_context *context,
                        const struct pin *stored, struct refusal *refusal)
{
    if ((exchange->flags & OFFER_HAS_SECRET) && !pin_is_set(stored))
        return refuse_for(refusal, ALERT_UNKNOWN_PSK_IDENTITY,
                          "its profile has a 'post-quantum-secret', and its file here has none");
    if (!is_finished(exchange, SENT_BY_CLIENT, stored, exchange->client_finished))
        return refuse_for(refusal, ALERT_DECRYPT_ERROR,
                          "its 'post-quantum-secret' is not the one in its file here");
    if (exchange->kem_public_key.size > 0)
        return true;
    if (context->options.post_quantum == POST_QUANTUM_REQUIRED)
        return refuse(refusal, ALERT_INSUFFICIENT_SECURITY, failure_of_missing_kem(true));
    return !(exchange->flags & OFFER_REQUIRED) ||
           refuse_for(refusal, ALERT_INSUFFICIENT_SECURITY,
                      "it requires ML-KEM, and this server has 'post-quantum = off' or an OpenSSL "
                      "before 3.5");
}

bool key_exchange_answer(struct key_exchange *exchange, const struct dtls_context *context,
                         const struct pin *stored, struct flight *flight, struct refusal *refusal)
{
    stored = exchange->flags & OFFER_HAS_SECRET ? stored : &no_secret;
    if (!check_offer(exchange, context, stored, refusal))
        return false;
    bool has_kem = exchange->kem_public_key.size > 0;
    bool off = (exchange->flags & OFFER_OFF) || context->options.post_quantum == POST_QUANTUM_OFF;
    exchange->protection = has_kem                      ? POST_QUANTUM_ML_KEM
                           : pin_is_set(stored) && !off ? POST_QUANTUM_PSK
                                                        : POST_QUANTUM_NONE;
    if (has_kem)
        memcpy(key_schedule_kem_secret(&exchange->schedule), exchange->kem_secret, KEM_SECRET_SIZE);

    uint8_t memory[1 + 2 + 2 + KEM_CIPHERTEXT_SIZE + KEY_SCHEDULE_HASH_SIZE];
    struct writer writer = writer_of(memory, sizeof memory);
    write_number(&writer, exchange->protection, 1);
    write_number(&writer, exchange->prefix.node, 1);
    write_number(&writer, exchange->prefix.thread, 1);
    write_vector(&writer, (struct bytes){exchange->ciphertext, has_kem ? KEM_CIPHERTEXT_SIZE : 0},
                 2);
    return (key_schedule_add(&exchange->schedule, writer_bytes(&writer)) &&
            write_finished(exchange, SENT_BY_SERVER, stored, &writer) &&
            derive_traffic(exchange, stored) &&
            exchange_parts_send(flight, writer_bytes(&writer))) ||
           library_failed(refusal);
}

static bool is_offered(const struct key_exchange *exchange, uint8_t protection,
                       struct bytes ciphertext)
{
    if (protection == POST_QUANTUM_ML_KEM)
        return exchange->kem_key && ciphertext.size == KEM_CIPHERTEXT_SIZE;
    return ciphertext.size == 0 &&
           (protection == POST_QUANTUM_NONE ||
            (protection == POST_QUANTUM_PSK && (exchange->flags & OFFER_HAS_SECRET)));
}

bool key_exchange_take_answer(struct key_exchange *exchange, const struct dtls_context *context,
                              const struct pin *stored, struct refusal *refusal)
{
    struct bytes message = span_bytes(exchange->received.message);
    struct reader reader = reader_of(message);
    uint8_t protection = read_u8(&reader);
    exchange->prefix.node = read_u8(&reader);
    exchange->prefix.thread = read_u8(&reader);
    struct bytes ciphertext = read_vector(&reader, 2);
    struct bytes choice = since(message, 0, &reader);
    struct bytes finished = read_bytes(&reader, KEY_SCHEDULE_HASH_SIZE);
    if (reader.failed || !is_offered(exchange, protection, ciphertext))
        return refuse_for(refusal, ALERT_DECODE_ERROR, "the server's answer is malformed");
    exchange->protection = (enum post_quantum)protection;
    if (protection != POST_QUANTUM_ML_KEM && context->options.post_quantum == POST_QUANTUM_REQUIRED)
        return refuse(refusal, ALERT_INSUFFICIENT_SECURITY, failure_of_missing_kem(false));

    if (!key_schedule_add(&exchange->schedule, choice))
        return library_failed(refusal);
    if ((ciphertext.size > 0 && !kem_decapsulate(exchange->kem_key, ciphertext,
                                                 key_schedule_kem_secret(&exchange->schedule))) ||
        !is_finished(exchange, SENT_BY_SERVER, stored, finished))
        return refuse_for(refusal, ALERT_DECRYPT_ERROR,
                          "the server has not proved that it has the same keys");
    return derive_traffic(exchange, stored) || library_failed(refusal);
}

void key_exchange_clear(struct key_exchange *exchange)
{
    EVP_PKEY_free(exchange->kem_key);
    free(exchange->received.message.data);
    explicit_bzero(exchange, sizeof *exchange);
}
