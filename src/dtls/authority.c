/* Has OpenSSL check certificates against a site's authorities. */
#include "dtlsvpn/dtls/authority.h"

#include "trust.h"

#include "dtlsvpn/base/address.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <time.h>

static bool take_blocks(struct authority *authority, const STACK_OF(X509_INFO) * blocks)
{
    for (int i = 0; i < sk_X509_INFO_num(blocks); i++) {
        X509 *certificate = sk_X509_INFO_value(blocks, i)->x509;
        if (certificate &&
            !X509_add_cert(authority->certificates, certificate, X509_ADD_FLAG_UP_REF))
            return false;
    }
    if (!revocations_init(&authority->revocations, authority->certificates))
        return false;
    for (int i = 0; i < sk_X509_INFO_num(blocks); i++) {
        X509_CRL *crl = sk_X509_INFO_value(blocks, i)->crl;
        if (!crl)
            continue;
        enum crl_result result = revocations_add(&authority->revocations, crl, false);
        if (result == CRL_FOREIGN)
            authority->foreign_crls++;
        else if (result != CRL_ADDED || !sk_X509_CRL_push(authority->crls, crl))
            return false;
    }
    return true;
}

static bool has_own_crl(const struct revocations *revocations)
{
    for (size_t i = 0; i < revocations->crl_count; i++) {
        if (revocations->crls[i].signer != SIGNER_IN_CHAIN)
            return true;
    }
    return false;
}

static bool fill(struct authority *authority, const char *pem, struct error *error)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    STACK_OF(X509_INFO) *blocks = text ? PEM_X509_INFO_read_bio(text, NULL, NULL, NULL) : NULL;
    BIO_free(text);
    if (!blocks)
        return fail_usage(error, "a PEM block is damaged");
    *authority = (struct authority){sk_X509_new_null(), sk_X509_CRL_new_null(), .foreign_crls = 0};
    bool taken = authority->certificates && authority->crls && take_blocks(authority, blocks);
    sk_X509_INFO_pop_free(blocks, X509_INFO_free);
    if (!taken)
        return fail(error, "out of memory");
    if (sk_X509_num(authority->certificates) == 0)
        return fail_usage(error, "no PEM certificate can be read from the CA file");
    return (authority->foreign_crls == 0 && authority->revocations.crl_count == 0) ||
           has_own_crl(&authority->revocations) ||
           fail_usage(error, "no authority in the CA file has signed this CRL; if it is an issuing "
                             "CA's, append the root's CRL to it, or that CA to the CA file");
}

struct authority *authority_new(const char *pem, struct error *error)
{
    struct authority *authority = calloc(1, sizeof *authority);
    bool done = authority ? fill(authority, pem, error) : fail(error, "out of memory");
    ERR_clear_error();
    if (done)
        return authority;
    authority_free(authority);
    return NULL;
}

void authority_free(struct authority *authority)
{
    if (!authority)
        return;
    sk_X509_pop_free(authority->certificates, X509_free);
    sk_X509_CRL_free(authority->crls); /* they are the revocations' */
    revocations_free(&authority->revocations);
    free(authority);
}

/* Otherwise a CA whose clock is a minute ahead would shut everybody out with each new CRL. */
static int allow_early_crl(int passed, X509_STORE_CTX *check)
{
    if (passed || X509_STORE_CTX_get_error(check) != X509_V_ERR_CRL_NOT_YET_VALID)
        return passed;
    X509_STORE_CTX_set_error(check, X509_V_OK);
    return 1;
}

/* Without this, a certificate that names no purpose would serve a client and a server alike. */
static bool names_purpose(X509 *certificate, enum holder holder)
{
    return X509_get_extension_flags(certificate) & EXFLAG_XKUSAGE &&
           X509_get_extended_key_usage(certificate) &
               (holder == HOLDER_SERVER ? XKU_SSL_SERVER : XKU_SSL_CLIENT);
}

bool authority_verify(const struct authority *authority, X509_STORE_CTX *check, enum holder holder)
{
    X509_STORE_CTX_set0_trusted_stack(check, authority->certificates);
    X509_STORE_CTX_set0_crls(check, authority->crls);
    X509_STORE_CTX_set_verify_cb(check, allow_early_crl);

    X509_VERIFY_PARAM *parameters = X509_STORE_CTX_get0_param(check);
    X509_VERIFY_PARAM_set_auth_level(parameters, SECURITY_LEVEL);
    X509_VERIFY_PARAM_set_purpose(parameters, holder == HOLDER_SERVER ? X509_PURPOSE_SSL_SERVER
                                                                      : X509_PURPOSE_SSL_CLIENT);
    /* The issuing CA is enough, without the root above it. And a site's wildcard certificate for
     * the web must not pass for its VPN server's, so a wildcard matches only itself. */
    X509_VERIFY_PARAM_set_flags(parameters, X509_V_FLAG_PARTIAL_CHAIN);
    X509_VERIFY_PARAM_set_hostflags(parameters, X509_CHECK_FLAG_NO_WILDCARDS |
                                                    X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    /* A client gets its CRLs through the tunnel, so an old or missing one must not keep it out. */
    if (holder == HOLDER_CLIENT && sk_X509_CRL_num(authority->crls) > 0)
        X509_VERIFY_PARAM_set_flags(parameters, X509_V_FLAG_CRL_CHECK);

    if (X509_verify_cert(check) <= 0)
        return false;
    if (revocations_cover_chain(&authority->revocations, X509_STORE_CTX_get0_chain(check)))
        X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_REVOKED);
    else if (!names_purpose(X509_STORE_CTX_get0_cert(check), holder))
        X509_STORE_CTX_set_error(check, X509_V_ERR_INVALID_PURPOSE);
    else
        return true;
    return false;
}

bool authority_require_name(X509_VERIFY_PARAM *parameters, const char *name)
{
    struct ip_address ip;
    return ip_parse(name, &ip)
               ? X509_VERIFY_PARAM_set1_ip(parameters, ip.bytes, ip_size(&ip))
               : name[0] != '\0' && X509_VERIFY_PARAM_set1_host(parameters, name, 0);
}

const char *authority_try(const struct authority *authority, const struct identity *identity,
                          enum holder holder, const char *name)
{
    const char *problem = "out of memory";
    X509_STORE *empty = X509_STORE_new();
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    if (empty && check &&
        X509_STORE_CTX_init(check, empty, identity->certificate, identity->chain) &&
        (!name || authority_require_name(X509_STORE_CTX_get0_param(check), name))) {
        X509_STORE_CTX_set_flags(check, X509_V_FLAG_NO_CHECK_TIME);
        problem = authority_verify(authority, check, holder)
                      ? NULL
                      : X509_verify_cert_error_string(X509_STORE_CTX_get_error(check));
    }
    X509_STORE_CTX_free(check);
    X509_STORE_free(empty);
    ERR_clear_error();
    return problem;
}

static bool is_listed(const struct authority *authority, const X509 *ca)
{
    for (int i = 0; i < sk_X509_num(authority->certificates); i++) {
        if (is_same_ca(sk_X509_value(authority->certificates, i), ca))
            return true;
    }
    return false;
}

const char *authority_distrust_reason(const struct authority *authority,
                                      const STACK_OF(X509) * chain)
{
    if (!is_listed(authority, sk_X509_value(chain, sk_X509_num(chain) - 1)))
        return "its certificate's CA is no longer trusted";
    if (revocations_cover_chain(&authority->revocations, chain))
        return "its certificate has been revoked";
    for (int i = 0; i < sk_X509_num(chain) - 1 || i == 0; i++) {
        if (ASN1_TIME_cmp_time_t(X509_get0_notAfter(sk_X509_value(chain, i)), time(NULL)) <= 0)
            return "its certificate has expired";
    }
    return NULL;
}
