#!/usr/bin/env bash
# A client beside tools that have marks, rules and networks of their own; `bypass` and `route`.
. "$(dirname "$0")/client_host.sh"

# add_overlay: as Tailscale sets itself up, with a peer 100.64.0.2 that is the host `internet`.
add_overlay() {
    local port=41641
    needs socat
    spawn overlay-peer internet socat "UDP-LISTEN:$port,bind=$FAR" \
        TUN:100.64.0.2/24,tun-name=tailscale0,iff-no-pi,iff-up
    wait_for listens internet "$port"
    printf 'rule add %s\n' 'priority 5210 fwmark 0x80000/0xff0000 lookup main' \
        'priority 5270 lookup 52' | ip -n client -batch -
    # Option 36 is SO_MARK.
    spawn overlay client socat "UDP:$FAR:$port,setsockopt-listen=1:36:i524288" \
        TUN:100.64.0.1/32,tun-name=tailscale0,iff-no-pi,iff-up
    wait_for ip -n client route add 100.64.0.2 dev tailscale0 table 52
    wait_for reaches client 100.64.0.2
}

test_bypass_spares_an_overlay_network_and_its_sockets() {
    wide_network
    add_overlay
    full_tunnel_up --set 'bypass=tailscale*'
    watch_for_leaks 'udp dport 41641'
    expect reaches client 100.64.0.2
    expect reaches internet 100.64.0.1
    expect status_is client '.host.bypass == ["tailscale*"]'
    try_to_leak
    crash_daemon client
    expect reaches client 100.64.0.2
    expect is_stopped client "$FAR"
    expect not has_leaked
}

test_overlay_that_is_not_named_opens_nothing() {
    wide_network
    add_overlay
    full_tunnel_up
    watch_for_leaks
    expect is_stopped client 100.64.0.2
    expect is_stopped client "$FAR" -m 524288 -I eth0
    expect not has_leaked
}

# As mwan3 does: early rules, and marks that overwrite the whole of any other.
add_multi_wan_policy() {
    ip -n client route add default via "$GATEWAY" table 1
    ip -n client rule add priority 2001 fwmark 0x100/0x3f00 lookup 1
    on client nft 'add table ip mwan; add chain ip mwan out { type route hook output priority mangle;' \
        'meta mark set 0x100; }'
}

test_earlier_rules_and_rewritten_marks_take_nothing_out_of_a_full_tunnel() {
    wide_network
    full_tunnel_up
    watch_for_leaks
    add_multi_wan_policy
    count foreign client postrouting oifname dtlsvpn0 meta mark 0x100
    wait_for reaches_far
    on client nft 'add chain inet foreign late { type filter hook postrouting priority 0;' \
        'udp dport 4433 meta mark & 0xffffff != 0x100 drop; }'
    expect reaches client "$FAR"
    expect has_counted foreign client
    try_to_leak
    expect not has_leaked
    ip -n client rule delete priority 2001
    wait_for prints '^4450:' ip -n client rule
}

test_earlier_rules_take_nothing_out_of_a_split_tunnel() {
    wide_network
    add_multi_wan_policy
    remember_client
    tunnel_files --route "$FAR/32"
    start_both
    watch_for_leaks
    expect reaches client "$FAR"
    expect not has_leaked
    stop client
    expect is_restored client
}

# while_daemon_is_held COMMAND...: each session sends meanwhile, and lives.
while_daemon_is_held() {
    local session
    signal client STOP
    "$@"
    for session in own own6 behind; do
        echo meanwhile >>"$session.in"
    done
    wait_for has_retransmitted client 2
    wait_for has_retransmitted container 1
    signal client CONT
    for session in own own6 behind; do
        expect_echo "$session"
    done
}

# has_retransmitted HOST SOCKETS: whether so many have something that they cannot get rid of.
has_retransmitted() {
    (($(on "$1" ss -Htn state established | awk '$2 > 0' | wc -l) >= $2))
}

delete_rules() {
    ip -n client -4 rule flush protocol 211
    ip -n client -6 rule flush protocol 211
}

test_connections_survive_deleted_rules_and_a_device_that_is_set_down() {
    wide_network
    add_container
    full_tunnel_up
    watch_for_leaks
    echo_server internet 80
    open_session own client "TCP:$FAR:80"
    open_session own6 client "TCP:[$FAR6]:80"
    open_session behind container "TCP:$FAR:80"
    while_daemon_is_held delete_rules
    while_daemon_is_held ip -n client link set dtlsvpn0 down
    expect not has_leaked
}

test_standby_passes_a_strict_ipv6_reverse_path_filter() {
    wide_network
    # firewalld's default.
    on client nft 'add table inet strict; add chain inet strict arriving { type filter hook' \
        'prerouting priority 10; icmpv6 type { nd-router-advert, nd-neighbor-solicit } accept;' \
        'meta nfproto ipv6 fib saddr . mark . iif oif missing drop; }'
    tunnel_init --endpoint "[$SERVER6]"
    tunnel_add client --full-tunnel
    start_both
    watch_for_leaks
    await_links eth0 wlan0
    unplug cable
    wait_for path_is wlan0 active
    wait_for reaches_far
    expect not has_leaked
}

test_bypassed_networks_stay_outside_the_tunnel_and_the_kill_switch() {
    wide_network
    add_container
    add_address internet lo 192.0.2.2/32 192.0.2.129/32
    tunnel_init --route 192.0.0.0/16 --route 192.0.2.0/28
    tunnel_add client --full-tunnel
    tunnel_start server
    tunnel_start client --set 'bypass=192.0.2.0/24, 10.0.0.0/8' --set route=192.0.2.128/25
    await_tunnel
    watch_for_leaks "ip daddr $FAR"
    count direct cable prerouting ip daddr "$FAR"
    expect reaches client "$FAR"
    expect reaches container "$FAR"
    expect has_counted direct cable 2
    expect reaches client 192.0.2.129
    expect prints 'dev dtlsvpn0' ip -n client route get 192.0.3.1

    crash_daemon client
    expect reaches client "$FAR"
    expect is_stopped client 192.0.2.129
    expect is_stopped client "$TUNNEL_SERVER"
    expect not has_leaked
}

test_route_and_bypass_follow_a_reload_in_a_split_tunnel() {
    wide_network
    remember_client
    tunnel_init
    tunnel_add client --allow any
    start_both
    sed -i '1i route = 192.0.2.0/24, 2001:db8:ff::/64' client.conf
    control client reload
    wait_for prints 'dev dtlsvpn0' ip -n client route get "$FAR6"
    watch_for_leaks
    wait_for reaches_far
    expect not has_leaked
    expect status_is client '.host.routes == ["192.0.2.0/24", "2001:db8:ff::/64"]'

    sed -i "1i bypass = $FAR" client.conf
    control client reload
    wait_for prints 'dev eth0' ip -n client route get "$FAR"
    expect reaches client "$FAR"
    expect has_leaked
    expect prints 'dev dtlsvpn0' ip -n client route get 192.0.2.2
    stop client
    expect is_restored client
}

test_route_with_the_tunnels_metric_opens_no_link() {
    wide_network
    ip -n client route add 192.0.2.0/24 dev wlan0 metric 1000000
    full_tunnel_up
    watch_for_leaks
    expect reaches client "$FAR"
    expect is_stopped client 192.168.2.1 -I wlan0
    expect not has_leaked
}

run_tests "$@"
