#!/usr/bin/env bash
# Links as radios are: they lose packets, fade, and die under load.
. "$(dirname "$0")/common.sh"

# carries_more HOST BYTES: until that end has received so much more.
carries_more() {
    wait_for peer_is "$1" ".rx_bytes > $(status "$1" '.peers[0].rx_bytes') + $2"
}

test_what_a_lossy_link_drops_is_retransmitted() {
    nat_network delay=5
    tunnel_up
    stream_start up=200 down=200
    set_link router loss=8
    wait_for prints true link_counts router 'all(.dropped >= 20)'
    set_link router loss=0
    expect_whole_stream
    expect active_path_is client '.retransmitted > 0'
    expect active_path_is server '.retransmitted > 0'
}

# At this rate and round trip, far more is in flight than in the other tests of handovers.
test_silent_death_under_video_loses_nothing() {
    two_link_network
    set_link cable delay=50
    set_link wifi delay=50
    tunnel_up
    await_links eth0 wlan0
    stream_start size=1250 up=500 down=500
    carries_more server 300000
    black_hole cable
    wait_for path_is wlan0 active
    expect_whole_stream
    expect_one_handshake
}

# leaves_and_returns SENDER RECEIVER ADDRESS: the buffer is deep, so the fade hardly loses a packet.
leaves_and_returns() {
    two_link_network
    set_link cable rate=20 buffer=250000
    set_link wifi rate=20 buffer=250000
    tunnel_up
    await_links eth0 wlan0
    start transfer - lab-transfer "$@"
    carries_more "$2" 1000000
    set_link cable rate=0.5
    wait_for path_is wlan0 active
    carries_more "$2" 1000000
    set_link cable rate=20
    wait_for path_is eth0 active
    carries_more "$2" 1000000
    expect_one_handshake
}

test_link_that_fades_under_an_upload_is_left_until_it_recovers() {
    leaves_and_returns client server "$TUNNEL_SERVER"
}

test_link_that_fades_under_a_download_is_left_until_it_recovers() {
    leaves_and_returns server client "$TUNNEL_CLIENT"
}

run_tests "$@"
