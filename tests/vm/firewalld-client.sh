# shellcheck shell=bash
# firewalld's defaults drop an IPv6 packet unless the best route to its source leads out by the link
# that it came in on. That is never so for a standby, nor for any link under a full tunnel.
. "$(dirname "$0")/firewall.sh"

set_up() {
    systemctl start firewalld
    expect prints 'fib saddr \. mark \. iif oif missing drop' nft list table inet firewalld
    networkd_client
    expect_closed_port cable 192.168.1.2
    install_package
    ENDPOINT=[$SERVER6] set_up_server --dns "$FAR"
    set_up_client --allow routes,internet
    systemctl start dtlsvpnd@server
}

test_a_split_tunnel_connects_over_IPv6() {
    systemctl start dtlsvpnd@client
    await_tunnel
}

test_it_has_an_IPv6_standby() {
    await_links eth0 eth1
}

test_so_has_a_full_tunnel() {
    profile_says 'full-tunnel = on'
    systemctl restart dtlsvpnd@client
    await_full_tunnel
    await_links eth0 eth1
    count_leaks
    talk_to_far_host
    wait_for resolves_far_host
}

test_a_reload_of_firewalld_disturbs_nothing() {
    firewall-cmd --reload
    wait_for resolves_far_host
    expect_undisturbed
}

# The routes stay as they are, so the standby's is still not the best.
test_connections_move_to_the_standby_when_the_first_link_goes_silent() {
    expect_handover eth1 black_hole cable
}

test_a_restart_of_firewalld_disturbs_nothing() {
    systemctl restart firewalld
    expect_closed_port second 192.168.2.2
    expect_undisturbed
}

run_scenario
