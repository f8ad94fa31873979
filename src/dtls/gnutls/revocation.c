/* Has GnuTLS look a chain up in the layer's CRLs. */
#include "state.h"

#include <time.h>

/* Whatever its dates. A CA and its successor may share a name, so the signature decides. */
static bool is_signed_by(gnutls_x509_crl_t crl, gnutls_x509_crt_t ca)
{
    unsigned dates =
        GNUTLS_CERT_REVOCATION_DATA_SUPERSEDED | GNUTLS_CERT_REVOCATION_DATA_ISSUED_IN_FUTURE;
    unsigned status = 0;
    return gnu.x509_crl_check_issuer(crl, ca) &&
           gnu.x509_crl_verify(crl, &ca, 1, 0, &status) >= 0 &&
           (status == 0 || ((status & dates) && (status & ~(dates | GNUTLS_CERT_INVALID)) == 0));
}

static bool is_listed(const struct gnu_authority *authority, gnutls_x509_crt_t certificate,
                      gnutls_x509_crt_t issuer)
{
    for (size_t i = 0; i < authority->crl_count; i++)
        if (gnu.x509_crt_check_revocation(certificate, &authority->crls[i], 1) != 0 &&
            is_signed_by(authority->crls[i], issuer))
            return true;
    return false;
}

/* The first of the other CAs that has issued it, or NULL. */
static gnutls_x509_crt_t issuer_of(const struct gnu_authority *authority, gnutls_x509_crt_t ca)
{
    for (size_t i = 0; i < authority->ca_count && !gnu.x509_crt_check_issuer(ca, ca); i++)
        if (gnu.x509_crt_check_issuer(ca, authority->cas[i]))
            return authority->cas[i];
    return NULL;
}

/* It goes on above the chain's end, since a root in the CA file may have revoked that CA. */
bool gnu_is_revoked(const struct gnu_authority *authority, const struct gnu_chain *chain)
{
    gnutls_x509_crt_t certificate = chain->items[0];
    for (size_t i = 1; certificate && i < chain->count + authority->ca_count; i++) {
        gnutls_x509_crt_t issuer =
            i < chain->count ? chain->items[i] : issuer_of(authority, certificate);
        if (issuer && is_listed(authority, certificate, issuer))
            return true;
        certificate = issuer;
    }
    return false;
}

enum gnu_crl_state gnu_crl_state(const struct gnu_authority *authority,
                                 const struct gnu_chain *chain)
{
    enum gnu_crl_state state = GNU_CRL_MISSING;
    for (size_t i = 0; state != GNU_CRL_CURRENT && i < authority->crl_count; i++) {
        time_t until = gnu.x509_crl_get_next_update(authority->crls[i]); /* -1 for no end */
        if (is_signed_by(authority->crls[i], chain->items[1]))
            state = until == -1 || time(NULL) < until ? GNU_CRL_CURRENT : GNU_CRL_EXPIRED;
    }
    return state;
}
