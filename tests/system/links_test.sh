#!/usr/bin/env bash
# Which links the client uses, and what it leaves alone.
. "$(dirname "$0")/common.sh"

# links_are JSON: whether the client's paths are on these interfaces, best first.
links_are() {
    peer_is client "[.paths[].interface] == $1"
}

# The kernel's settings, but for those of the tunnel's own device.
network_sysctls() {
    on client sysctl --all --pattern '^net\.ipv[46]\.(conf|ip_|fwmark)' 2>/dev/null |
        grep -v dtlsvpn
}

test_links_are_found_and_verified_under_strict_rp_filter() {
    three_link_network
    network_sysctls >before
    expect grep -x 'net.ipv4.conf.all.rp_filter = 1' before
    tunnel_up
    await_links eth0 wlan0 wwan0
    expect links_are '["eth0", "wlan0", "wwan0"]'
    expect peer_is client '[.paths[].metered] == [false, false, true]'
    expect peer_is client '.paths | .[1].rtt_ms >= 20 and .[2].rtt_ms >= 100'
    network_sysctls | expect diff before -
}

test_preferred_link_outranks_the_routing_table() {
    two_link_network
    tunnel_up --set 'prefer=wl*'
    await_links wlan0 eth0
    expect links_are '["wlan0", "eth0"]'
}

test_preference_follows_a_reload() {
    two_link_network
    tunnel_up
    await_links eth0 wlan0
    sed -i '1i prefer = wlan0' client.conf
    control client reload
    wait_for links_are '["wlan0", "eth0"]'
    await_links wlan0 eth0
    expect_one_handshake
}

test_excluded_link_is_not_used_even_as_the_last() {
    two_link_network
    count used cable prerouting udp dport 4433
    tunnel_up --set 'exclude=eth*'
    expect links_are '["wlan0"]'
    black_hole wifi
    expect not reaches client "$TUNNEL_SERVER"
    wait_for logged client stalled
    expect not has_counted used cable
}

test_exclude_that_matches_the_only_link_is_named() {
    nat_network
    tunnel_files
    tunnel_start client --set 'exclude=eth*'
    wait_for logged client "eth0 has a route to the server, but the profile's 'exclude' matches it"
    expect peer_is client '.problem | test("eth0.*exclude")'
    unlease router
    wait_for peer_is client '.problem | test("no link has a route")'
}

# Whether ten keep-alives pass on the cable with none on Wi-Fi. A hiccup wakes every standby, so
# this may take some tries.
wifi_rests() {
    local before
    before=$(link_counts wifi .up.packets)
    wait_for carried_more cable "$(($(link_counts cable .up.packets) + 10))"
    not carried_more wifi "$before"
}

# carried_more LINK PACKETS
carried_more() {
    (($(link_counts "$1" .up.packets) > $2))
}

test_only_a_metered_standby_is_left_cold() {
    two_link_network
    set_sysctl wifi net.ipv6.conf.wan.disable_ipv6=1
    tunnel_up --set keepalive=100ms --set 'metered=wl*'
    await_links eth0 wlan0
    expect peer_is client '[.paths[].metered] == [false, true]'
    wait_for wifi_rests

    stop client
    tunnel_start client --set keepalive=100ms --set 'metered=wl*' --set unmetered=wlan0
    await_links eth0 wlan0
    wait_for logged client 'MTU of wlan0'
    expect peer_is client '[.paths[].metered] == [false, false]'
    expect not wifi_rests
}

test_useless_links_and_unrelated_changes_cause_nothing() {
    local socket
    two_link_network - 4
    tunnel_up
    socket=$(active_path client local)
    stream_start

    # A link with no way out, as a container bridge is.
    add_host container
    add_cable client bridge0 container eth0
    add_address client bridge0 172.17.0.1/16
    ip -n client route add 172.18.0.0/16 via 172.17.0.2
    # More addresses and routes on the link in use.
    add_address client wlan0 192.168.2.99/24 fd00:2::99/64
    ip -n client route add 172.19.0.0/16 via 192.168.2.1
    # A better link that leads nowhere.
    black_hole cable
    lease cable
    wait_for path_is eth0 down
    expect links_are '["eth0", "wlan0"]'
    ip -n client link delete bridge0
    unlease cable
    wait_for links_are '["wlan0"]'

    expect_whole_stream
    expect peer_is client ".handovers == 0 and .paths[0].local == \"$socket\""
    expect_one_handshake
}

run_tests "$@"
