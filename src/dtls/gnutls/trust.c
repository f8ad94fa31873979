/* Knows a peer by its key's pin, or by the name that a CA vouches for. */
#include "state.h"

#include "dtls/failure.h"
#include "dtls/trust.h"

#include "dtlsvpn/dtls/subject.h"

#include <stdlib.h>

enum { RSA_BITS_MIN = 2048, CURVE_BITS_MIN = 256, PUBLIC_KEY_MAX = 4096 };

static const char *peer_role(const struct engine *engine)
{
    return engine->context->options.server ? "client" : "server";
}

static bool pin_of_text(const char *prefix, struct bytes text, struct pin *pin)
{
    const struct bytes parts[] = {{(const uint8_t *)prefix, strlen(prefix)}, text};
    return gnu_primitives.sha256(parts, COUNT_OF(parts), pin->bytes);
}

static bool take_key(struct engine *engine, gnutls_x509_crt_t certificate, gnutls_pubkey_t key)
{
    uint8_t der[PUBLIC_KEY_MAX];
    size_t size = sizeof der;
    if (gnu.pubkey_import_x509(key, certificate, 0) < 0 ||
        gnu.pubkey_export(key, GNUTLS_X509_FMT_DER, der, &size) < 0 ||
        !pin_of_text("", (struct bytes){der, size}, &engine->peer))
        return false;
    trust_label_by_key(engine);
    return true;
}

/* As layer_check_key() for an end's own. */
static bool is_fit(const struct dtls_context *context, gnutls_pubkey_t key)
{
    unsigned bits = 0;
    int algorithm = gnu.pubkey_get_pk_algorithm(key, &bits);
    bool rsa = context->suite->authentication == AUTHENTICATION_RSA;
    bool either = context->has_authorities && context->options.server;
    return (algorithm == GNUTLS_PK_RSA && (rsa || either) && bits >= RSA_BITS_MIN) ||
           (algorithm == GNUTLS_PK_ECDSA && (!rsa || either) && bits >= CURVE_BITS_MIN);
}

/* As identity_common_name(). */
static bool common_name(gnutls_x509_crt_t certificate, char name[PEER_NAME_MAX + 1])
{
    size_t size = PEER_NAME_MAX + 1, none = 0;
    const char *type = GNUTLS_OID_X520_COMMON_NAME;
    return gnu.x509_crt_get_dn_by_oid(certificate, type, 1, 0, NULL, &none) ==
               GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE &&
           gnu.x509_crt_get_dn_by_oid(certificate, type, 0, 0, name, &size) == 0 && size > 0 &&
           strlen(name) == size && name[0] != '#'; /* GnuTLS's mark of what is no text */
}

/* GnuTLS escapes a value as in RFC 4514, with a backslash before a special character. */
static void unescape(char *name)
{
    const char *from = name;
    do
        from += from[0] == '\\' && from[1] != '\0';
    while ((*name++ = *from++) != '\0');
}

/* So that a refusal can say whom it concerns. `name` may be NULL. */
static void label_by_claim(struct engine *engine, gnutls_x509_crt_t certificate, const char *name)
{
    gnutls_datum_t text;
    if (gnu.x509_crt_get_dn3(certificate, &text, 0) < 0)
        return;
    char *subject = (char *)text.data;
    for (char *at = subject; *at != '\0'; at++)
        if ((uint8_t)*at < ' ' || (uint8_t)*at > '~' || *at == '"')
            *at = '?';
    bool only_name = name && strncmp(subject, "CN=", 3) == 0 && strcmp(subject + 3, name) == 0;
    trust_label_by_subject(engine, only_name ? name : NULL, subject);
    free(text.data);
}

/* The status, and the checks against later CRLs, read the verified chain with OpenSSL. */
static bool keep_chain(struct engine *engine, const struct gnu_chain *chain)
{
    bool done = (engine->chain = sk_X509_new_null()) != NULL;
    for (size_t i = 0; done && i < chain->count; i++) {
        gnutls_datum_t der = {0};
        done = gnu.x509_crt_export2(chain->items[i], GNUTLS_X509_FMT_DER, &der) == 0;
        const uint8_t *at = der.data;
        X509 *each = done ? d2i_X509(NULL, &at, (long)der.size) : NULL;
        done = each && sk_X509_push(engine->chain, each) > 0;
        if (!done)
            X509_free(each);
        free(der.data);
    }
    return done;
}

/* Client files spell a subject as OpenSSL does, so that prints the verified one. */
static bool take_names(struct engine *engine, const char *name)
{
    const X509_NAME *subject = X509_get_subject_name(sk_X509_value(engine->chain, 0));
    char *text = subject_text(subject), *pinned = subject_pinned_text(subject);
    bool done =
        text && pinned &&
        pin_of_text("", (struct bytes){(uint8_t *)pinned, strlen(pinned)}, &engine->peer_subject);
    engine->peer = engine->peer_subject;
    if (done)
        trust_label_by_subject(engine, X509_NAME_entry_count(subject) == 1 ? name : NULL, text);
    free(text);
    free(pinned);
    return done && (!name || pin_of_text(PIN_NAME_PREFIX,
                                         (struct bytes){(const uint8_t *)name, strlen(name)},
                                         &engine->peer));
}

static bool check_with_authorities(struct engine *engine, const struct gnu_chain *sent,
                                   struct refusal *refusal)
{
    const struct dtls_context *context = engine->context;
    bool server = context->options.server;
    char name[PEER_NAME_MAX + 1];
    bool named = server && common_name(sent->items[0], name);
    if (named)
        unescape(name);
    if (server)
        label_by_claim(engine, sent->items[0], named ? name : NULL);
    refuse(refusal, ALERT_INTERNAL_ERROR, failure_of(FAULT_OTHER, "out of memory"));
    if (pthread_rwlock_rdlock(context->lock) != 0)
        return false;
    struct gnu_chain chain;
    bool valid = gnu_verify_chain(engine, sent, &chain, refusal);
    if (valid &&
        !(keep_chain(engine, &chain) && (!server || take_names(engine, named ? name : NULL))))
        valid = refuse(
            refusal, ALERT_BAD_CERTIFICATE,
            failure_of(FAULT_OTHER, "the %s's certificate cannot be read", peer_role(engine)));
    pthread_rwlock_unlock(context->lock);
    return valid;
}

static bool judge(struct engine *engine, const struct gnu_chain *sent, gnutls_pubkey_t key,
                  struct refusal *refusal)
{
    const struct dtls_context *context = engine->context;
    if (context->has_authorities && !check_with_authorities(engine, sent, refusal))
        return false;
    if ((context->options.server || !context->has_authorities) && !trust_is_expected(engine))
        return refuse(refusal, ALERT_BAD_CERTIFICATE,
                      failure_of_distrust(engine, DISTRUST_WRONG_KEY, NULL));
    return is_fit(context, key) ||
           refuse(refusal, ALERT_BAD_CERTIFICATE,
                  failure_of(FAULT_OTHER, "the %s's key is unfit: too weak, or not for %s",
                             peer_role(engine), context->suite->name));
}

static bool read_certificates(struct gnu_chain *sent, const gnutls_datum_t *certificates,
                              size_t count)
{
    if (count == 0 || count > GNU_CHAIN_MAX)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (gnu.x509_crt_init(&sent->items[i]) < 0)
            return false;
        sent->count++;
        if (gnu.x509_crt_import(sent->items[i], &certificates[i], GNUTLS_X509_FMT_DER) < 0)
            return false;
    }
    return true;
}

gnutls_pubkey_t gnu_judge(struct engine *engine, const gnutls_datum_t *certificates, size_t count,
                          struct refusal *refusal)
{
    struct gnu_chain sent = {0};
    gnutls_pubkey_t key = NULL;
    bool valid = read_certificates(&sent, certificates, count) && gnu.pubkey_init(&key) == 0 &&
                         take_key(engine, sent.items[0], key)
                     ? judge(engine, &sent, key, refusal)
                     : refuse(refusal, ALERT_BAD_CERTIFICATE,
                              failure_of(FAULT_OTHER, "the %s's certificate is malformed",
                                         peer_role(engine)));
    for (size_t i = 0; i < sent.count; i++)
        gnu.x509_crt_deinit(sent.items[i]);
    if (valid)
        return key;
    gnu.pubkey_deinit(key);
    return NULL;
}
