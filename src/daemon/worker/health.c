/* Keeps the daemon's own figures, and lists the certificates and CRLs that are in use. */
#include "health.h"

#include "dtlsvpn/dtls/subject.h"
#include "dtlsvpn/dtls/validity.h"
#include "dtlsvpn/host/io/clock.h"

void health_start(struct health *health, enum role role, const struct layer_contexts *contexts)
{
    *health = (struct health){role, contexts, .started_at = (int64_t)clock_calendar()};
}

void health_take_event(struct health *health, const struct event *event)
{
    health->failed_handshakes += event->kind == EVENT_HANDSHAKE_FAILED;
}

void health_take_reload(struct health *health, const struct ipc_reloaded *reload)
{
    health->reload_failed = reload->failed;
    if (!reload->failed)
        health->restart_needed = reload->restart_needed;
}

static json_t *name_json(const X509_NAME *name)
{
    char *text = subject_text(name);
    json_t *string = json_string(text) ?: json_string("");
    free(text);
    return string;
}

static bool agree_in(const json_t *a, const json_t *b, const char *field)
{
    return json_equal(json_object_get(a, field), json_object_get(b, field));
}

/* A file may still hold a CA or a CRL that has been renewed. Only the last to expire is listed. */
static void add_entry(json_t *list, size_t layer, const char *kind, const X509_NAME *name,
                      const ASN1_TIME *start, const ASN1_TIME *end)
{
    json_int_t expires = validity_unix_time(end);
    json_t *entry = json_pack("{sI ss so sI sI}", "layer", (json_int_t)layer + 1, "kind", kind,
                              "subject", name_json(name), "valid_from",
                              (json_int_t)validity_unix_time(start), "expires", expires);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *other = json_array_get(list, i);
        if (agree_in(entry, other, "layer") && agree_in(entry, other, "kind") &&
            agree_in(entry, other, "subject")) {
            if (expires > json_integer_value(json_object_get(other, "expires")))
                json_array_set(list, i, entry);
            json_decref(entry);
            return;
        }
    }
    json_array_append_new(list, entry);
}

static void add_certificate(json_t *list, size_t layer, const char *kind, const X509 *certificate)
{
    add_entry(list, layer, kind, X509_get_subject_name(certificate),
              X509_get0_notBefore(certificate), X509_get0_notAfter(certificate));
}

/* Only dates that count: not those of a self-signed certificate, whose key is pinned, nor of a
 * revoked CA. A client goes on using a CRL that has expired. */
static void add_layer(const struct health *health, size_t layer, json_t *list)
{
    const struct dtls_context *context = health->contexts->items[layer];
    X509 *own = dtls_context_certificate(context);
    if (own && X509_self_signed(own, false) != 1)
        add_certificate(list, layer, "own", own);
    const STACK_OF(X509) *chain = dtls_context_chain(context);
    for (int i = 0; i < sk_X509_num(chain); i++)
        add_certificate(list, layer, "ca", sk_X509_value(chain, i));

    const struct revocations *trusted = dtls_context_revocations(context);
    if (!trusted)
        return;
    for (int i = 0; i < sk_X509_num(trusted->cas); i++)
        if (!trusted->revoked_cas[i])
            add_certificate(list, layer, "ca", sk_X509_value(trusted->cas, i));
    for (size_t i = 0; health->role == ROLE_SERVER && i < trusted->crl_count; i++) {
        const X509_CRL *crl = trusted->crls[i].parsed;
        int signer = trusted->crls[i].signer;
        if (X509_CRL_get0_nextUpdate(crl) &&
            (signer == SIGNER_IN_CHAIN || !trusted->revoked_cas[signer]))
            add_entry(list, layer, "crl", X509_CRL_get_issuer(crl), X509_CRL_get0_lastUpdate(crl),
                      X509_CRL_get0_nextUpdate(crl));
    }
}

void health_add_to_status(const struct health *health, json_t *status)
{
    json_t *certificates = json_array();
    for (size_t i = 0; i < LAYERS_MAX && health->contexts->items[i]; i++)
        add_layer(health, i, certificates);
    json_object_update_new(
        status, json_pack("{ss sI sb sb so}", "version", PACKAGE_VERSION, "started_at",
                          (json_int_t)health->started_at, "reload_failed", health->reload_failed,
                          "restart_needed", health->restart_needed, "certificates", certificates));
    /* A client does not report the same failure twice. */
    if (health->role == ROLE_SERVER)
        json_object_set_new(status, "failed_handshakes",
                            json_integer((json_int_t)health->failed_handshakes));
}
