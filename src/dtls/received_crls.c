/* A client's CRLs from its server: takes them in, and gives them out to be stored. They are stored
 * under a CA of the profile, as a run of DER: its own CRL, then each CA below it with that one's.
 */
#include "library_ops.h"
#include "trust.h"

#include "dtlsvpn/base/cursor.h"

#include <openssl/err.h>
#include <stdlib.h>

void trust_learn_cas(const struct dtls_context *context, const STACK_OF(X509) * chain)
{
    if (context->options.server || !chain || sk_X509_num(chain) <= 2 ||
        pthread_rwlock_wrlock(context->lock) != 0)
        return;
    for (int i = sk_X509_num(chain) - 2; i > 0; i--)
        revocations_learn_ca(&context->authority->revocations, sk_X509_value(chain, i));
    pthread_rwlock_unlock(context->lock);
    ERR_clear_error();
}

/* Takes the next CA or CRL off `rest`. A CA gives CRL_STALE, as no CRL has been added. */
static enum crl_result take_next(struct revocations *revocations, struct bytes *rest)
{
    const uint8_t *at = rest->data;
    X509_CRL *crl = d2i_X509_CRL(NULL, &at, (long)rest->size);
    if (!crl)
        at = rest->data;
    X509 *ca = crl ? NULL : d2i_X509(NULL, &at, (long)rest->size);
    enum crl_result result = crl ? revocations_add(revocations, crl, true)
                             : ca && revocations_learn_ca(revocations, ca) ? CRL_STALE
                                                                           : CRL_FOREIGN;
    X509_CRL_free(crl);
    X509_free(ca);
    *rest = (struct bytes){at, rest->size - (size_t)(at - rest->data)};
    return result;
}

enum crl_result dtls_context_receive_crl(struct dtls_context *context, struct bytes der,
                                         struct pin *anchor)
{
    struct revocations *revocations = &context->authority->revocations;
    if (pthread_rwlock_wrlock(context->lock) != 0)
        return CRL_NO_MEMORY;
    enum crl_result result;
    bool added = false;
    do {
        result = take_next(revocations, &der);
        added |= result == CRL_ADDED;
    } while (der.size > 0 && (result == CRL_ADDED || result == CRL_STALE));
    struct error unused;
    if (added && context->ops->copy_authority &&
        !context->ops->copy_authority(context, context->authority, &unused))
        result = CRL_NO_MEMORY;
    pthread_rwlock_unlock(context->lock);
    ERR_clear_error();
    if (!added || result == CRL_NO_MEMORY)
        return result;
    int index =
        revocations_anchor(revocations, revocations->crls[revocations->crl_count - 1].signer);
    return pin_of_certificate(sk_X509_value(revocations->cas, index), anchor) ? CRL_ADDED
                                                                              : CRL_NO_MEMORY;
}

static void write_if_room(struct writer *writer, const uint8_t *der, size_t size)
{
    if (size <= CRL_SIZE_MAX - writer->size)
        write_bytes(writer, der, size);
}

static void write_ca(struct writer *writer, const struct revocations *revocations, int index)
{
    uint8_t *der = NULL;
    int size =
        index < revocations->trusted ? 0 : i2d_X509(sk_X509_value(revocations->cas, index), &der);
    if (size > 0)
        write_if_room(writer, der, (size_t)size);
    OPENSSL_free(der);
    for (size_t i = 0; i < revocations->crl_count; i++) {
        const struct crl *crl = &revocations->crls[i];
        if (crl->received && crl->signer == index)
            write_if_room(writer, crl->der.data, crl->der.size);
    }
}

struct span dtls_context_crls_to_store(const struct dtls_context *context, const struct pin *anchor)
{
    const struct revocations *revocations = &context->authority->revocations;
    uint8_t *memory = malloc(CRL_SIZE_MAX);
    if (!memory)
        return (struct span){0};
    struct writer writer = writer_of(memory, CRL_SIZE_MAX);
    for (int i = 0; i < sk_X509_num(revocations->cas); i++) {
        const X509 *top = sk_X509_value(revocations->cas, revocations_anchor(revocations, i));
        struct pin pin;
        if (pin_of_certificate(top, &pin) && pin_equal(&pin, anchor))
            write_ca(&writer, revocations, i);
    }
    return (struct span){memory, writer.size};
}
