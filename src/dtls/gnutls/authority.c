/* Has GnuTLS check a chain against a site's authorities, by the rules of ../authority.c. A problem
 * is told in the same words as there. */
#include "state.h"

#include "dtls/failure.h"

#include "dtlsvpn/base/address.h"

#include <stdlib.h>
#include <strings.h>
#include <time.h>

void gnu_authority_free(struct gnu_authority *authority)
{
    for (size_t i = 0; i < authority->ca_count; i++)
        gnu.x509_crt_deinit(authority->cas[i]);
    for (size_t i = 0; i < authority->crl_count; i++)
        gnu.x509_crl_deinit(authority->crls[i]);
    free(authority->cas);
    free(authority->crls);
}

static int add_ca(struct gnu_authority *copy, const X509 *source)
{
    gnutls_x509_crt_t *ca = &copy->cas[copy->ca_count];
    int result = gnu.x509_crt_init(ca);
    if (result < 0)
        return result;
    copy->ca_count++;
    uint8_t *der = NULL;
    int size = i2d_X509(source, &der);
    result = gnu.x509_crt_import(*ca, &(gnutls_datum_t){der, (unsigned)MAX(size, 0)},
                                 GNUTLS_X509_FMT_DER);
    OPENSSL_free(der);
    return result;
}

static int add_crl(struct gnu_authority *copy, struct span der)
{
    gnutls_x509_crl_t *crl = &copy->crls[copy->crl_count];
    int result = gnu.x509_crl_init(crl);
    if (result < 0)
        return result;
    copy->crl_count++;
    return gnu.x509_crl_import(*crl, &(gnutls_datum_t){der.data, (unsigned)der.size},
                               GNUTLS_X509_FMT_DER);
}

bool gnu_copy_authority(struct dtls_context *context, const struct authority *authority,
                        struct error *error)
{
    const struct revocations *revocations = &authority->revocations;
    int ca_count = sk_X509_num(authority->certificates);
    struct gnu_authority copy = {.cas = calloc((size_t)ca_count, sizeof(gnutls_x509_crt_t)),
                                 .crls =
                                     calloc(revocations->crl_count + 1, sizeof(gnutls_x509_crl_t))};
    int result = copy.cas && copy.crls ? 0 : GNUTLS_E_MEMORY_ERROR;
    for (int i = 0; result == 0 && i < ca_count; i++)
        result = add_ca(&copy, sk_X509_value(authority->certificates, i));
    for (size_t i = 0; result == 0 && i < revocations->crl_count; i++)
        result = add_crl(&copy, revocations->crls[i].der);
    if (result < 0) {
        gnu_authority_free(&copy);
        return fail_usage(error, "GnuTLS cannot read a CA or a CRL: %s", gnu.strerror(result));
    }
    gnu_authority_free(&gnu_context(context)->authority);
    gnu_context(context)->authority = copy;
    return true;
}

static bool distrust(const struct engine *engine, enum alert alert, const char *problem,
                     struct refusal *refusal)
{
    return refuse(refusal, alert, failure_of_distrust(engine, DISTRUST_OTHER, problem));
}

static bool check_dates(struct engine *engine, const struct gnu_chain *chain,
                        struct refusal *refusal)
{
    time_t now = time(NULL);
    for (size_t i = chain->count; i-- > 0;) {
        time_t from = gnu.x509_crt_get_activation_time(chain->items[i]);
        time_t until = gnu.x509_crt_get_expiration_time(chain->items[i]);
        if (from <= now && now < until)
            continue;
        failure_note_dates(engine, i > 0, now < from, now < from ? from : until);
        return distrust(engine, ALERT_CERTIFICATE_EXPIRED, "certificate has expired", refusal);
    }
    return true;
}

/* A CA need name no purpose. The peer must, or it could serve as a client and as a server. */
static bool has_purpose(gnutls_x509_crt_t certificate, const char *wanted, bool is_ca)
{
    char purpose[128];
    for (unsigned i = 0;; i++) {
        size_t size = sizeof purpose;
        int result = gnu.x509_crt_get_key_purpose_oid(certificate, i, purpose, &size, NULL);
        if (result < 0)
            return is_ca && i == 0 && result == GNUTLS_E_REQUESTED_DATA_NOT_AVAILABLE;
        if (strcmp(purpose, wanted) == 0)
            return true;
    }
}

static bool check_purpose(const struct engine *engine, const struct gnu_chain *chain,
                          struct refusal *refusal)
{
    bool server = engine->context->options.server;
    const char *wanted = server ? GNUTLS_KP_TLS_WWW_CLIENT : GNUTLS_KP_TLS_WWW_SERVER;
    unsigned usage = 0;
    bool fit = !server || gnu.x509_crt_get_key_usage(chain->items[0], &usage, NULL) < 0 ||
               (usage & GNUTLS_KEY_DIGITAL_SIGNATURE); /* GnuTLS sees to a server's */
    for (size_t i = 0; fit && i < chain->count; i++)
        fit = has_purpose(chain->items[i], wanted, i > 0);
    return fit ||
           distrust(engine, ALERT_BAD_CERTIFICATE, "unsuitable certificate purpose", refusal);
}

/* Only among the alternative names, and a wildcard matches only itself. */
static bool check_name(const struct engine *engine, gnutls_x509_crt_t certificate,
                       struct refusal *refusal)
{
    const char *wanted = gnu_context(engine->context)->server_name;
    struct ip_address ip;
    bool is_ip = ip_parse(wanted, &ip);
    for (unsigned i = 0;; i++) {
        char name[HOST_NAME_LENGTH_MAX + 1];
        size_t size = sizeof name;
        int type = gnu.x509_crt_get_subject_alt_name(certificate, i, name, &size, NULL);
        if (type < 0 && type != GNUTLS_E_SHORT_MEMORY_BUFFER)
            return distrust(engine, ALERT_BAD_CERTIFICATE,
                            is_ip ? "IP address mismatch" : "hostname mismatch", refusal);
        if (is_ip ? type == GNUTLS_SAN_IPADDRESS && size == ip_size(&ip) &&
                        memcmp(name, ip.bytes, size) == 0
                  : type == GNUTLS_SAN_DNSNAME && size == strlen(wanted) &&
                        strncasecmp(name, wanted, size) == 0)
            return true;
    }
}

/* A client gets its CRLs through the tunnel, so an old or missing one must not keep it out. */
static bool check_crls(const struct engine *engine, const struct gnu_chain *chain,
                       struct refusal *refusal)
{
    const struct gnu_authority *authority = &gnu_context(engine->context)->authority;
    enum gnu_crl_state state = engine->context->options.server && authority->crl_count > 0
                                   ? gnu_crl_state(authority, chain)
                                   : GNU_CRL_CURRENT;
    if (state == GNU_CRL_MISSING)
        return distrust(engine, ALERT_UNKNOWN_CA, "unable to get certificate CRL", refusal);
    if (state == GNU_CRL_EXPIRED)
        return refuse(refusal, ALERT_CERTIFICATE_EXPIRED,
                      failure_of_distrust(engine, DISTRUST_CRL_EXPIRED, "CRL has expired"));
    return !gnu_is_revoked(authority, chain) ||
           distrust(engine, ALERT_CERTIFICATE_REVOKED, "certificate revoked", refusal);
}

static bool check_signatures(const struct engine *engine, const struct gnu_chain *chain,
                             struct refusal *refusal)
{
    unsigned flags = GNUTLS_PROFILE_TO_VFLAGS(GNUTLS_PROFILE_MEDIUM) | /* 112 bits */
                     GNUTLS_VERIFY_DISABLE_TIME_CHECKS | GNUTLS_VERIFY_DISABLE_TRUSTED_TIME_CHECKS;
    unsigned status = 0, below = (unsigned)chain->count - 1;
    if (gnu.x509_crt_list_verify(chain->items, below, &chain->items[below], 1, NULL, 0, flags,
                                 &status) == 0 &&
        status == 0)
        return true;
    if (status & GNUTLS_CERT_INSECURE_ALGORITHM)
        return distrust(engine, ALERT_BAD_CERTIFICATE, "a key or a signature digest is too weak",
                        refusal);
    if (status & (GNUTLS_CERT_SIGNER_NOT_CA | GNUTLS_CERT_SIGNER_CONSTRAINTS_FAILURE))
        return distrust(engine, ALERT_UNKNOWN_CA, "invalid CA certificate", refusal);
    return distrust(engine, ALERT_BAD_CERTIFICATE,
                    status & GNUTLS_CERT_UNKNOWN_CRIT_EXTENSIONS ? "unhandled critical extension"
                                                                 : "certificate signature failure",
                    refusal);
}

static bool check(struct engine *engine, const struct gnu_chain *chain, struct refusal *refusal)
{
    engine->dates_problem[0] = '\0';
    return check_signatures(engine, chain, refusal) && check_purpose(engine, chain, refusal) &&
           (engine->context->options.server || check_name(engine, chain->items[0], refusal)) &&
           check_crls(engine, chain, refusal) && check_dates(engine, chain, refusal);
}

static gnutls_x509_crt_t find_issuer(const struct gnu_chain *sent, gnutls_x509_crt_t certificate)
{
    for (size_t i = 1; i < sent->count; i++)
        if (sent->items[i] != certificate && gnu.x509_crt_check_issuer(certificate, sent->items[i]))
            return sent->items[i];
    return NULL;
}

/* The issuing CA is enough, without the root above it. Several may fit, if one has been renewed. */
bool gnu_verify_chain(struct engine *engine, const struct gnu_chain *sent, struct gnu_chain *chain,
                      struct refusal *refusal)
{
    const struct gnu_authority *authority = &gnu_context(engine->context)->authority;
    gnutls_x509_crt_t top = sent->items[0];
    bool has_anchor = false;
    for (size_t below = 1; top && !has_anchor && below <= sent->count; below++) {
        chain->items[below - 1] = top;
        chain->count = below + 1;
        for (size_t i = 0; i < authority->ca_count; i++) {
            if (!gnu.x509_crt_check_issuer(top, authority->cas[i]))
                continue;
            has_anchor = true;
            chain->items[below] = authority->cas[i];
            if (check(engine, chain, refusal))
                return true;
        }
        top = find_issuer(sent, top);
    }
    return !has_anchor && distrust(engine, ALERT_UNKNOWN_CA,
                                   gnu.x509_crt_check_issuer(sent->items[0], sent->items[0])
                                       ? "self-signed certificate"
                                       : "unable to get local issuer certificate",
                                   refusal);
}
