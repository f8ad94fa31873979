#!/usr/bin/env bash
# One link, on which the client's or the server's address changes.
. "$(dirname "$0")/common.sh"

# server_sees PREFIX: whether the client's active address and port begin so.
server_sees() {
    active_path_is server ".remote | startswith(\"$1\")"
}

test_connection_outlives_its_nat_mapping_and_public_address() {
    nat_network delay=5
    tunnel_up
    stream_start
    rebind router
    wait_for server_sees 198.18.1.2:101
    change_public_address router
    wait_for server_sees 198.18.1.3:
    expect_whole_stream
    expect_one_handshake
    expect logged server 'handover from 198.18.1.2:.* to 198.18.1.3:.*new address'
}

test_nat_rebinds_while_only_the_server_sends() {
    nat_network delay=5
    tunnel_up
    stream_start up=0
    wait_for peer_is client '.rx_bytes > 10000' # enough for the client to know it for a steady flow
    rebind router
    wait_for server_sees 198.18.1.2:101
    stop stream
    expect result_is stream '.down | .recovered and .lost == 0 and .duplicated == 0'
    expect_one_handshake
}

test_connection_outlives_the_address_of_the_client() {
    nat_network delay=5
    tunnel_up
    stream_start
    renumber_client
    wait_for active_path_is client '.local | startswith("192.168.1.3:")'
    expect_whole_stream
    expect_one_handshake
}

# Keeps in `datagram` the next one that reaches the server, if it holds a ping of 500 bytes.
capture_ping() {
    on server timeout 1 socat -u IP4-RECVFROM:17 - | tail -c +9 >datagram
    (($(wc -c <datagram) > 528 && $(wc -c <datagram) < 600))
}

test_datagram_replayed_from_another_address_moves_nothing() {
    needs socat
    local home before
    nat_network
    count replies server output ip daddr 203.0.113.254
    tunnel_up
    spawn ping client ping -q -i 0.05 -w "$PATIENCE" -s 500 "$TUNNEL_SERVER"
    wait_for capture_ping
    crash ping
    home=$(active_path server remote) before=$(status server .drops.replayed)

    stream_start
    on internet socat -u OPEN:datagram "UDP4-SENDTO:$SERVER:4433"
    wait_for status_is server ".drops.replayed > $before"
    { head -c -16 datagram && head -c 16 /dev/zero; } >altered
    on internet socat -u OPEN:altered "UDP4-SENDTO:$SERVER:4433"
    wait_for status_is server '.drops.unauthenticated == 1'
    expect_whole_stream
    expect peer_is server ".handovers == 0 and [.paths[].remote] == [\"$home\"]"
    expect not has_counted replies server
}

test_fresh_socket_gets_past_a_firewall_that_turns_against_the_port() {
    local blocked
    nat_network
    tunnel_up
    blocked=$(active_path client local)
    black_hole router udp sport "${blocked##*:}"
    wait_for reaches client "$TUNNEL_SERVER"
    expect active_path_is client ".local != \"$blocked\""
}

test_fresh_lookup_finds_a_server_whose_name_has_moved() {
    nat_network
    use_lab_dns
    name_server "$SERVER"
    tunnel_files --endpoint "$SERVER_NAME"
    start_both
    add_address server eth0 203.0.113.2/24
    ip -n server address delete "$SERVER/24" dev eth0
    name_server 203.0.113.2
    wait_for reaches client "$TUNNEL_SERVER"
    expect active_path_is client '.remote == "203.0.113.2:4433"'
}

# The server has three addresses, of which only the last answers at first, and then only the second.
race_and_fail_over() {
    add_address server eth0 203.0.113.2/24
    black_hole router ip daddr "$SERVER"
    black_hole router meta nfproto ipv6
    start_both
    expect active_path_is client '.remote == "203.0.113.2:4433"'
    expect peer_is client '.paths | length == 3'

    stream_start
    on router nft 'flush chain inet router faults;' \
        'add rule inet router faults meta nfproto ipv4 drop'
    wait_for active_path_is client ".remote == \"[$SERVER6]:4433\""
    expect_whole_stream
    expect_one_handshake
}

test_endpoints_are_raced_and_used_for_failover() {
    nat_network delay=5
    tunnel_files --endpoint "$SERVER" --endpoint "[$SERVER6]" --endpoint 203.0.113.2
    race_and_fail_over
}

test_addresses_of_a_name_are_raced_and_used_for_failover() {
    nat_network delay=5
    use_lab_dns
    name_server "$SERVER" "$SERVER6" 203.0.113.2
    tunnel_files --endpoint "$SERVER_NAME"
    race_and_fail_over
}

run_tests "$@"
