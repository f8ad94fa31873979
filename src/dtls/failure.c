/* Reads libssl's error queue, its verdict on the peer's certificate, and the peer's alert. */
#include "failure.h"

#include <openssl/err.h>
#include <stdarg.h>
#include <time.h>

struct handshake_failure failure_of(enum handshake_fault fault, const char *format, ...)
{
    struct handshake_failure failure = {.fault = fault};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure.reason, sizeof failure.reason, format, arguments);
    va_end(arguments);
    return failure;
}

static struct handshake_failure failure_of_suite(const struct dtls_context *context,
                                                 const char *what)
{
    return failure_of(FAULT_OTHER, "%s %s; both ends need the same suite and group", what,
                      context->suite ? context->suite->name : "any of the default suites");
}

/* RFC 5246, 7.4.6 has no alert of its own for a certificate that is missing. */
static bool lacks_wanted_certificate(SSL *ssl)
{
    return !SSL_get_certificate(ssl) && SSL_get0_certificate_types(ssl, NULL) > 0;
}

static bool refuses_our_key(const struct engine *engine, int alert)
{
    return alert == SSL_AD_ACCESS_DENIED || alert == SSL_AD_UNKNOWN_CA ||
           (alert == SSL_AD_BAD_RECORD_MAC && !engine->extensions.outermost) ||
           (alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) ||
           (alert == SSL_AD_HANDSHAKE_FAILURE && lacks_wanted_certificate(engine->ssl));
}

static bool has_nothing_in_common(int reason)
{
    return reason == SSL_R_NO_SHARED_CIPHER || reason == SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS ||
           reason == SSL_R_UNSUPPORTED_ELLIPTIC_CURVE;
}

/* What an alert says about this end's certificate from a CA, or NULL. */
static const char *certificate_complaint(X509 *own, bool server, int alert)
{
    if (!own || X509_self_signed(own, false) == 1)
        return NULL;
    if (server)
        return alert == SSL_AD_CERTIFICATE_EXPIRED
                   ? "by its clock, this server's certificate or its CA has expired"
                   : NULL;
    if (alert == SSL_AD_CERTIFICATE_REVOKED)
        return "the server refuses this client's certificate, which has been revoked; get a new "
               "one from the CA";
    if (alert == SSL_AD_UNKNOWN_CA)
        return "the server refuses this client's certificate: it does not trust that CA, or has "
               "no CRL from it";
    if (alert != SSL_AD_CERTIFICATE_EXPIRED)
        return NULL;
    /* RFC 5246 has one alert for all that can expire. */
    return ASN1_TIME_cmp_time_t(X509_get0_notAfter(own), time(NULL)) <= 0
               ? "the server refuses this client's certificate, which has expired; get a new one "
                 "from the CA"
               : "the server refuses clients because its CRL has expired, or its CA has; tell "
                 "its administrator";
}

struct handshake_failure failure_explain(const struct engine *engine,
                                         const struct dtls_context *context, bool has_keys)
{
    bool server = context->options.server;
    unsigned long code = ERR_peek_error();
    int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
    int alert = reason - SSL_AD_REASON_OFFSET;
    long verdict = SSL_get_verify_result(engine->ssl);
    const char *complaint = certificate_complaint(SSL_get_certificate(engine->ssl), server, alert);
    if (verdict == X509_V_ERR_CERT_REJECTED)
        return failure_of(FAULT_WRONG_KEY, "%s", engine->peer_label);
    /* A server's administrator wants to know whom it concerns, though that is only a claim. */
    if (verdict != X509_V_OK)
        return failure_of(FAULT_UNTRUSTED, server ? "%s (%s)" : "%s",
                          X509_verify_cert_error_string(verdict), engine->peer_label);
    if (complaint)
        return failure_of(FAULT_CERTIFICATE_REFUSED, "%s", complaint);
    if (refuses_our_key(engine, alert))
        return failure_of(FAULT_KEY_REFUSED, "%s", SSL_alert_desc_string_long(alert));
    if (alert == SSL_AD_HANDSHAKE_FAILURE && !has_keys)
        return failure_of_suite(context, server ? "the client refuses" : "the server refuses");
    if (has_nothing_in_common(reason))
        return failure_of_suite(context, "the client does not offer");
    return failure_of(FAULT_OTHER, "%s",
                      ERR_reason_error_string(code) ?: "the peer has closed the connection");
}
