#!/usr/bin/env bash
# Containers on a client, and hosts behind it.
. "$(dirname "$0")/client_host.sh"

# The client is the router of `client-site`, and masquerades it on any other link.
add_lan() {
    add_site client "${CLIENT_SITE%.*}"
    on client nft 'add table ip lan; add chain ip lan nat { type nat hook postrouting priority 100;' \
        'iifname lan oifname != lan masquerade; }'
}

test_containers_go_through_a_full_tunnel_and_the_host_reaches_them() {
    wide_network
    full_tunnel_up
    watch_for_leaks
    add_container
    wait_for reaches_far container
    wait_for reaches client 172.17.0.2
    wait_for reaches client fd17::2
    expect reaches container 172.17.0.1
    expect is_stopped container "$GATEWAY"
    expect is_stopped container "$GATEWAY6"
    try_to_leak

    crash_daemon client
    expect is_stopped container "$FAR"
    expect is_stopped container "$FAR6"
    expect reaches client 172.17.0.2
    expect not has_leaked
}

test_bridge_is_no_longer_for_containers_once_it_leads_outside() {
    wide_network
    add_container
    full_tunnel_up
    expect reaches client 172.17.0.2
    ip -n client route add 0.0.0.0/1 via 172.17.0.2
    wait_for is_stopped client 172.17.0.2
    ip -n client route delete 0.0.0.0/1
    wait_for reaches client 172.17.0.2
    ip -n client link add wire up master docker0 type vxlan id 1 dstport 4789
    wait_for is_stopped client 172.17.0.2
}

test_containers_inside_a_pushed_route_keep_working() {
    wide_network
    add_container
    add_address server lo 172.20.0.1/32
    tunnel_files --route 172.16.0.0/12
    start_both
    expect logged client 'route 172.16.0.0/12 covers .*172.17.0.0/16 on docker0; the containers'
    expect reaches client 172.17.0.2
    expect reaches container 172.20.0.1
    expect reaches container "$FAR"
}

test_hosts_behind_the_client_are_answered_but_not_called() {
    wide_network
    add_lan
    echo_server client 22
    full_tunnel_up
    watch_for_leaks
    expect reaches client-site "$FAR"
    expect echoes client-site TCP:10.1.0.1:22
    count called client-site input icmp type echo-request
    expect is_stopped client 10.1.0.2
    expect is_stopped client 10.1.0.2 -I lan
    expect not has_counted called client-site
    expect is_stopped client-site "$GATEWAY"
    # What is too large for the tunnel is refused in words.
    reaches client-site "$FAR" -M "do" -s 1450 -W 0.1 2>/dev/null || true
    wait_for prints 'mtu 1400' ip -n client-site route get "$FAR"
    expect not has_leaked
}

test_neighbour_on_an_uplink_can_use_neither_the_tunnel_nor_a_container() {
    wide_network
    add_container
    on client nft add rule inet docker out masquerade
    full_tunnel_up
    watch_for_leaks
    ip -n cable route add "$FAR/32" via 192.168.1.2
    ip -n cable route add 172.17.0.0/16 via 192.168.1.2
    expect is_stopped cable "$FAR" -W 0.5
    expect is_stopped cable 172.17.0.2 -W 0.5
    expect not has_leaked
}

test_mss_is_clamped_for_a_site_that_drops_icmp() {
    local address
    wide_network
    add_container
    full_tunnel_up
    head -c 200000 /dev/urandom >sent
    spawn site internet socat -U TCP6-LISTEN:80,fork OPEN:sent
    wait_for listens internet 80
    wait_for reaches_far container
    on internet nft 'add table inet site; add chain inet site in { type filter hook input priority 0;' \
        'icmp type destination-unreachable drop; icmpv6 type packet-too-big drop; }'
    count oversized internet input tcp option maxseg size gt 1360
    for address in "$FAR" "[$FAR6]"; do
        on container socat -u -T "$PATIENCE" "TCP:$address:80" STDOUT >received
        expect cmp sent received
    done
    expect not has_counted oversized internet
}

test_inside_links_stay_so_beside_a_link_local_gateway_and_a_router_behind_them() {
    wide_network
    unlease wifi
    add_address cable lan fe80::1/64
    ip -n client -6 route replace default via fe80::1 dev eth0 metric 100
    add_container
    add_lan
    ip -n client route add 192.168.0.0/16 via 10.1.0.2
    tunnel_init --endpoint "[$SERVER6]" --endpoint "$SERVER"
    tunnel_add client --full-tunnel
    start_both
    wait_for status_is client '.host | .uplinks == ["eth0"] and (.inside | sort) == ["docker0", "lan"]'
    expect reaches client 172.17.0.2
    expect reaches client-site 10.1.0.1
}

test_tool_that_restores_and_saves_connection_marks_leaves_containers_in_the_tunnel() {
    wide_network
    add_container
    echo_server internet 80
    on client nft 'add table ip qos;' \
        'add chain ip qos in { type filter hook prerouting priority mangle; meta mark set ct mark; };' \
        'add chain ip qos out { type filter hook postrouting priority mangle; ct mark set meta mark; }'
    full_tunnel_up
    watch_for_leaks
    open_session web container "TCP:$FAR:80"
    expect not has_leaked
}

run_tests "$@"
