/* A firewall that changes while it is looked at. Each pause of the survey's runs the next step. */
#include "captured_log.h"
#include "namespace.h"

#include "dtlsvpn/doctor/firewall_survey.h"
#include "dtlsvpn/host/firewall/nftables.h"

#define DROPPING(table)                                                                            \
    "table inet " table " { chain in { type filter hook input priority 0; policy drop; }; }"
#define OPEN_PORT  "add rule inet mine in udp dport 4433 accept"
#define RELOAD     DROPPING("firewalld_policy_drop")
#define END_RELOAD "delete table inet firewalld_policy_drop"

static const struct {
    const char *steps[5]; /* the first is before the survey */
    const char *warning;
} cases[] = {
    {{DROPPING("mine")}, "run: nft insert rule inet mine in udp dport 4433 accept"},
    {{DROPPING("mine"), OPEN_PORT}, NULL},
    {{RELOAD, DROPPING("mine"), OPEN_PORT, END_RELOAD}, NULL},
    {{RELOAD, DROPPING("mine"), END_RELOAD}, "run: nft insert rule inet mine in udp"},
    {{RELOAD}, "run: firewall-cmd --complete-reload"},
};

static const char *const *next_step;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
unsigned __wrap_sleep(unsigned seconds);
unsigned __wrap_sleep(unsigned seconds)
{
    (void)seconds;
    struct error error;
    if (*next_step)
        ck_assert_msg(nftables_run(*next_step++, &error), "%s", error.message);
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

START_TEST(only_a_drop_that_lasts_is_reported_and_only_once)
{
    static const struct config config;
    struct firewall_survey survey = {&config, "dtlsvpn0", .port = 4433};
    unsigned kinds = 0;
    struct error error;
    struct captured_log log;
    next_step = cases[_i].steps;
    __wrap_sleep(0);
    capture_start(&log);
    ck_assert(firewall_survey_run(&survey, &kinds, &error));
    ck_assert(firewall_survey_run(&survey, &kinds, &error));
    ck_assert_uint_eq(capture_stop(&log), cases[_i].warning ? 1 : 0);
    expect_within(log.text, cases[_i].warning ?: "");
    ck_assert((kinds != 0) == (cases[_i].warning != NULL));
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_loop_test(tests, only_a_drop_that_lasts_is_reported_and_only_once, 0,
                        COUNT_OF(cases));
}
