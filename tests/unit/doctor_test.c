/* The wording of findings, and the check of the clock, whose kernel state no lab can set. */
#include "captured_log.h"
#include "config_scratch.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/doctor/config_checks.h"

#include <fcntl.h>
#include <openssl/x509.h>

enum { DAY_SECONDS = 24 * 60 * 60, START_OF_2030 = 1893456000 };

/* The certificate is for 2030, and the file was written on its 100th day. */
static const struct {
    int day;
    bool synchronised, has_ca;
    const char *warning;
} calendars[] = {
    {200, false, true, NULL},
    {-1, true, true, "says 2029-12-31 00:00 UTC, which is before this end's certificate"},
    {400, false, true, "nothing keeps it right"},
    {400, true, true, NULL},
    {400, false, false, NULL},
    {98, false, false, "was written on 2030-04-11"},
    {99, false, false, NULL},
    {98, true, false, NULL},
};

START_TEST(clock_is_doubted_only_for_a_reason)
{
    struct timespec written = {.tv_sec = START_OF_2030 + 100 * DAY_SECONDS};
    close(creat("profile", 0600));
    ck_assert_int_eq(utimensat(AT_FDCWD, "profile", (struct timespec[]){written, written}, 0), 0);
    X509 *certificate = X509_new();
    ck_assert(ASN1_TIME_set_string_X509(X509_getm_notBefore(certificate), "20300101000000Z") &&
              ASN1_TIME_set_string_X509(X509_getm_notAfter(certificate), "20310101000000Z"));
    struct config config = {.layer_count = 1};
    config.layers[0].identity.certificate = certificate;
    config.layers[0].authorities = calendars[_i].has_ca ? (char[]){""} : NULL;
    struct calendar calendar = {START_OF_2030 + calendars[_i].day * DAY_SECONDS,
                                calendars[_i].synchronised};
    struct captured_log log;
    capture_start(&log);
    config_check_clock(&config, "profile", calendar);
    ck_assert_uint_eq(capture_stop(&log), calendars[_i].warning ? 1 : 0);
    expect_within(log.text, calendars[_i].warning ?: "");
    X509_free(certificate);
}
END_TEST

static void keep_advice(void *context, const struct finding *finding)
{
    *(struct phrase *)context = phrase("%s|%s", finding->problem, finding->remedy.advice);
}

START_TEST(finding_goes_to_its_collector_or_else_to_the_log)
{
    struct phrase kept;
    struct captured_log log;
    capture_start(&log);
    finding_collect(keep_advice, &kept);
    finding_report_message("files", "it is gone; fetch it; or not", "shrug");
    ck_assert_str_eq(kept.text, "it is gone|fetch it; or not");
    finding_report_message("files", "it is gone", "shrug");
    ck_assert_str_eq(kept.text, "it is gone|shrug");
    finding_collect(NULL, NULL);
    finding_report("files", (struct remedy){"wait", "true"}, "it is %s", "late");
    ck_assert_uint_eq(capture_stop(&log), 1);
    expect_within(log.text, "warning: it is late; wait, or run: true\n");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, scratch_enter, scratch_leave);
    tcase_add_loop_test(tests, clock_is_doubted_only_for_a_reason, 0, COUNT_OF(calendars));
    tcase_add_test(tests, finding_goes_to_its_collector_or_else_to_the_log);
}
