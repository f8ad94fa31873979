/* Which links are metered, and what `prefer` does for them. */
#include "namespace.h"
#include "suite.h"

#include "dtlsvpn/host/dbus/network_manager.h"
#include "host/netlink/link_policy.h"

#include <stdio.h>
#include <sys/stat.h>

enum { INDEX = 7 };

#define PHONE "enx0a1b2c3d4e5f"

/* Lasts until the end of the block. */
#define PATTERNS(...)                                                                              \
    ((struct link_patterns){(char *const *)(const char *[]){__VA_ARGS__},                          \
                            COUNT_OF(((const char *[]){__VA_ARGS__}))})

static void pretend_usb_device(const char *type, const char *driver, const char *product)
{
    char text[256];
    mount_empty("/sys/class/net");
    ck_assert(mkdir("/sys/class/net/" PHONE, 0755) == 0 && chdir("/sys/class/net/" PHONE) == 0);
    snprintf(text, sizeof text, "%sINTERFACE=" PHONE "\nIFINDEX=%d\n", type, INDEX);
    write_text("uevent", text);
    ck_assert(mkdir("device", 0755) == 0);
    snprintf(text, sizeof text, "DEVTYPE=usb_interface\nDRIVER=%s\nPRODUCT=%s\nTYPE=0/0/0\n",
             driver, product);
    write_text("device/uevent", text);
}

static const struct {
    const char *type, *driver, *product;
    bool metered;
} devices[] = {
    {"", "rndis_host", "1234/1/100", true},
    {"", "ipheth", "5ac/12a8/1102", true},
    {"", "qmi_wwan", "413c/81d7/318", true},
    {"", "cdc_ncm", "18d1/4eeb/510", true},  /* a Pixel */
    {"", "cdc_ether", "4e8/6863/400", true}, /* a Galaxy */
    {"DEVTYPE=wwan\n", "cdc_ether", "bdb/1926/0", true},
    {"DEVTYPE=bluetooth\n", "", "", true},
    {"", "cdc_ncm", "b95/1790/200", false},    /* an ASIX adapter */
    {"", "cdc_ether", "bda/8153/3000", false}, /* a Realtek one */
    {"", "r8152", "4e8/a101/3000", false},     /* Samsung's */
    {"", "rndis", "1234/1/100", false},
    {"", "", "", false},
};

START_TEST(phones_and_modems_are_metered_and_ethernet_adapters_are_not)
{
    pretend_usb_device(devices[_i].type, devices[_i].driver, devices[_i].product);
    struct uplink_policy policy = {0};
    ck_assert_int_eq(link_is_metered(&policy, PHONE, INDEX),
                     devices[_i].metered ? METERED_BY_DEVICE : NOT_METERED);
    ck_assert_int_eq(link_is_metered(&policy, PHONE, INDEX + 1), NOT_METERED);
}
END_TEST

START_TEST(the_profile_overrules_network_manager_which_overrules_the_device)
{
    pretend_usb_device("", "rndis_host", "1234/1/100");
    struct network_manager_view view = {{{INDEX, NM_METERED_GUESS_NO}}, .flag_count = 1};
    struct uplink_policy policy = {.network_manager = &view};
    ck_assert_int_eq(link_is_metered(&policy, PHONE, INDEX), METERED_BY_DEVICE);
    ck_assert_int_eq(link_is_metered(&policy, "wwan0", INDEX), METERED_BY_NAME);
    view.flags[0].metered = NM_METERED_GUESS_YES;
    ck_assert_int_eq(link_is_metered(&policy, "wlan0", INDEX), METERED_BY_NETWORK_MANAGER_GUESS);
    ck_assert_int_eq(link_is_metered(&policy, "wlan1", INDEX + 1), NOT_METERED);

    view.flags[0].metered = NM_METERED_NO;
    ck_assert_int_eq(link_is_metered(&policy, PHONE, INDEX), NOT_METERED);
    ck_assert_int_eq(link_is_metered(&policy, "wwan0", INDEX), NOT_METERED);
    policy.metered = PATTERNS("en*");
    ck_assert_int_eq(link_is_metered(&policy, PHONE, INDEX), METERED_BY_PROFILE);

    view.flags[0].metered = NM_METERED_YES;
    ck_assert_int_eq(link_is_metered(&policy, "wlan0", INDEX), METERED_BY_NETWORK_MANAGER);
    policy.unmetered = PATTERNS("*");
    ck_assert_int_eq(link_is_metered(&policy, PHONE, INDEX), NOT_METERED);
}
END_TEST

static bool comes_before_wifi(const struct uplink_policy *policy, const char *name, bool has_quota)
{
    struct uplink link = {.metered = METERED_BY_DEVICE, .has_quota = has_quota};
    snprintf(link.name, sizeof link.name, "%s", name);
    return link_preference(policy, &link) <
           link_preference(policy, &(struct uplink){.name = "wlan0"});
}

START_TEST(only_a_pattern_that_means_a_metered_link_prefers_it)
{
    struct uplink_policy policy = {.prefer = PATTERNS("en*", "wl*")};
    ck_assert(!comes_before_wifi(&policy, PHONE, false));
    ck_assert(comes_before_wifi(&policy, PHONE, true));
    policy.prefer = PATTERNS("en*", PHONE, "wl*");
    ck_assert(comes_before_wifi(&policy, PHONE, false));

    policy.prefer = PATTERNS("wwan*", "usb[0-9]", "sat*");
    ck_assert(comes_before_wifi(&policy, "wwan0", false) &&
              comes_before_wifi(&policy, "usb0", false));
    ck_assert(!comes_before_wifi(&policy, "sat0", false));
    policy.metered = PATTERNS("sat*");
    ck_assert(comes_before_wifi(&policy, "sat0", false));
}
END_TEST

void add_tests(TCase *tests)
{
    namespace_isolate(tests);
    tcase_add_loop_test(tests, phones_and_modems_are_metered_and_ethernet_adapters_are_not, 0,
                        COUNT_OF(devices));
    tcase_add_test(tests, the_profile_overrules_network_manager_which_overrules_the_device);
    tcase_add_test(tests, only_a_pattern_that_means_a_metered_link_prefers_it);
}
