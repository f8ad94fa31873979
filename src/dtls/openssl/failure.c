/* Reads libssl's error queue, its verdict on the peer's certificate, and the peer's alert. */
#include "library.h"

#include "dtls/failure.h"

#include "dtlsvpn/dtls/validity.h"

#include <openssl/err.h>

void openssl_note_dates(struct engine *engine, X509_STORE_CTX *check)
{
    int verdict = X509_STORE_CTX_get_error(check);
    const X509 *faulty = X509_STORE_CTX_get_current_cert(check);
    bool early = verdict == X509_V_ERR_CERT_NOT_YET_VALID;
    if (!faulty || (!early && verdict != X509_V_ERR_CERT_HAS_EXPIRED))
        return;
    failure_note_dates(
        engine, X509_STORE_CTX_get_error_depth(check) > 0, early,
        validity_unix_time(early ? X509_get0_notBefore(faulty) : X509_get0_notAfter(faulty)));
    /* RFC 5246, 7.2.2 has this alert for both, but libssl would say that the certificate is bad. */
    X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_HAS_EXPIRED);
}

struct handshake_failure openssl_explain_verdict(const struct engine *engine, long verdict)
{
    enum distrust kind = verdict == X509_V_ERR_CERT_REJECTED     ? DISTRUST_WRONG_KEY
                         : verdict == X509_V_ERR_CRL_HAS_EXPIRED ? DISTRUST_CRL_EXPIRED
                                                                 : DISTRUST_OTHER;
    return failure_of_distrust(engine, kind, X509_verify_cert_error_string(verdict));
}

static bool has_nothing_in_common(int reason)
{
    return reason == SSL_R_NO_SHARED_CIPHER || reason == SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS ||
           reason == SSL_R_UNSUPPORTED_ELLIPTIC_CURVE;
}

struct handshake_failure openssl_explain(struct engine *engine, struct bytes record, bool has_keys)
{
    SSL *ssl = openssl_engine(engine)->ssl;
    unsigned long code = ERR_peek_error();
    int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
    long verdict = SSL_get_verify_result(ssl);
    engine->lacks_wanted_certificate =
        !SSL_get_certificate(ssl) && SSL_get0_certificate_types(ssl, NULL) > 0;
    if (verdict != X509_V_OK)
        return openssl_explain_verdict(engine, verdict);
    if (failure_chain_is_too_long(record)) /* libssl gives up on it without a word */
        return failure_of_long_chain();
    if (reason > SSL_AD_REASON_OFFSET)
        return failure_of_library_alert(engine, reason - SSL_AD_REASON_OFFSET, has_keys);
    if (has_nothing_in_common(reason))
        return failure_of_offer(engine);
    return failure_of(FAULT_OTHER, "%s",
                      ERR_reason_error_string(code) ?: "the peer has closed the connection");
}
