/* Writes and checks a key proof with libcrypto. */
#include "library.h"

#include "dtls/failure.h"

#include <openssl/core_names.h>

static bool write_certificate(const X509 *certificate, struct writer *writer)
{
    int size = i2d_X509(certificate, NULL);
    if (size <= 0)
        return false;
    write_number(writer, (uint64_t)size, 3);
    uint8_t *room = write_room(writer, (size_t)size);
    return room && i2d_X509(certificate, &room) == size;
}

bool openssl_write_chain(const struct dtls_context *context, struct writer *writer)
{
    SSL_CTX *ssl = openssl_context(context)->ssl;
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(ssl, &chain);
    uint8_t *total = write_room(writer, 3);
    size_t start = writer->size;
    bool done = total && write_certificate(SSL_CTX_get0_certificate(ssl), writer);
    for (int i = 0; done && i < sk_X509_num(chain); i++)
        done = write_certificate(sk_X509_value(chain, i), writer);
    if (done)
        write_number(&(struct writer){total, .capacity = 3}, writer->size - start, 3);
    return done;
}

static const OSSL_PARAM *padding_for(const EVP_PKEY *key)
{
    static const OSSL_PARAM pss[] = {
        OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_PAD_MODE, (char *)"pss", sizeof "pss" - 1),
        OSSL_PARAM_utf8_string(OSSL_SIGNATURE_PARAM_PSS_SALTLEN, (char *)"digest",
                               sizeof "digest" - 1),
        OSSL_PARAM_END};
    return EVP_PKEY_is_a(key, "RSA") ? pss : NULL;
}

bool openssl_sign(const struct dtls_context *context, struct bytes content, struct writer *writer)
{
    EVP_PKEY *key = SSL_CTX_get0_privatekey(openssl_context(context)->ssl);
    uint8_t signature[KEY_PROOF_SIGNATURE_MAX];
    size_t size = sizeof signature;
    EVP_MD_CTX *signer = EVP_MD_CTX_new();
    bool done =
        signer &&
        EVP_DigestSignInit_ex(signer, NULL, "SHA256", NULL, NULL, key, padding_for(key)) > 0 &&
        EVP_DigestSign(signer, signature, &size, content.data, content.size) > 0;
    EVP_MD_CTX_free(signer);
    if (done)
        write_vector(writer, (struct bytes){signature, size}, 2);
    return done;
}

/* NULL unless it is one certificate or more, and nothing else. */
static STACK_OF(X509) * read_chain(struct bytes list)
{
    STACK_OF(X509) *chain = sk_X509_new_null();
    struct reader reader = reader_of(list);
    bool valid = chain != NULL;
    do {
        struct bytes der = read_vector(&reader, 3);
        const uint8_t *at = der.data;
        X509 *each = valid && der.size > 0 ? d2i_X509(NULL, &at, (long)der.size) : NULL;
        valid = each && at == der.data + der.size && sk_X509_push(chain, each) > 0;
        if (!valid)
            X509_free(each);
    } while (valid && !reader_done(&reader));
    if (valid)
        return chain;
    sk_X509_pop_free(chain, X509_free);
    return NULL;
}

static bool has_signed(EVP_PKEY *key, const struct key_proof *proof)
{
    EVP_MD_CTX *verifier = EVP_MD_CTX_new();
    bool valid =
        verifier &&
        EVP_DigestVerifyInit_ex(verifier, NULL, "SHA256", NULL, NULL, key, padding_for(key)) > 0 &&
        EVP_DigestVerify(verifier, proof->signature.data, proof->signature.size,
                         proof->content.data, proof->content.size) == 1;
    EVP_MD_CTX_free(verifier);
    return valid;
}

/* The alerts that libssl sends. */
static enum alert alert_for(int verdict)
{
    switch (verdict) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CRL_HAS_EXPIRED:
        return ALERT_CERTIFICATE_EXPIRED;
    case X509_V_ERR_CERT_REVOKED:
        return ALERT_CERTIFICATE_REVOKED;
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_INVALID_CA:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_UNABLE_TO_GET_CRL:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
        return ALERT_UNKNOWN_CA;
    default:
        return ALERT_BAD_CERTIFICATE;
    }
}

static bool check(struct engine *engine, STACK_OF(X509) * chain, const struct key_proof *proof,
                  struct refusal *refusal)
{
    const struct dtls_context *context = engine->context;
    int verdict = openssl_judge_chain(engine, chain);
    if (verdict != X509_V_OK)
        return refuse(refusal, alert_for(verdict), openssl_explain_verdict(engine, verdict));
    EVP_PKEY *key = X509_get0_pubkey(sk_X509_value(chain, 0));
    struct error error;
    if (!suite_check_key(context->suite, context->has_authorities, key, &error))
        return refuse(refusal, ALERT_BAD_CERTIFICATE,
                      failure_of(FAULT_OTHER, "the client's key is unfit: %s", error.message));
    return has_signed(key, proof) ||
           refuse(refusal, ALERT_BAD_CERTIFICATE,
                  failure_of(FAULT_OTHER, "the client has sent a bad signature"));
}

bool openssl_check_proof(struct engine *engine, const struct key_proof *proof,
                         struct refusal *refusal)
{
    STACK_OF(X509) *chain = read_chain(proof->chain);
    bool valid = chain ? check(engine, chain, proof, refusal)
                       : refuse(refusal, ALERT_BAD_CERTIFICATE,
                                failure_of(FAULT_OTHER, "the client's certificate is malformed"));
    sk_X509_pop_free(chain, X509_free);
    return valid;
}
