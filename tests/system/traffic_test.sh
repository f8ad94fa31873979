#!/usr/bin/env bash
# What becomes of inner packets: ECN, a link that pushes back or loses GSO batches, and other clients.
. "$(dirname "$0")/common.sh"

readonly OTHER=10.77.0.3 OTHER6=fd77::3

# ecn_crosses ENDPOINT OUTER-FAMILY INNER-ADDRESS INNER-FAMILY: the families as nft names them.
ecn_crosses() {
    local outer=$2 address=$3 inner=$4 mark='ip ecn set ce'
    [[ $outer == ip ]] || mark='@nh,0,16 set 0x6030' # newer kernels refuse `ip6 ecn set`
    direct_network
    tunnel_files --endpoint "$1"
    start_both
    count copied server prerouting iifname eth0 "$outer" ecn ect0
    count marked server prerouting iifname dtlsvpn0 "$inner" ecn ce
    expect reaches client "$address"
    expect not has_counted copied server
    expect reaches client "$address" -Q 2
    expect has_counted copied server
    expect not has_counted marked server

    # A congested router, which marks large packets whether or not they can take it.
    on server nft "add table inet congested; add chain inet congested in" \
        "{ type filter hook prerouting priority 0; }; add rule inet congested in" \
        "iifname eth0 udp length gt 500 $mark"
    expect reaches client "$address" -Q 2 -s 600
    expect has_counted marked server
    expect not reaches client "$address" -s 600
    expect status_is server '.drops.congestion >= 1'
}

test_ecn_of_ipv6_crosses_ipv4_and_a_mark_comes_in_or_drops_the_packet() {
    ecn_crosses "$SERVER" ip "$TUNNEL_SERVER6" ip6
}

test_ecn_of_ipv4_crosses_ipv6_and_a_mark_comes_in_or_drops_the_packet() {
    ecn_crosses "[$SERVER6]" ip6 "$TUNNEL_SERVER" ip
}

test_upload_is_held_back_in_the_daemon_and_not_in_the_links_queue() {
    needs tc
    direct_network
    tunnel_up
    on client tc qdisc add dev eth0 root tbf rate 5mbit burst 4k limit 1m
    start flood - lab-stream client "$TUNNEL_CLIENT" server "$TUNNEL_SERVER" up=2000 down=0 size=1300
    wait_for status_is client '.drops.congestion > 1000'
    expect test "$(on client tc -s -j qdisc show dev eth0 | jq '.[0].drops')" = 0
    expect on client ping -nq -c 10 -i 0.02 -w "$PATIENCE" "$TUNNEL_SERVER"
    stop flood
}

# gives_up_offload HOST PEER ADDRESS: until then, each transfer gets through by retransmission.
gives_up_offload() {
    expect transfers "$@"
    logged "$1" 'offloaded sends vanish'
}

# veth passes an offloaded send on whole, so a filter by size takes those and nothing else.
test_offloaded_sends_that_vanish_are_given_up_with_one_line_at_each_end() {
    local host
    nat_network
    black_hole router meta length gt 1500
    tunnel_up
    wait_for gives_up_offload client server "$TUNNEL_SERVER"
    wait_for gives_up_offload server client "$TUNNEL_CLIENT"
    expect transfers client server "$TUNNEL_SERVER"
    expect transfers server client "$TUNNEL_CLIENT"
    for host in client server; do
        expect test "$(grep -c 'offloaded sends vanish' "$host.log")" = 1
    done
    expect_one_handshake
}

test_clients_reach_each_other_only_if_allowed_whether_or_not_the_server_forwards() {
    nat_network
    add_client other other-router
    tunnel_init
    tunnel_add client --allow any
    tunnel_add other --allow any
    start_both
    tunnel_start other
    await_tunnel other
    forwarding server
    expect not reaches client "$OTHER"
    expect not reaches client "$OTHER6"
    expect status_is server '.drops.client_to_client == 2'

    set_sysctl server net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0
    sed -i '1i client-to-client = on' server/server.conf
    control server reload
    wait_for reaches client "$OTHER"
    expect transfers client other "$OTHER6"
    expect_one_handshake
}

run_tests "$@"
