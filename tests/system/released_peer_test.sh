#!/usr/bin/env bash
# A fleet is upgraded over the tunnel itself, so this build must work with the released one at the
# other end. That peer gets no retransmission: traffic must go on and nothing may arrive twice, but
# a handover may lose packets.
. "$(dirname "$0")/common.sh"

readonly RELEASED_COMMIT=e1354d9
usual_init_options # its init knows no TCP
readonly FULL_PAYLOAD=1372 # of UDP, in a packet of the tunnel's MTU

# connect_released HOST [CLIENT'S OPTION...]: that end runs the release, which made all files.
connect_released() {
    PATH=$RELEASED_DIR:$PATH tunnel_files
    use_build "$1" "$RELEASED_DIR"
    tunnel_start server
    tunnel_start client "${@:2}"
    expect test "/proc/${PID[$1]}/exe" -ef "$RELEASED_DIR/dtlsvpnd"
    await_tunnel
}

expect_stream_goes_on() {
    stop stream
    expect result_is stream 'all(.up, .down; .recovered and .duplicated == 0)'
}

expect_tcp_both_ways() {
    expect transfers client server "$TUNNEL_SERVER" 500000
    expect transfers server client "$TUNNEL_CLIENT" 500000
}

# carries HOST
carries() {
    nat_network delay=1
    connect_released "$1"
    stream_start "size=$FULL_PAYLOAD"
    expect_whole_stream
    expect_tcp_both_ways
    expect_one_handshake
}

# fragments HOST
fragments() {
    nat_network delay=1 mtu=1000
    connect_released "$1"
    stream_start "size=$FULL_PAYLOAD"
    expect_stream_goes_on
    expect_tcp_both_ways
}

# renews_keys HOST
renews_keys() {
    nat_network delay=1
    connect_released "$1" --set renew-keys=1s
    stream_start
    wait_for peer_is server ".handshakes >= $(status server '.peers[0].handshakes') + 2"
    expect_stream_goes_on
    expect_tcp_both_ways
    expect not logged client disconnected
    expect not logged server disconnected
}

# server_follows ROUTER [PORT'S-REGEX]
server_follows() {
    wait_for active_path_is server ".remote | test(\"^$(public_address "$1"):${2:-}\")"
}

# roams HOST COMMAND...: after that fault of the cable, and then a new mapping in Wi-Fi's NAT.
roams() {
    two_link_network
    connect_released "$1"
    await_links eth0 wlan0
    stream_start
    "${@:2}"
    server_follows wifi
    rebind wifi
    server_follows wifi '101..$'
    expect_stream_goes_on
    expect_tcp_both_ways
    expect_one_handshake
}

test_what_a_killed_released_client_has_left_on_its_host_is_cleared_up() {
    nat_network
    host_state client >client.before
    connect_released client --set full-tunnel=on --set local-lan=on --set kill-switch=on
    crash_daemon client
    use_build client "$BUILD_DIR"
    tunnel_start client --set full-tunnel=on
    await_tunnel
    release client
    control client down 2>down.log
    expect is_restored client
}

# is_told_to_upgrade RELEASED-HOST OTHER-HOST
is_told_to_upgrade() {
    nat_network
    connect_released "$1"
    expect not control "$2" doctor >doctor.log
    expect logged doctor "^versions: the $1 .*speaks version 1 "
    expect logged doctor '^  remedy: upgrade dtlsvpn there'
    expect not on "$1" dtlsvpn doctor --control "$1.sock" >doctor.log
    expect logged doctor '^versions: the running daemon is not of the version that is installed'
}

test_doctor_names_a_released_client() { is_told_to_upgrade client server; }
test_doctor_names_a_released_server() { is_told_to_upgrade server client; }
test_released_client_carries_udp_and_tcp() { carries client; }
test_released_server_carries_udp_and_tcp() { carries server; }
test_released_client_carries_packets_in_fragments() { fragments client; }
test_released_server_carries_packets_in_fragments() { fragments server; }
test_released_client_renews_keys() { renews_keys client; }
test_released_server_renews_keys() { renews_keys server; }
test_released_client_roams_after_loss_of_carrier() { roams client unplug cable; }
test_released_server_follows_after_loss_of_carrier() { roams server unplug cable; }
test_released_client_roams_after_a_silent_death() { roams client black_hole cable; }
test_released_server_follows_after_a_silent_death() { roams server black_hole cable; }

test_released_server_gives_a_bonding_client_failover() {
    two_link_network
    connect_released server --set multipath=bond
    await_links eth0 wlan0
    expect peer_is client '.multipath == "failover"'
    stream_start
    black_hole cable
    server_follows wifi
    expect_stream_goes_on
    expect_tcp_both_ways
    expect_one_handshake
}

test_released_client_is_waited_for_by_a_rotation_and_learns_it_after_its_upgrade() {
    nat_network
    connect_released client
    stream_start
    control server rotate --dir server 2>>setup.log
    expect not control server rotate --dir server --finish 2>finish.log
    expect logged finish 'left behind: client'
    expect_stream_goes_on
    stop client
    use_build client "$BUILD_DIR"
    tunnel_start client
    wait_for control server rotate --dir server --finish
    wait_for logged client 'has shown its new keys'
}

# The release is built outside the labs, which have a time limit.
report_with_release() {
    local status=0
    export RELEASED_DIR
    if (needs_lab) 2>/dev/null; then
        RELEASED_DIR=$("$LAB_SOURCE/../../tools/build-commit" "$RELEASED_COMMIT" -O0) || status=$?
    fi
    case $status in
    0) ;;
    "$EXIT_SKIP") LAB_SKIP="needs the git history, with commit $RELEASED_COMMIT" ;;
    *) fail "cannot build commit $RELEASED_COMMIT" ;;
    esac
    report_tests "$@"
}

lab_main report_with_release "$@"
