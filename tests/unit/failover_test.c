/* What the simulation's honest server never answers. */
#include "suite.h"

#include "dtlsvpn/multipath/failover.h"

START_TEST(a_move_is_confirmed_only_while_its_link_is_there)
{
    static const struct path_spec specs[] = {
        {.link = "wlan0", .flow.socket = 1, .rank = 1, .link_mtu = 1500, .carrier = true},
        {.link = "eth0", .flow.socket = 2, .link_mtu = 1500, .carrier = true},
    };
    static struct failover failover;
    bool link_stays = _i;
    failover_set_paths(&failover, specs, 2);
    failover_start(&failover, failover_find(&failover, 2), PEER_OURS, SECOND);
    failover_set_paths(&failover, specs, link_stays ? 2 : 1);

    struct heartbeat_payload forged = {.path = 1, .active = true, .switches = failover.switches};
    ck_assert_int_eq(failover_confirm(&failover, &forged), link_stays);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_move_is_confirmed_only_while_its_link_is_there, 0, 2);
}
