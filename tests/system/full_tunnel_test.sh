#!/usr/bin/env bash
# A client that sends everything through the tunnel, on networks that try to make it do otherwise.
. "$(dirname "$0")/client_host.sh"

test_everything_stays_in_the_tunnel_across_handovers_and_the_host_is_restored() {
    wide_network
    remember_client
    full_tunnel_up
    watch_for_leaks
    await_links eth0 wlan0
    wait_for reaches_far
    try_to_leak
    expect is_stopped client "$GATEWAY"
    # Only our sockets go round the tunnel, and not all that is for the server's address.
    expect reaches client "$SERVER"
    expect transfers client internet "$FAR" 200000

    black_hole cable
    wait_for path_is wlan0 active
    wait_for reaches_far
    mend cable
    expect not has_leaked
    expect_one_handshake

    stop client
    expect is_restored client
    wait_for reaches_far
    expect has_leaked
}

test_more_specific_local_routes_take_nothing_out_of_the_tunnel() {
    wide_network
    full_tunnel_up --set local-lan=on
    watch_for_leaks
    # As DHCP can bring them: by a gateway, as a route on the link, and as the link's own network.
    ip -n client -batch - <<ROUTES
route add $FAR/32 via $GATEWAY
route add $FAR6/128 via $GATEWAY6
route add 192.0.2.0/25 dev eth0
address add 192.0.2.9/24 dev wlan0
route add $TUNNEL_SERVER/32 dev eth0
route add 10.0.0.0/8 dev eth0
ROUTES
    expect prints "via $GATEWAY dev eth0" ip -n client route show "$FAR/32"
    wait_for prints 'throw 10.0.0.0/8' ip -n client route show table all
    wait_for reaches_far
    wait_for reaches client "$TUNNEL_SERVER"
    expect not has_leaked
}

test_no_packet_loops_into_the_tunnel_when_the_uplinks_are_deleted() {
    wide_network
    full_tunnel_up
    count looped client postrouting oifname dtlsvpn0 udp dport 4433
    start traffic client sh -c "trap 'kill \$!; exit 0' TERM; ping -qi 0.01 -w 60 $FAR & wait"
    ip -n client link delete eth0
    wait_for path_is wlan0 active
    ip -n client link delete wlan0
    wait_for logged client 'no link has a route'
    attach client eth1 cable
    lease cable
    wait_for path_is eth1 active
    wait_for reaches client "$FAR"
    expect not has_counted looped client
}

test_tunnel_with_ipv4_only_leaks_no_ipv6() {
    wide_network
    # The tunnel itself runs over IPv6, through the reverse-path filter that some firewalls have.
    on client nft 'add table ip6 strict; add chain ip6 strict arriving { type filter hook' \
        'prerouting priority 0; meta l4proto udp fib saddr . iif oif missing drop; }'
    on server dtlsvpn init --dir server --network 10.77.0.0/16 --endpoint "[$SERVER6]" &>setup.log
    tunnel_add client --full-tunnel
    start_both
    watch_for_leaks
    wait_for reaches client "$FAR"
    # At once, so that programs go on to IPv4.
    expect refuses 2 'connect: ' ip netns exec client ping -c 1 "$FAR6"
    try_to_leak

    set_sysctl client net.ipv6.conf.dtlsvpn0.disable_ipv6=1
    expect is_stopped client "$FAR6"
    expect not has_leaked
}

# acknowledged COUNT: whether the DHCP client has had so many answers.
acknowledged() {
    (($(grep -c 'lease of .* obtained' dhcp-client.log) >= $1))
}

test_dhcp_and_neighbour_discovery_keep_working() {
    local address
    needs dnsmasq busybox
    wide_network
    full_tunnel_up --set kill-switch=on
    start dhcp cable dnsmasq --no-daemon --conf-file=/dev/null --port=0 --interface=lan --no-ping \
        --dhcp-range=192.168.1.2,192.168.1.2 --leasefile-ro
    wait_for logged dhcp 'IP range'
    start dhcp-client client busybox udhcpc -f -i eth0 -s /bin/true -t 30 -T 1
    wait_for acknowledged 1
    count renewals cable prerouting ip daddr "$GATEWAY" udp dport 67
    signal dhcp-client USR1
    wait_for acknowledged 2
    expect has_counted renewals cable
    # Other DHCP clients leave the choice of the link to the routing table.
    expect prints 'dev eth0' ip -n client route get "$GATEWAY" ipproto udp sport 68 dport 67

    # The router asks first, as it does when its entries have aged.
    ip -n cable neighbour flush dev lan
    for address in 192.168.1.2 fd00:1::2; do
        expect is_stopped cable "$address"
        wait_for prints REACHABLE ip -n cable neighbour show "$address"
    done
    ip -n client neighbour flush all
    wait_for reaches_far
}

test_local_lan_is_a_setting_that_follows_a_reload_and_the_links() {
    wide_network
    full_tunnel_up
    expect is_stopped cable 192.168.1.2
    # A network manager still finds its gateway on the link.
    ip -n client route add 172.19.0.0/16 via "$GATEWAY"
    expect prints 'dev eth0' ip -n client route show 172.19.0.0/16
    sed -i '/^local-lan/d; 1i local-lan = on' client.conf
    control client reload
    wait_for reaches client "$GATEWAY"
    wait_for reaches client "$GATEWAY6"
    wait_for reaches cable 192.168.1.2
    count discovery cable prerouting ip daddr 224.0.0.251
    reaches client 224.0.0.251 -W 0.1 || true
    wait_for has_counted discovery cable
    expect is_stopped client "$FAR" -I eth0

    add_address cable lan 172.20.0.1/24
    add_address client eth0 172.20.0.2/24
    wait_for reaches client 172.20.0.1
    ip -n client address delete 172.20.0.2/24 dev eth0
    wait_for not prints 172.20.0 host_state client
}

is_as_configured() {
    host_state client | sort | diff configured -
}

test_what_a_network_manager_deletes_is_put_back() {
    local version
    wide_network
    tunnel_init --route "$SERVER_SITE"
    tunnel_add client --full-tunnel
    start_both
    await_links eth0 wlan0
    watch_for_leaks
    on client nft flush ruleset # which leaves the daemon's own tables alone
    wait_for logged client 'kill switch .* is set again'
    host_state client | sort >configured

    signal client STOP
    for version in -4 -6; do
        ip -n client "$version" rule flush protocol 211
        ip -n client "$version" route flush table all protocol 211
    done
    ip -n client address flush dev dtlsvpn0
    expect is_stopped client "$FAR"
    expect is_stopped client "$FAR6"
    signal client CONT

    wait_for is_as_configured
    wait_for reaches_far
    expect not has_leaked
}

test_killed_client_without_a_kill_switch_leaves_a_working_host_and_the_next_start_cleans_up() {
    wide_network
    remember_client
    full_tunnel_up --set local-lan=on --set kill-switch=off
    crash_daemon client
    wait_for reaches_far
    expect not is_restored client
    tunnel_start client --set full-tunnel=off
    stop client
    expect is_restored client
}

test_second_full_tunnel_is_refused_and_disturbs_nothing() {
    wide_network
    full_tunnel_up
    watch_for_leaks
    expect refuses 1 'another daemon has a full tunnel' \
        ip netns exec client dtlsvpnd --control second.sock client.conf
    wait_for reaches_far
    expect not has_leaked
}

run_tests "$@"
