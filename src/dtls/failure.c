/* Puts a verdict on the peer's certificate, or the peer's alert, into words. */
#include "failure.h"

#include "library_ops.h"

#include "dtlsvpn/dtls/hello.h"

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
static bool refuses_our_key(const struct engine *engine, int alert)
{
    return alert == ALERT_ACCESS_DENIED || alert == ALERT_UNKNOWN_CA ||
           (alert == ALERT_BAD_RECORD_MAC && !engine->extensions.outermost) ||
           (alert >= ALERT_BAD_CERTIFICATE && alert <= ALERT_CERTIFICATE_UNKNOWN) ||
           (alert == ALERT_HANDSHAKE_FAILURE &&
            !extensions_have_key_exchange(&engine->extensions) && engine->lacks_wanted_certificate);
}

struct handshake_failure failure_of_offer(const struct engine *engine)
{
    return failure_of_suite(engine->context, "the client does not offer");
}

struct minute_text {
    char text[sizeof "10000-12-31 23:59 UTC"];
};

static struct minute_text minute_text(int64_t unix_time)
{
    struct minute_text out = {"an invalid date"};
    time_t instant = (time_t)unix_time;
    struct tm date;
    if (instant == unix_time && gmtime_r(&instant, &date))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M UTC", &date);
    return out;
}

void failure_note_dates(struct engine *engine, bool of_ca, bool early, int64_t date)
{
    snprintf(engine->dates_problem, sizeof engine->dates_problem, "%s %s %s",
             of_ca ? "CA" : "certificate", early ? "is not valid until" : "has expired on",
             minute_text(date).text);
}

/* Nothing here can tell a wrong clock from a wrong certificate, so people are given both dates. */
static struct handshake_failure failure_of_dates(const struct engine *engine, bool server)
{
    struct minute_text now = minute_text(time(NULL));
    if (server)
        return failure_of(FAULT_DATES, "this server's clock says %s, and by that its %s (%s)",
                          now.text, engine->dates_problem, engine->peer_label);
    return failure_of(FAULT_DATES,
                      "this machine's clock says %s, and by that the server's %s; set the clock, "
                      "or if it is right, tell the server's administrator",
                      now.text, engine->dates_problem);
}

struct handshake_failure failure_of_distrust(const struct engine *engine, enum distrust kind,
                                             const char *problem)
{
    bool server = engine->context->options.server;
    if (kind == DISTRUST_WRONG_KEY)
        return failure_of(FAULT_WRONG_KEY, "%s", engine->peer_label);
    if (engine->dates_problem[0] != '\0')
        return failure_of_dates(engine, server);
    if (kind == DISTRUST_CRL_EXPIRED)
        return failure_of(FAULT_UNTRUSTED, "%s by this server's clock, which says %s (%s)", problem,
                          minute_text(time(NULL)).text, engine->peer_label);
    /* A server's administrator wants to know whom it concerns, though that is only a claim. */
    return failure_of(FAULT_UNTRUSTED, server ? "%s (%s)" : "%s", problem, engine->peer_label);
}

static bool has_expired(const struct own_certificate *own)
{
    return own->valid_until <= time(NULL);
}

static bool is_early(const struct own_certificate *own)
{
    return own->valid_from > time(NULL);
}

/* These two tell what an alert says about this end's certificate from a CA, or give NULL. */
static const char *complaint_of_client(const struct own_certificate *own, int alert)
{
    if (alert == ALERT_BAD_CERTIFICATE)
        return "it refuses this server's certificate; its log says whether for its 'server-name', "
               "its 'server-key' or its clock";
    if (alert == ALERT_UNKNOWN_CA)
        return "it does not trust the CA of this server's certificate; its 'ca' needs that CA, or "
               "this server's 'certificate' the chain up to one that it has";
    if (alert == ALERT_CERTIFICATE_REVOKED)
        return "by a CRL that it has, this server's certificate or its CA is revoked";
    if (alert != ALERT_CERTIFICATE_EXPIRED)
        return NULL;
    if (has_expired(own))
        return "this server's certificate has expired, by the clocks at both ends; renew it";
    return is_early(own) ? "this server's certificate is not valid yet, by the clocks at both ends"
                         : "by its clock, this server's certificate or its CA is not valid now; "
                           "here the certificate is, so check the client's clock";
}

static const char *complaint_of_server(const struct own_certificate *own, int alert)
{
    if (alert == ALERT_CERTIFICATE_REVOKED)
        return "the server refuses this client's certificate, which has been revoked; get a new "
               "one from the CA";
    if (alert == ALERT_UNKNOWN_CA)
        return "the server refuses this client's certificate: it does not trust that CA, or has "
               "no CRL from it";
    if (alert != ALERT_CERTIFICATE_EXPIRED)
        return NULL;
    /* RFC 5246 has one alert for all that can expire. */
    if (has_expired(own))
        return "the server refuses this client's certificate, which has expired; get a new one "
               "from the CA";
    return is_early(own) ? "the server refuses this client's certificate, which is not valid yet"
                         : "the server refuses clients because its CRL has expired, or its CA "
                           "has, or its clock is wrong; tell its administrator";
}

static const char *certificate_complaint(const struct own_certificate *own, bool server, int alert)
{
    if (!own->is_from_ca)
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

struct handshake_failure failure_of_alert(const struct engine *engine, int alert)
{
    const struct dtls_context *context = engine->context;
    bool server = context->options.server;
    const char *complaint = certificate_complaint(&engine->own, server, alert);
    if (complaint)
        return failure_of(FAULT_CERTIFICATE_REFUSED, "%s", complaint);
    if (refuses_our_key(engine, alert))
        return failure_of(FAULT_KEY_REFUSED, "%s", context->ops->alert_name(alert));
    if (!server && extensions_have_key_exchange(&engine->extensions)) {
        complaint = complaint_of_exchange(context, alert);
        if (!complaint && alert == ALERT_INSUFFICIENT_SECURITY)
            return failure_of_missing_kem(false);
    }
    return complaint ? failure_of(FAULT_OTHER, "%s", complaint)
                     : failure_of(FAULT_OTHER, "the peer has sent the alert '%s'",
                                  context->ops->alert_name(alert));
}

bool failure_chain_is_too_long(struct bytes record)
{
    struct reader reader = reader_of(record);
    bool handshake = read_u8(&reader) == CONTENT_HANDSHAKE;
    read_u16(&reader); /* the version */
    bool clear = read_u16(&reader) == 0;
    read_bytes(&reader, 6 + 2); /* the record's number and length */
    return handshake && clear && read_u8(&reader) == HANDSHAKE_CERTIFICATE &&
           read_number(&reader, 3) > HANDSHAKE_CERTIFICATES_MAX;
}

struct handshake_failure failure_of_long_chain(void)
{
    return failure_of(FAULT_OTHER, "the peer's certificate and its chain take more than %d KiB",
                      HANDSHAKE_CERTIFICATES_MAX / 1024);
}

struct handshake_failure failure_of_library_alert(const struct engine *engine, int alert,
                                                  bool has_keys)
{
    const struct dtls_context *context = engine->context;
    if (alert == ALERT_HANDSHAKE_FAILURE && !has_keys && !refuses_our_key(engine, alert))
        return failure_of_suite(context, context->options.server ? "the client refuses"
                                                                 : "the server refuses");
    /* An alert in clear may be anyone's, so it says nothing about the key exchange. */
    if (complaint_of_exchange(context, alert) || alert == ALERT_INSUFFICIENT_SECURITY)
        return failure_of(FAULT_OTHER, "the peer has sent the alert '%s'",
                          context->ops->alert_name(alert));
    return failure_of_alert(engine, alert);
}
