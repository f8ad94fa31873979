/* Keeps a layer's settings, key and authorities, and hands them to its library. */
#include "library_ops.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/dtls/validity.h"

#include <openssl/err.h>
#include <stdlib.h>

static bool keep_certificates(struct dtls_context *context, const struct identity *identity,
                              struct error *error)
{
    X509 *certificate = identity->certificate;
    STACK_OF(X509) *chain = identity->chain ? X509_chain_up_ref(identity->chain) : NULL;
    if ((identity->chain && !chain) || !X509_up_ref(certificate)) {
        sk_X509_pop_free(chain, X509_free);
        return fail(error, "out of memory");
    }
    X509_free(context->certificate);
    sk_X509_pop_free(context->chain, X509_free);
    context->certificate = certificate;
    context->chain = chain;
    context->own = (struct own_certificate){X509_self_signed(certificate, false) != 1,
                                            validity_unix_time(X509_get0_notBefore(certificate)),
                                            validity_unix_time(X509_get0_notAfter(certificate))};
    return true;
}

bool dtls_context_set_identity(struct dtls_context *context, const struct identity *identity,
                               struct error *error)
{
    if (pthread_rwlock_wrlock(context->lock) != 0)
        return fail(error, "out of memory");
    bool done = context->ops->set_identity(context, identity, error) &&
                keep_certificates(context, identity, error);
    pthread_rwlock_unlock(context->lock);
    return done;
}

static bool keep_received_crls(struct authority *fresh, const struct authority *old)
{
    for (int i = old ? old->revocations.trusted : 0; old && i < sk_X509_num(old->revocations.cas);
         i++)
        revocations_learn_ca(&fresh->revocations, sk_X509_value(old->revocations.cas, i));
    for (size_t i = 0; old && i < old->revocations.crl_count; i++) {
        const struct crl *crl = &old->revocations.crls[i];
        if (crl->received &&
            revocations_add(&fresh->revocations, crl->parsed, true) == CRL_NO_MEMORY)
            return false;
    }
    return true;
}

bool dtls_context_set_authorities(struct dtls_context *context, const char *pem,
                                  struct error *error)
{
    struct authority *fresh = authority_new(pem, error);
    if (!fresh)
        return false;
    if (!keep_received_crls(fresh, context->authority) ||
        pthread_rwlock_wrlock(context->lock) != 0) {
        authority_free(fresh);
        return fail(error, "out of memory");
    }
    bool done =
        !context->ops->copy_authority || context->ops->copy_authority(context, fresh, error);
    authority_free(done ? context->authority : fresh);
    if (done)
        context->authority = fresh;
    pthread_rwlock_unlock(context->lock);
    ERR_clear_error();
    return done;
}

static bool take_layer(struct dtls_context *context, const struct layer *layer, struct error *error)
{
    const struct dtls_options *options = &context->options;
    context->library = layer_library(layer);
    context->suite = layer->suite;
    context->group = layer->group;
    context->uses_kem = options->post_quantum != POST_QUANTUM_OFF && post_quantum_has_ml_kem();
    context->has_authorities = layer->authorities != NULL;
    if (layer->authorities && !options->server && layer->server_name[0] == '\0')
        return fail_usage(
            error,
            "a layer with a CA file needs 'server-name', the name in the server's certificate");
    return layer_check_key(layer, options->server ? HOLDER_SERVER : HOLDER_CLIENT,
                           layer->identity.key, error) &&
           (!layer->identity.certificate || keep_certificates(context, &layer->identity, error));
}

static bool set_up(struct dtls_context *context, struct error *error)
{
    const struct layer *layer = context->options.layer;
    if (layer && !take_layer(context, layer, error))
        return false;
    if (context->options.post_quantum == POST_QUANTUM_REQUIRED && !context->uses_kem)
        return fail_usage(error, "'post-quantum' is required, but this host's OpenSSL lacks "
                                 "ML-KEM, which came with 3.5");
    if (!library_load(context->library, error))
        return false;
    context->ops = library_ops(context->library);
    return context->ops->context_set_up(context, error) &&
           (!layer || !layer->authorities ||
            dtls_context_set_authorities(context, layer->authorities, error));
}

struct dtls_context *dtls_context_new(const struct dtls_options *options, struct error *error)
{
    /* The lock lies outside the context proper, which is constant to the jobs that take it. */
    struct {
        struct dtls_context context;
        pthread_rwlock_t lock;
    } *memory = calloc(1, sizeof *memory);
    if (!memory || !rwlock_init_for_writer(&memory->lock)) {
        free(memory);
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    struct dtls_context *context = &memory->context;
    context->lock = &memory->lock;
    context->options = *options;
    bool done = set_up(context, error);
    context->options.layer = NULL;
    ERR_clear_error();
    if (done)
        return context;
    dtls_context_free(context);
    return NULL;
}

void dtls_context_free(struct dtls_context *context)
{
    if (!context)
        return;
    if (context->state)
        context->ops->context_free(context);
    X509_free(context->certificate);
    sk_X509_pop_free(context->chain, X509_free);
    authority_free(context->authority);
    pthread_rwlock_destroy(context->lock);
    free(context);
}

enum library dtls_context_library(const struct dtls_context *context)
{
    return context->library;
}

enum proof dtls_context_proof(const struct dtls_context *context)
{
    if (context->suite && context->suite->authentication == AUTHENTICATION_PSK)
        return PROOF_PSK;
    return context->has_authorities ? PROOF_CERTIFICATE : PROOF_PIN;
}

X509 *dtls_context_certificate(const struct dtls_context *context)
{
    return context->certificate;
}

const STACK_OF(X509) * dtls_context_chain(const struct dtls_context *context)
{
    return context->chain;
}

const struct revocations *dtls_context_revocations(const struct dtls_context *context)
{
    return context->authority ? &context->authority->revocations : NULL;
}

const char *dtls_context_distrust_reason(const struct dtls_context *context,
                                         const struct session *session)
{
    return session->chain ? authority_distrust_reason(context->authority, session->chain) : NULL;
}
