#!/usr/bin/env bash
# Traffic on a path that is, or becomes, too narrow for the tunnel's packets.
. "$(dirname "$0")/mtu.sh"

readonly TUNNEL_MTU=1400
readonly FULL_PAYLOAD=$((TUNNEL_MTU - 28)) FULL_PAYLOAD6=$((TUNNEL_MTU - 48)) # of UDP or a ping

# shrinks_under_tcp SENDER RECEIVER ADDRESS COMMAND...: the command leaves the sender 1300 bytes.
shrinks_under_tcp() {
    nat_network delay=2 rate=20
    watch_fragments
    tunnel_up
    await_mtu 1500
    spawn transfer - lab-transfer "$1" "$2" "$3"
    wait_for logged transfer flowing
    "${@:4}"
    wait_for has_found "$1" 1300
    # Packets of full size make up nearly all of this, and far more than any queue holds.
    wait_for peer_is "$2" ".rx_bytes > $(status "$2" '.peers[0].rx_bytes') + 1000000"
    stop transfer
    expect_no_fragments
    expect_one_handshake
}

test_upload_survives_a_black_hole() {
    shrinks_under_tcp client server "$TUNNEL_SERVER" set_link router up-mtu=1300
    expect active_path_is server '.mtu == 1500'
}

test_download_survives_a_black_hole() {
    shrinks_under_tcp server client "$TUNNEL_CLIENT" set_link router down-mtu=1300
    expect active_path_is client '.mtu == 1500'
}

test_upload_survives_a_router_that_says_too_big() {
    shrinks_under_tcp client server "$TUNNEL_SERVER" ip -n router link set wan mtu 1300
}

test_download_survives_a_smaller_mtu_on_the_servers_own_link() {
    shrinks_under_tcp server client "$TUNNEL_CLIENT" ip -n server link set eth0 mtu 1300
}

test_full_size_packets_pass_the_narrowest_path() {
    nat_network delay=1 mtu=576
    watch_fragments
    tunnel_up
    expect prints "mtu $TUNNEL_MTU " ip -n client link show dtlsvpn0
    expect reaches client "$TUNNEL_SERVER" -M 'do' -s "$FULL_PAYLOAD" -W "$PATIENCE"
    expect reaches client "$TUNNEL_SERVER6" -M 'do' -s "$FULL_PAYLOAD6" -W "$PATIENCE"
    stream_start "size=$FULL_PAYLOAD"
    await_mtu 576
    expect_whole_stream

    lab-stream client "$TUNNEL_CLIENT6" server "$TUNNEL_SERVER6" "size=$FULL_PAYLOAD6" \
        seconds=0.5 >stream.log
    expect result_is stream 'all(.up, .down; .sent > 0 and .lost == 0)'
    expect transfers client server "$TUNNEL_SERVER6"
    expect transfers server client "$TUNNEL_CLIENT"
    expect_no_fragments
}

test_handover_to_a_narrower_path_loses_nothing() {
    two_link_network
    set_link wifi mtu=1000
    tunnel_up
    await_links eth0 wlan0
    await_mtu 1500
    stream_start "size=$FULL_PAYLOAD" up=25 down=25 # two seconds' worth is kept for sending again
    black_hole cable
    await_mtu 1000
    expect_whole_stream
    expect_one_handshake
}

run_tests "$@"
