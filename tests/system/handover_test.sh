#!/usr/bin/env bash
# The active link fails: the client moves, loses nothing, and says what happened.
. "$(dirname "$0")/common.sh"

on_cable_with_wifi_ready() {
    two_link_network
    tunnel_up
    await_links eth0 wlan0
}

# survives COMMAND...: a fault of the cable.
survives() {
    on_cable_with_wifi_ready
    stream_start
    "$@"
    wait_for path_is wlan0 active
    wait_for active_path_is server ".remote | startswith(\"$(public_address wifi):\")"
    expect_whole_stream
    expect_one_handshake
}

test_loss_of_carrier_loses_nothing() {
    survives unplug cable
    wait_for path_is eth0 down
}

test_deleted_link_loses_nothing() {
    survives ip -n client link delete eth0
}

test_black_hole_loses_nothing() {
    survives black_hole cable
}

test_black_hole_toward_the_server_loses_nothing() {
    survives black_hole cable iifname lan
}

test_black_hole_toward_the_client_loses_nothing() {
    survives black_hole cable iifname wan
}

test_badly_lossy_link_is_left() {
    on_cable_with_wifi_ready
    stream_start
    set_link cable loss=25
    wait_for path_is wlan0 active
    stop stream
    expect result_is stream 'all(.up, .down; .recovered and .duplicated == 0)'
    expect_one_handshake
}

test_metered_link_takes_over_after_its_nat_has_forgotten_us() {
    three_link_network - 4 4
    nat_timeout cell 1
    tunnel_up
    await_links wlan0 wwan0
    wait_for nat_is_empty cell
    stream_start
    black_hole wifi
    wait_for path_is wwan0 active
    expect_whole_stream
}

test_download_moves_to_a_forgotten_link_although_the_first_heartbeat_there_is_lost() {
    three_link_network - 4 4
    tunnel_up --set keepalive=55s # later than the stream waits
    await_links wlan0 wwan0
    wait_for peer_is client 'all(.paths[]; .mtu == 1500)'
    change_public_address cell
    stream_start up=0
    black_hole cell iifname lan udp length 86 numgen inc mod 1000000 0
    unplug wifi
    wait_for path_is wwan0 active
    expect_whole_stream
    expect_one_handshake
}

test_tcp_transfer_outlasts_a_time_with_no_link() {
    nat_network delay=5 rate=20
    tunnel_up
    spawn transfer - lab-transfer client server "$TUNNEL_SERVER" bytes=3000000
    wait_for logged transfer flowing
    unlease router
    wait_for peer_is client '.state == "stalled" and (.problem | test("no link"))'
    lease router 4 3
    finish transfer
    expect logged client 'server: (resumed|connected) over eth0 \(192\.168\.1\.3:'
}

# has_event FILTER
has_event() {
    [[ $(log_json client-events "any($1)") == true ]]
}

test_events_and_log_give_the_cause_and_times_of_a_handover() {
    on_cable_with_wifi_ready
    watch_events client
    wait_for prints "client\.sock .*pid=$(worker_of client)," on client ss -xp
    black_hole cable
    wait_for reaches client "$TUNNEL_SERVER"
    wait_for has_event '.event == "handover" and .cause == "no_answer" and .peer == "server" and
        .from.interface == "eth0" and .to.interface == "wlan0" and
        .detection_ms >= 20 and .verification_ms >= 20' # neither can take less than a round trip
    expect logged client \
        'from eth0 .* to wlan0 .*: no answer; detected in [0-9.]+ ms, verified in [0-9.]+ ms'
    expect peer_is client '.handovers >= 1'

    mend cable
    wait_for has_event '.cause == "better_path" and .to.interface == "eth0"'
    unplug cable
    wait_for has_event '.event == "path_down" and .reason == "no carrier"'
    stop client
    finish client-events
}

test_status_shows_every_path_and_watch_follows_them() {
    local figures=' +[0-9.]+ ms +[0-9.]+% +1500 '
    on_cable_with_wifi_ready
    wait_for prints "eth0 +active$figures" control client status
    wait_for prints "wlan0 +standby$figures" control client status
    spawn watch client dtlsvpn status --watch --control client.sock
    wait_for logged watch 'eth0 +active'
    unplug cable
    wait_for logged watch 'eth0 +down'
    wait_for logged watch 'wlan0 +active'
    stop watch 143
}

run_tests "$@"
