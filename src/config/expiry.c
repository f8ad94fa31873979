/* Compares the dates of certificates and CRLs with the clock. */
#include "dtlsvpn/config/expiry.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/dtls/authority.h"
#include "dtlsvpn/dtls/validity.h"

#include <stdio.h>

enum { DAY_SECONDS = 24 * 60 * 60, NOTICE_SECONDS_MAX = 90 * DAY_SECONDS, NOTICE_PARTS = 4 };

struct expiry_check {
    size_t layer;
    time_t now;
    time_t next;
};

struct validity {
    const char *what;
    const X509_NAME *name;
    const ASN1_TIME *start;
    const ASN1_TIME *end; /* NULL for a CRL that names none */
    const char *remedy;
};

static void check_validity(struct expiry_check *check, const struct validity *validity)
{
    struct tm end;
    if (!validity->end || !ASN1_TIME_to_tm(validity->end, &end))
        return;
    int64_t ends_at = validity_unix_time(validity->end);
    int64_t warn_at = ends_at - MIN((ends_at - validity_unix_time(validity->start)) / NOTICE_PARTS,
                                    NOTICE_SECONDS_MAX);
    if (check->now < ends_at)
        check->next = (time_t)MIN(check->next, check->now < warn_at ? warn_at : ends_at);
    if (check->now < warn_at && check->now < ends_at)
        return;

    char name[128], date[32];
    strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", &end);
    finding_report("expiry", (struct remedy){.advice = validity->remedy},
                   "layer %zu: %s %s %s on %s", check->layer + 1, validity->what,
                   X509_NAME_oneline(validity->name, name, sizeof name),
                   check->now < ends_at ? "expires" : "has expired", date);
}

static void check_certificate(struct expiry_check *check, const char *what, const X509 *certificate,
                              const char *remedy)
{
    check_validity(check, &(struct validity){what, X509_get_subject_name(certificate),
                                             X509_get0_notBefore(certificate),
                                             X509_get0_notAfter(certificate), remedy});
}

static void check_authority(struct expiry_check *check, const struct authority *authority)
{
    for (int i = 0; i < sk_X509_num(authority->certificates); i++)
        check_certificate(check, "the CA", sk_X509_value(authority->certificates, i),
                          "after that its certificates are refused, so add the CA that replaces it "
                          "to 'ca' at both ends");
    for (int i = 0; i < sk_X509_num(authority->certificates); i++) {
        char name[128];
        const X509 *ca = sk_X509_value(authority->certificates, i);
        if (authority->revocations.revoked_cas[i])
            finding_report(
                "expiry",
                (struct remedy){.advice =
                                    "have another CA issue those anew, and remove it from 'ca'"},
                "layer %zu: the CA %s is revoked, so all that it has issued is refused",
                check->layer + 1, X509_NAME_oneline(X509_get_subject_name(ca), name, sizeof name));
    }
    for (int i = 0; i < sk_X509_CRL_num(authority->crls); i++) {
        const X509_CRL *crl = sk_X509_CRL_value(authority->crls, i);
        check_validity(
            check, &(struct validity){"the CRL of", X509_CRL_get_issuer(crl),
                                      X509_CRL_get0_lastUpdate(crl), X509_CRL_get0_nextUpdate(crl),
                                      "after that a server refuses its clients, so put a newer one "
                                      "in the 'crl' file"});
    }
    if (authority->foreign_crls > 0)
        finding_report(
            "expiry",
            (struct remedy){.advice = "add their CA to 'ca', or remove them from the 'crl' file"},
            "layer %zu: ignoring %zu of the CRLs, which no authority in the CA file "
            "has signed",
            check->layer + 1, authority->foreign_crls);
}

time_t expiry_warn(size_t layer, const struct identity *own, const char *authorities, time_t now)
{
    struct expiry_check check = {layer, now, now + DAY_SECONDS};
    if (own->certificate && X509_self_signed(own->certificate, false) != 1)
        check_certificate(&check, "this end's certificate", own->certificate,
                          "install a renewed one, and reload a server or restart a client");
    for (int i = 0; i < sk_X509_num(own->chain); i++)
        check_certificate(&check, "this end's issuing CA", sk_X509_value(own->chain, i),
                          "install a certificate with a renewed chain");
    struct error unused; /* whoever uses them says what is wrong with them */
    struct authority *authority = authorities ? authority_new(authorities, &unused) : NULL;
    if (authority)
        check_authority(&check, authority);
    authority_free(authority);
    return check.next;
}
