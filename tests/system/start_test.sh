#!/usr/bin/env bash
# Starts in bad circumstances: no network, a wrong clock, a predecessor that was killed.
. "$(dirname "$0")/common.sh"

test_client_waits_for_a_link_and_says_why() {
    nat_network
    unlease router
    tunnel_files
    tunnel_start server
    tunnel_start client
    wait_for peer_is client '.state == "connecting" and (.problem | test("no link"))'
    expect logged client 'no link has a route to the server'
    lease router
    await_tunnel
    expect peer_is client 'has("problem") | not'
}

test_client_waits_for_a_link_and_dns_and_says_why() {
    nat_network
    use_lab_dns
    unlease router
    tunnel_files --endpoint "$SERVER_NAME"
    tunnel_start server
    tunnel_start client
    wait_for peer_is client '.state == "connecting" and (.problem | test("cannot look up"))'
    expect logged client "cannot look up $SERVER_NAME: .*still trying"

    count queries internet input udp dport 53
    lease router
    wait_for has_counted queries internet
    name_server "$SERVER"
    await_tunnel
}

# set_calendar UNIX-TIME: what the daemons that were started by with_calendar take the time to be.
set_calendar() {
    shift_calendar $(($1 - EPOCHSECONDS))
}

# with_calendar HOST FILE [OPTION...]
with_calendar() {
    start "$1" "$1" env "LD_PRELOAD=$BUILD_DIR/tests/system/calendar.so" \
        "CALENDAR_SHIFT=$LAB_DIR/calendar" "ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS" \
        dtlsvpnd --control "$1.sock" "${@:2}"
    wait_for control "$1" status
}

# renews_at UNIX-TIME: whether the client has renewed its keys in what it took for that hour.
renews_at() {
    [[ $(log_json client-events \
        "any(.event == \"keys_renewed\" and .time >= $1 - 1 and .time < $1 + 3600)") == true ]]
}

test_pinned_keys_connect_in_1970() {
    nat_network
    tunnel_files
    set_calendar 60
    tunnel_start server
    with_calendar client client.conf --set renew-keys=1s
    watch_events client
    await_tunnel
    wait_for renews_at 60

    stop_both
    with_calendar server server/server.conf
    tunnel_start client
    await_tunnel
}

test_timers_ignore_a_calendar_that_jumps_by_a_year() {
    local now=$EPOCHSECONDS year=$((365 * 86400)) time
    nat_network
    tunnel_files
    set_calendar "$now"
    with_calendar server server/server.conf
    with_calendar client client.conf --set renew-keys=1s
    watch_events client
    await_tunnel
    stream_start
    # On the calendar, the peer would time out at the first jump, and renewals stop at the second.
    for time in $((now + year)) $((now - year)); do
        set_calendar "$time"
        wait_for renews_at "$time"
    done
    expect_whole_stream
    expect not logged client disconnected
    expect not logged server disconnected
}

# connect_from PORT: starts the client while that is the only port to be had.
connect_from() {
    set_sysctl client "net.ipv4.ip_local_port_range=$1 $1"
    tunnel_start client
    wait_for peer_is client '.state == "up"'
    set_sysctl client 'net.ipv4.ip_local_port_range=32768 60999'
    await_tunnel
    expect active_path_is server ".remote == \"198.18.1.2:$1\""
}

test_killed_client_connects_again_from_the_same_port() {
    nat_network
    tunnel_files
    tunnel_start server
    connect_from 40000
    crash_daemon client
    connect_from 40000
    expect peer_is server '.handshakes == 2'
    expect not logged client failed
}

test_client_waits_for_a_server_that_starts_later() {
    nat_network
    tunnel_files
    tunnel_start client
    wait_for logged client 'handshake over eth0 failed'
    tunnel_start server
    await_tunnel
}

run_tests "$@"
