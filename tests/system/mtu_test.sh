#!/usr/bin/env bash
# The search for a path's MTU.
. "$(dirname "$0")/mtu.sh"

# finds UP DOWN [OPTION OF INIT...]
finds() {
    set_link router "up-mtu=$1" "down-mtu=$2"
    watch_fragments
    tunnel_files "${@:3}"
    start_both
    await_mtu "$1" "$2"
    expect_no_fragments
}

test_mtu_is_found_to_the_byte_in_each_direction() {
    nat_network delay=1
    finds 1300 1437
}

test_smallest_mtu_is_found() {
    nat_network delay=1
    finds 576 577
}

test_mtu_is_found_over_ipv6() {
    nat_network delay=1
    finds 1499 1280 --endpoint "[$SERVER6]"
}

test_jumbo_mtu_is_found() {
    local port
    nat_network delay=1
    for port in client:eth0 router:{lan,wan} internet:to-{router,server} server:eth0; do
        ip -n "${port%:*}" link set "${port#*:}" mtu 9000
    done
    finds 9000 8191
}

test_loss_is_not_mistaken_for_a_limit() {
    nat_network delay=1 loss=10
    finds 1300 1437
    expect test "$(grep -ho 'MTU of .* is .*' client.log | grep -cv 'is 1300$')" = 0
}

stalls_under_a_ping() {
    not reaches client "$TUNNEL_SERVER" && logged client stalled
}

test_outage_during_the_search_is_not_mistaken_for_a_limit() {
    nat_network delay=1 mtu=1400
    black_hole router quota over 8000 bytes # enough for the handshake and the first few probes
    tunnel_files
    tunnel_start server
    tunnel_start client
    wait_for stalls_under_a_ping
    expect not logged client 'the MTU of'
    mend router
    await_mtu 1400
    expect test "$(grep -ho 'MTU of .* is .*' client.log server.log | grep -cv 'is 1400$')" = 0
}

# big_certificate FILE: for the key in that file, and larger than any datagram.
big_certificate() {
    openssl req -x509 -key "$1" -subj /CN=big -addext "nsComment=$(printf '%03000d' 0)"
}

test_handshake_larger_than_a_datagram_needs_no_ip_fragments() {
    needs openssl
    nat_network delay=1 mtu=576
    watch_fragments
    tunnel_files
    big_certificate client.conf >big.pem
    big_certificate server/server.conf >server/big.pem
    start_both --set certificate=big.pem
    expect test "$(link_counts router '[.up.bytes, .down.bytes] | min')" -gt 3000
    expect_no_fragments
}

run_tests "$@"
