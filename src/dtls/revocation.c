/* OpenSSL's own check ends at the first CA that it finds in the CA file, and so never sees that a
 * root has revoked it. This one goes all the way up, whatever the dates of the CRLs. */
#include "dtlsvpn/dtls/revocation.h"

#include "dtlsvpn/base/cursor.h"

#include <openssl/x509v3.h>
#include <stdlib.h>

enum { LEARNED_CAS_MAX = 16 };

bool revocations_init(struct revocations *revocations, STACK_OF(X509) * cas)
{
    int count = sk_X509_num(cas);
    *revocations =
        (struct revocations){.cas = X509_chain_up_ref(cas),
                             .trusted = count,
                             .revoked_cas = calloc((size_t)count + LEARNED_CAS_MAX, sizeof(bool))};
    return revocations->cas && revocations->revoked_cas;
}

static void free_crl(struct crl *crl)
{
    X509_CRL_free(crl->parsed);
    OPENSSL_free(crl->der.data);
}

void revocations_free(struct revocations *revocations)
{
    for (size_t i = 0; i < revocations->crl_count; i++)
        free_crl(&revocations->crls[i]);
    free(revocations->crls);
    free(revocations->revoked_cas);
    sk_X509_pop_free(revocations->cas, X509_free);
}

bool is_same_ca(const X509 *a, const X509 *b)
{
    return X509_subject_name_cmp(a, b) == 0 &&
           ASN1_STRING_cmp(X509_get0_pubkey_bitstr(a), X509_get0_pubkey_bitstr(b)) == 0;
}

/* A CA and its successor may share a name, and count their serial numbers alike. */
static bool is_signed_by(const X509_CRL *crl, const X509 *ca, X509 *certificate)
{
    const ASN1_OCTET_STRING *named = X509_get0_authority_key_id(certificate);
    const ASN1_OCTET_STRING *own = X509_get0_subject_key_id((X509 *)ca);
    return X509_NAME_cmp(X509_get_issuer_name(certificate), X509_CRL_get_issuer(crl)) == 0 &&
           (!named || !own || ASN1_OCTET_STRING_cmp(named, own) == 0);
}

/* `issuer` is NULL where it is not at hand. A signature is checked only for a CRL that lists it. */
static bool is_listed(const struct revocations *revocations, X509 *certificate, const X509 *issuer)
{
    for (size_t i = 0; i < revocations->crl_count; i++) {
        const struct crl *crl = &revocations->crls[i];
        if (X509_CRL_get0_by_cert(crl->parsed, NULL, certificate) != 1)
            continue;
        if (crl->signer == SIGNER_IN_CHAIN
                ? issuer && X509_CRL_verify(crl->parsed, X509_get0_pubkey(issuer)) > 0
                : is_signed_by(crl->parsed, sk_X509_value(revocations->cas, crl->signer),
                               certificate))
            return true;
    }
    return false;
}

/* Whether some CAs fit, and all of them are revoked. One that has been issued anew stands. */
static bool are_all_revoked(const struct revocations *revocations, X509 *certificate,
                            bool (*fits)(X509 *ca, X509 *certificate))
{
    bool any = false;
    for (int i = 0; i < sk_X509_num(revocations->cas); i++) {
        if (!fits(sk_X509_value(revocations->cas, i), certificate))
            continue;
        if (!revocations->revoked_cas[i])
            return false;
        any = true;
    }
    return any;
}

static bool has_issued(X509 *ca, X509 *certificate)
{
    return X509_check_issued(ca, certificate) == X509_V_OK;
}

static bool is_anchor(X509 *ca, X509 *anchor)
{
    return is_same_ca(ca, anchor);
}

bool revocations_cover(const struct revocations *revocations, X509 *certificate,
                       const STACK_OF(X509) * chain)
{
    for (int above = 0; certificate; above++) {
        X509 *issuer = above < sk_X509_num(chain) ? sk_X509_value(chain, above) : NULL;
        if (is_listed(revocations, certificate, issuer) ||
            are_all_revoked(revocations, certificate, has_issued))
            return true;
        certificate = issuer;
    }
    return false;
}

bool revocations_cover_chain(const struct revocations *revocations, const STACK_OF(X509) * chain)
{
    int last = sk_X509_num(chain) - 1;
    bool revoked = are_all_revoked(revocations, sk_X509_value(chain, last), is_anchor);
    for (int i = 0; !revoked && i < last; i++)
        revoked = is_listed(revocations, sk_X509_value(chain, i), sk_X509_value(chain, i + 1));
    return revoked;
}

/* Each pass reaches at least one level further down. */
static void mark_revoked_cas(struct revocations *revocations)
{
    int count = sk_X509_num(revocations->cas);
    memset(revocations->revoked_cas, 0, (size_t)count * sizeof(bool));
    for (bool more = true; more;) {
        more = false;
        for (int i = 0; i < count; i++) {
            if (!revocations->revoked_cas[i] &&
                revocations_cover(revocations, sk_X509_value(revocations->cas, i), NULL))
                more = revocations->revoked_cas[i] = true;
        }
    }
}

/* The first of the CAs whose key has signed it, or -1. */
static int find_issuer(const STACK_OF(X509) * cas, X509 *ca)
{
    for (int i = 0; i < sk_X509_num(cas); i++) {
        X509 *each = sk_X509_value(cas, i);
        if (has_issued(each, ca) && X509_verify(ca, X509_get0_pubkey(each)) > 0)
            return i;
    }
    return -1;
}

bool revocations_learn_ca(struct revocations *revocations, X509 *ca)
{
    int count = sk_X509_num(revocations->cas);
    for (int i = 0; i < count; i++) {
        if (is_same_ca(sk_X509_value(revocations->cas, i), ca))
            return true;
    }
    return count - revocations->trusted < LEARNED_CAS_MAX && X509_check_ca(ca) == 1 &&
           find_issuer(revocations->cas, ca) >= 0 &&
           X509_add_cert(revocations->cas, ca, X509_ADD_FLAG_UP_REF);
}

/* A learned CA comes after its issuer. */
int revocations_anchor(const struct revocations *revocations, int index)
{
    while (index >= revocations->trusted)
        index = find_issuer(revocations->cas, sk_X509_value(revocations->cas, index));
    return MAX(index, 0);
}

/* `named` says whether any of the CAs has its issuer's name. */
static int find_signer(const STACK_OF(X509) * cas, X509_CRL *crl, bool *named)
{
    for (int i = 0; i < sk_X509_num(cas); i++) {
        const X509 *each = sk_X509_value(cas, i);
        if (X509_NAME_cmp(X509_get_subject_name(each), X509_CRL_get_issuer(crl)) != 0)
            continue;
        *named = true;
        if (X509_CRL_verify(crl, X509_get0_pubkey(each)) > 0)
            return i;
    }
    return SIGNER_IN_CHAIN;
}

/* By number if both have one (RFC 5280, 5.2.3), else by date, and within one second by length. */
static bool is_newer(X509_CRL *crl, X509_CRL *other)
{
    ASN1_INTEGER *number = X509_CRL_get_ext_d2i(crl, NID_crl_number, NULL, NULL);
    ASN1_INTEGER *other_number = X509_CRL_get_ext_d2i(other, NID_crl_number, NULL, NULL);
    int order = number && other_number ? ASN1_INTEGER_cmp(number, other_number)
                                       : ASN1_TIME_compare(X509_CRL_get0_lastUpdate(crl),
                                                           X509_CRL_get0_lastUpdate(other));
    ASN1_INTEGER_free(number);
    ASN1_INTEGER_free(other_number);
    return order != 0 ? order > 0
                      : sk_X509_REVOKED_num(X509_CRL_get_REVOKED(crl)) >
                            sk_X509_REVOKED_num(X509_CRL_get_REVOKED(other));
}

static bool append(struct revocations *revocations, struct crl crl)
{
    struct crl *crls = reallocarray(revocations->crls, revocations->crl_count + 1, sizeof *crls);
    if (!crls)
        return false;
    revocations->crls = crls;
    uint8_t digest[EVP_MAX_MD_SIZE];
    int size = i2d_X509_CRL(crl.parsed, &crl.der.data);
    if (size <= 0 || !X509_CRL_digest(crl.parsed, EVP_sha256(), digest, NULL) ||
        !X509_CRL_up_ref(crl.parsed)) {
        OPENSSL_free(crl.der.data);
        return false;
    }
    struct reader start = reader_of((struct bytes){digest, sizeof crl.id});
    crl.id = read_u32(&start);
    crl.der.size = (size_t)size;
    crls[revocations->crl_count++] = crl;
    return true;
}

enum crl_result revocations_add(struct revocations *revocations, X509_CRL *crl, bool received)
{
    bool named = false;
    int signer = find_signer(revocations->cas, crl, &named);
    if (signer == SIGNER_IN_CHAIN && (named || received))
        return CRL_FOREIGN;
    size_t count = revocations->crl_count, old = 0;
    while (old < count && !(received && revocations->crls[old].received &&
                            revocations->crls[old].signer == signer))
        old++;
    if (old < count && !is_newer(crl, revocations->crls[old].parsed))
        return CRL_STALE;
    if (!append(revocations, (struct crl){crl, .signer = signer, .received = received}))
        return CRL_NO_MEMORY;
    if (old < count) {
        free_crl(&revocations->crls[old]);
        memmove(revocations->crls + old, revocations->crls + old + 1,
                (--revocations->crl_count - old) * sizeof(struct crl));
    }
    mark_revoked_cas(revocations);
    return CRL_ADDED;
}
