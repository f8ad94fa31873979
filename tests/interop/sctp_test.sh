#!/usr/bin/env bash
# A transport that the tunnel knows nothing of, by usrsctp, as IP protocol 132.
. "$(dirname "$0")/../system/common.sh"

readonly SCTP_PEER=$BUILD_DIR/tests/interop/sctp-peer
# The type of a packet's first chunk, and two of its values.
readonly CHUNK='meta l4proto 132 @th,96,8' INIT=1 ABORT=6

# crosses_a_handover CLIENT'S-ADDRESS SERVER'S-ADDRESS
crosses_a_handover() {
    local host
    needs "$SCTP_PEER"
    two_link_network
    tunnel_up
    await_links eth0 wlan0
    wait_for reaches client "$2"
    # A kernel with SCTP of its own would abort an association that it does not know.
    for host in client server; do
        on "$host" nft "add table inet mute;" \
            "add chain inet mute out { type filter hook output priority 0; $CHUNK $ABORT drop; }"
    done
    count carried server prerouting iifname dtlsvpn0 meta l4proto 132
    spawn echo server "$SCTP_PEER" "$2"
    wait_for logged echo listening
    start sctp client "$SCTP_PEER" "$1" "$2"
    wait_for logged sctp flowing

    count restarted server prerouting "$CHUNK $INIT"
    black_hole cable
    wait_for path_is wlan0 active
    stop sctp
    expect result_is sctp '.messages >= 60 and .unordered * 3 == .messages'
    expect has_counted carried server "$(log_json sctp last.messages)"
    expect not has_counted restarted server
    expect_one_handshake
}

test_association_crosses_a_handover_intact_over_ipv4() {
    crosses_a_handover "$TUNNEL_CLIENT" "$TUNNEL_SERVER"
}

test_association_crosses_a_handover_intact_over_ipv6() {
    crosses_a_handover "$TUNNEL_CLIENT6" "$TUNNEL_SERVER6"
}

run_tests "$@"
