/* Holds the dates of certificates and CRLs against the calendar. */
#include "dtlsvpn/config/expiry.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/authority.h"

#include <stdio.h>

enum { DAY_SECONDS = 24 * 60 * 60, NOTICE_SECONDS_MAX = 90 * DAY_SECONDS, NOTICE_PARTS = 4 };

struct review {
    size_t layer;
    time_t now;
    time_t next;
};

struct term {
    const char *what;
    const X509_NAME *name;
    const ASN1_TIME *start;
    const ASN1_TIME *end; /* NULL for a CRL that names none */
    const char *remedy;
};

static void review_term(struct review *review, const struct term *term)
{
    struct tm start, end;
    if (!term->end || !ASN1_TIME_to_tm(term->start, &start) || !ASN1_TIME_to_tm(term->end, &end))
        return;
    time_t ends_at = timegm(&end);
    time_t warn_at = ends_at - MIN((ends_at - timegm(&start)) / NOTICE_PARTS, NOTICE_SECONDS_MAX);
    if (review->now < ends_at)
        review->next = MIN(review->next, review->now < warn_at ? warn_at : ends_at);
    if (review->now < warn_at && review->now < ends_at)
        return;

    char name[128], date[32];
    strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", &end);
    log_line("warning: layer %zu: %s %s %s on %s; %s", review->layer + 1, term->what,
             X509_NAME_oneline(term->name, name, sizeof name),
             review->now < ends_at ? "expires" : "has expired", date, term->remedy);
}

static void review_certificate(struct review *review, const char *what, const X509 *certificate,
                               const char *remedy)
{
    review_term(review, &(struct term){what, X509_get_subject_name(certificate),
                                       X509_get0_notBefore(certificate),
                                       X509_get0_notAfter(certificate), remedy});
}

static void review_authority(struct review *review, const struct authority *authority)
{
    for (int i = 0; i < sk_X509_num(authority->certificates); i++)
        review_certificate(review, "the CA", sk_X509_value(authority->certificates, i),
                           "after that its certificates are refused, so both ends need its "
                           "successor in 'ca'");
    for (int i = 0; i < sk_X509_num(authority->certificates); i++) {
        char name[128];
        const X509 *ca = sk_X509_value(authority->certificates, i);
        if (authority->revocations.revoked_cas[i])
            log_line(
                "warning: layer %zu: the CA %s is revoked, so all that it has issued is refused",
                review->layer + 1, X509_NAME_oneline(X509_get_subject_name(ca), name, sizeof name));
    }
    for (int i = 0; i < sk_X509_CRL_num(authority->crls); i++) {
        const X509_CRL *crl = sk_X509_CRL_value(authority->crls, i);
        review_term(review,
                    &(struct term){"the CRL of", X509_CRL_get_issuer(crl),
                                   X509_CRL_get0_lastUpdate(crl), X509_CRL_get0_nextUpdate(crl),
                                   "after that a server refuses its clients, so put a newer one "
                                   "in the 'crl' file"});
    }
    if (authority->foreign_crls > 0)
        log_line("warning: layer %zu: ignoring %zu of the CRLs, which no authority in the CA file "
                 "has signed",
                 review->layer + 1, authority->foreign_crls);
}

time_t expiry_warn(size_t layer, X509 *own, const char *authorities, time_t now)
{
    struct review review = {layer, now, now + DAY_SECONDS};
    if (own && X509_self_signed(own, false) != 1)
        review_certificate(&review, "this end's certificate", own,
                           "install a renewed one and restart");
    struct error unused; /* whoever uses them says what is wrong with them */
    struct authority *authority = authorities ? authority_new(authorities, &unused) : NULL;
    if (authority)
        review_authority(&review, authority);
    authority_free(authority);
    return review.next;
}
