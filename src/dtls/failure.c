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
           (alert == SSL_AD_HANDSHAKE_FAILURE &&
            !extensions_have_key_exchange(&engine->extensions) &&
            lacks_wanted_certificate(engine->ssl));
}

static bool has_nothing_in_common(int reason)
{
    return reason == SSL_R_NO_SHARED_CIPHER || reason == SSL_R_NO_SHARED_SIGNATURE_ALGORITHMS ||
           reason == SSL_R_UNSUPPORTED_ELLIPTIC_CURVE;
}

struct minute_text {
    char text[sizeof "10000-12-31 23:59 UTC"];
};

/* NULL stands for now. */
static struct minute_text minute_text(const ASN1_TIME *instant)
{
    struct minute_text out = {"an invalid date"};
    struct tm date;
    if (ASN1_TIME_to_tm(instant, &date))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M UTC", &date);
    return out;
}

void failure_note_dates(struct engine *engine, X509_STORE_CTX *check)
{
    int verdict = X509_STORE_CTX_get_error(check);
    const X509 *faulty = X509_STORE_CTX_get_current_cert(check);
    bool early = verdict == X509_V_ERR_CERT_NOT_YET_VALID;
    if (!faulty || (!early && verdict != X509_V_ERR_CERT_HAS_EXPIRED))
        return;
    snprintf(engine->dates_problem, sizeof engine->dates_problem, "%s %s %s",
             X509_STORE_CTX_get_error_depth(check) == 0 ? "certificate" : "CA",
             early ? "is not valid until" : "has expired on",
             minute_text(early ? X509_get0_notBefore(faulty) : X509_get0_notAfter(faulty)).text);
    /* RFC 5246, 7.2.2 has this alert for both, but libssl would say that the certificate is bad. */
    X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_HAS_EXPIRED);
}

/* Nothing here can tell a wrong clock from a wrong certificate, so people are given both dates. */
static struct handshake_failure failure_of_dates(const struct engine *engine, bool server)
{
    struct minute_text now = minute_text(NULL);
    if (server)
        return failure_of(FAULT_DATES, "this server's clock says %s, and by that its %s (%s)",
                          now.text, engine->dates_problem, engine->peer_label);
    return failure_of(FAULT_DATES,
                      "this machine's clock says %s, and by that the server's %s; set the clock, "
                      "or if it is right, tell the server's administrator",
                      now.text, engine->dates_problem);
}

struct handshake_failure failure_of_verdict(const struct engine *engine, long verdict, bool server)
{
    const char *problem = X509_verify_cert_error_string(verdict);
    if (verdict == X509_V_ERR_CERT_REJECTED)
        return failure_of(FAULT_WRONG_KEY, "%s", engine->peer_label);
    if (engine->dates_problem[0] != '\0')
        return failure_of_dates(engine, server);
    if (verdict == X509_V_ERR_CRL_HAS_EXPIRED)
        return failure_of(FAULT_UNTRUSTED, "%s by this server's clock, which says %s (%s)", problem,
                          minute_text(NULL).text, engine->peer_label);
    /* A server's administrator wants to know whom it concerns, though that is only a claim. */
    return failure_of(FAULT_UNTRUSTED, server ? "%s (%s)" : "%s", problem, engine->peer_label);
}

static bool has_expired(const X509 *certificate)
{
    return ASN1_TIME_cmp_time_t(X509_get0_notAfter(certificate), time(NULL)) <= 0;
}

static bool is_early(const X509 *certificate)
{
    return ASN1_TIME_cmp_time_t(X509_get0_notBefore(certificate), time(NULL)) > 0;
}

/* These two tell what an alert says about this end's certificate from a CA, or give NULL. */
static const char *complaint_of_client(const X509 *own, int alert)
{
    if (alert == SSL_AD_BAD_CERTIFICATE)
        return "it refuses this server's certificate; its log says whether for its 'server-name', "
               "its 'server-key' or its clock";
    if (alert == SSL_AD_UNKNOWN_CA)
        return "it does not trust the CA of this server's certificate; its 'ca' needs that CA, or "
               "this server's 'certificate' the chain up to one that it has";
    if (alert == SSL_AD_CERTIFICATE_REVOKED)
        return "by a CRL that it has, this server's certificate or its CA is revoked";
    if (alert != SSL_AD_CERTIFICATE_EXPIRED)
        return NULL;
    if (has_expired(own))
        return "this server's certificate has expired, by the clocks at both ends; renew it";
    return is_early(own) ? "this server's certificate is not valid yet, by the clocks at both ends"
                         : "by its clock, this server's certificate or its CA is not valid now; "
                           "here the certificate is, so check the client's clock";
}

static const char *complaint_of_server(const X509 *own, int alert)
{
    if (alert == SSL_AD_CERTIFICATE_REVOKED)
        return "the server refuses this client's certificate, which has been revoked; get a new "
               "one from the CA";
    if (alert == SSL_AD_UNKNOWN_CA)
        return "the server refuses this client's certificate: it does not trust that CA, or has "
               "no CRL from it";
    if (alert != SSL_AD_CERTIFICATE_EXPIRED)
        return NULL;
    /* RFC 5246 has one alert for all that can expire. */
    if (has_expired(own))
        return "the server refuses this client's certificate, which has expired; get a new one "
               "from the CA";
    return is_early(own) ? "the server refuses this client's certificate, which is not valid yet"
                         : "the server refuses clients because its CRL has expired, or its CA "
                           "has, or its clock is wrong; tell its administrator";
}

static const char *certificate_complaint(X509 *own, bool server, int alert)
{
    if (!own || X509_self_signed(own, false) == 1)
        return NULL;
    return server ? complaint_of_client(own, alert) : complaint_of_server(own, alert);
}

struct handshake_failure failure_of_missing_kem(bool server)
{
    return failure_of(
        FAULT_OTHER,
        "'post-quantum' is required here, but the %s does not use ML-KEM; it needs "
        "this version of dtlsvpn with OpenSSL 3.5 or later, and no 'post-quantum = off'",
        server ? "client" : "server");
}

/* What a server's alert says about the key exchange, or NULL. */
static const char *complaint_of_exchange(const struct dtls_context *context, int alert)
{
    if (alert == ALERT_UNKNOWN_PSK_IDENTITY)
        return "the server has no 'post-quantum-secret' for this client; copy that line of the "
               "profile to the client's file there";
    if (alert == ALERT_DECRYPT_ERROR)
        return "the server has another 'post-quantum-secret' for this client; get a new profile "
               "from `dtlsvpn add --replace` on the server";
    if (alert == ALERT_INSUFFICIENT_SECURITY && !context->uses_kem)
        return "the server requires ML-KEM; this end needs OpenSSL 3.5 or later, and no "
               "'post-quantum = off'";
    return NULL;
}

struct handshake_failure failure_of_alert(const struct engine *engine,
                                          const struct dtls_context *context, int alert)
{
    bool server = context->options.server;
    X509 *own = server ? SSL_get_certificate(engine->ssl) : dtls_context_certificate(context);
    const char *complaint = certificate_complaint(own, server, alert);
    if (complaint)
        return failure_of(FAULT_CERTIFICATE_REFUSED, "%s", complaint);
    if (refuses_our_key(engine, alert))
        return failure_of(FAULT_KEY_REFUSED, "%s", SSL_alert_desc_string_long(alert));
    if (!server && extensions_have_key_exchange(&engine->extensions)) {
        complaint = complaint_of_exchange(context, alert);
        if (!complaint && alert == ALERT_INSUFFICIENT_SECURITY)
            return failure_of_missing_kem(false);
    }
    return complaint ? failure_of(FAULT_OTHER, "%s", complaint)
                     : failure_of(FAULT_OTHER, "the peer has sent the alert '%s'",
                                  SSL_alert_desc_string_long(alert));
}

/* libssl gives up on such a message without a word. */
static bool has_too_long_a_chain(struct bytes record)
{
    struct reader reader = reader_of(record);
    bool handshake = read_u8(&reader) == CONTENT_HANDSHAKE;
    read_u16(&reader); /* the version */
    bool clear = read_u16(&reader) == 0;
    read_bytes(&reader, 6 + 2); /* the record's number and length */
    return handshake && clear && read_u8(&reader) == SSL3_MT_CERTIFICATE &&
           read_number(&reader, 3) > HANDSHAKE_CERTIFICATES_MAX;
}

struct handshake_failure failure_explain(const struct engine *engine,
                                         const struct dtls_context *context, struct bytes record,
                                         bool has_keys)
{
    bool server = context->options.server;
    unsigned long code = ERR_peek_error();
    int reason = ERR_GET_LIB(code) == ERR_LIB_SSL ? ERR_GET_REASON(code) : 0;
    int alert = reason - SSL_AD_REASON_OFFSET;
    long verdict = SSL_get_verify_result(engine->ssl);
    if (verdict != X509_V_OK)
        return failure_of_verdict(engine, verdict, server);
    if (has_too_long_a_chain(record))
        return failure_of(FAULT_OTHER, "the peer's certificate and its chain take more than %d KiB",
                          HANDSHAKE_CERTIFICATES_MAX / 1024);
    if (alert == SSL_AD_HANDSHAKE_FAILURE && !has_keys && !refuses_our_key(engine, alert))
        return failure_of_suite(context, server ? "the client refuses" : "the server refuses");
    /* An alert in clear may be anyone's, so it says nothing about the key exchange. */
    if (alert > 0 && !complaint_of_exchange(context, alert) && alert != ALERT_INSUFFICIENT_SECURITY)
        return failure_of_alert(engine, context, alert);
    if (has_nothing_in_common(reason))
        return failure_of_suite(context, "the client does not offer");
    return failure_of(FAULT_OTHER, "%s",
                      ERR_reason_error_string(code) ?: "the peer has closed the connection");
}
