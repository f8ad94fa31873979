/* Warnings about the dates of certificates, whatever the width of time_t. */
#include "captured_log.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/config/expiry.h"

#include <openssl/x509.h>

enum { DAY_SECONDS = 24 * 60 * 60, START_OF_2030 = 1893456000 };

static const struct {
    const char *end, *warning;
} certificates[] = {
    {"20291231000000Z", "has expired on 2029-12-31"},
    {"20300201000000Z", "expires on 2030-02-01"},
    {"20450101000000Z", NULL},
    {"99991231235959Z", NULL},
};

START_TEST(only_an_end_that_is_near_or_past_gets_a_warning)
{
    X509 *certificate = X509_new();
    ck_assert(ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "20250101000000Z") &&
              ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), certificates[_i].end));
    struct captured_log log;
    capture_start(&log);
    time_t next =
        expiry_warn(0, &(struct identity){.certificate = certificate}, NULL, START_OF_2030);
    ck_assert_uint_eq(capture_stop(&log), certificates[_i].warning ? 1 : 0);
    expect_within(log.text, certificates[_i].warning ?: "");
    ck_assert_int_eq(next, START_OF_2030 + DAY_SECONDS);
    X509_free(certificate);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_an_end_that_is_near_or_past_gets_a_warning, 0,
                        COUNT_OF(certificates));
}
