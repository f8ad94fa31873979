#!/usr/bin/env bash
# The data path: ciphers, keys and offloads.
. "$(dirname "$0")/common.sh"

readonly AES=ECDHE-ECDSA-AES128-GCM-SHA256 CHACHA20=ECDHE-ECDSA-CHACHA20-POLY1305

# expect_suite SERVER'S-CIPHER CLIENT'S-CIPHER SUITE
expect_suite() {
    local host
    tunnel_start server --set "cipher=$1"
    tunnel_start client --set "cipher=$2"
    await_tunnel
    for host in server client; do
        expect peer_is "$host" ".layers | map([.suite, .group]) == [[\"$3\", \"X25519\"]]"
    done
    expect transfers client server "$TUNNEL_SERVER"
    stop_both
}

test_chacha20_is_used_when_either_end_asks_for_it() {
    local automatic=$CHACHA20
    ! grep -qw aes /proc/cpuinfo || automatic=$AES
    direct_network
    tunnel_files
    expect_suite auto auto "$automatic"
    expect_suite aes aes "$AES"
    expect_suite aes chacha20 "$CHACHA20"
    expect_suite chacha20 aes "$CHACHA20"
}

test_keys_are_renewed_under_a_stream_with_no_loss() {
    nat_network delay=5
    tunnel_up --set renew-keys=1s
    stream_start up=500 down=500
    wait_for peer_is client ".handshakes >= $(status client '.peers[0].handshakes') + 3"
    expect_whole_stream
    expect logged client 'keys renewed'
    expect logged server 'keys renewed'
    expect not logged client disconnected
}

test_key_log_gets_the_same_secret_at_both_ends() {
    direct_network
    tunnel_files
    echo '# kept' >client.keys
    tunnel_start server --keylog server.keys
    tunnel_start client --keylog client.keys --set renew-keys=1s
    wait_for peer_is client '.handshakes >= 2'
    stop_both
    local label
    for label in DTLSVPN_HANDSHAKE_SECRET CLIENT_RANDOM; do
        expect test "$(grep -Ex "$label [0-9a-f]{64} [0-9a-f]{96}" server.keys |
            grep -cFx -f client.keys)" -ge 2
    done
    expect grep -x '# kept' client.keys
    expect test "$(stat -c %a server.keys)" = 600
    expect logged server 'warning: .*server\.keys can decrypt'
}

# Over both IP versions and both ways, counting the packets that only an offload can make.
transfer_with() {
    local host
    needs ethtool
    nat_network
    for host in client server; do
        count coalesced "$host" prerouting iifname dtlsvpn0 meta length gt 1500
        count bundled "$host" postrouting oifname eth0 meta length gt 1500
    done
    tunnel_files
    start_both "$@"
    expect transfers client server "$TUNNEL_SERVER" 10000000
    expect transfers server client "$TUNNEL_CLIENT" 10000000
    expect transfers client server "$TUNNEL_SERVER6" 10000000
    expect transfers server client "$TUNNEL_CLIENT6" 10000000
    for host in client server; do
        expect status_is "$host" '.drops | .malformed + .unauthenticated + .bad_packet == 0'
        # TCP would mend a wrong checksum by sending again, so ask the kernel.
        expect prints '^TcpInCsumErrors +0 ' on "$host" nstat -asz TcpInCsumErrors
    done
}

# used COUNTER, unused COUNTER: at both ends.
used() {
    has_counted "$1" client && has_counted "$1" server
}

unused() {
    ! has_counted "$1" client && ! has_counted "$1" server
}

test_tcp_arrives_intact_with_all_offloads() {
    transfer_with
    expect prints '^tcp-segmentation-offload: on' on client ethtool -k dtlsvpn0
    expect used coalesced
    expect used bundled
}

test_tcp_arrives_intact_without_tun_offload() {
    transfer_with --set tun-offload=off
    expect unused coalesced
    expect prints '^tcp-segmentation-offload: off' on client ethtool -k dtlsvpn0
}

test_tcp_arrives_intact_without_udp_gso() {
    transfer_with --set udp-gso=off
    expect unused bundled
    expect used coalesced
}

test_tcp_arrives_intact_without_udp_gro() {
    transfer_with --set udp-gro=off
    expect used bundled
}

run_tests "$@"
