#!/usr/bin/env bash
# The daemon's life: its two processes, keep-alives, dead peers, and what it leaves behind.
. "$(dirname "$0")/common.sh"

# process_has PID REGEX: whether a line of its status in /proc matches, in each of its threads.
process_has() {
    local thread
    for thread in "/proc/$1/task/"*; do
        grep -Eq "$2" "$thread/status" || return
    done
    [[ -v thread ]]
}

# filters_of PID: how many seccomp filters it has. A container's count too.
filters_of() {
    sed -n 's/^Seccomp_filters:\s//p' "/proc/$1/status"
}

test_only_an_unprivileged_process_reads_the_network() {
    local host worker
    nat_network
    tunnel_up
    for host in client server; do
        worker=$(worker_of "$host")
        expect process_has "$worker" '^CapPrm:\s0+$'
        expect process_has "$worker" '^CapEff:\s0+$'
        expect process_has "$worker" '^CapBnd:\s0+$'
        expect process_has "$worker" '^NoNewPrivs:\s1$'
        expect process_has "$worker" '^Seccomp:\s2$'
        expect test "$(filters_of "$worker")" -gt "$(filters_of "${PID[$host]}")"
        # A user namespace may have no other user to change to.
        if setpriv --reuid nobody --clear-groups true; then
            expect process_has "$worker" '^Uid:(\s[1-9][0-9]*){4}$'
            expect process_has "$worker" '^Gid:(\s[1-9][0-9]*){4}$'
            expect process_has "$worker" '^Groups:\s*$'
            # The files of a process that is not dumpable are root's.
            expect test "$(stat -c %u "/proc/$worker/mem")" = 0
        fi
        expect prints "pid=$worker," on "$host" ss -uanp
        expect not prints "pid=${PID[$host]}," on "$host" ss -uanp
    done
}

test_worker_stays_itself_where_no_other_user_is_mapped() {
    unshare --map-root-user --net true || skip "cannot make a user namespace"
    dtlsvpn init --dir server --endpoint 127.0.0.1
    start server - unshare --map-root-user --net dtlsvpnd --control server.sock server/server.conf
    wait_for dtlsvpn status --control server.sock
    expect process_has "$(worker_of server)" '^CapPrm:\s0+$'
    expect process_has "$(worker_of server)" '^Seccomp:\s2$'
    expect not logged server 'stays root'
}

test_neither_process_outlives_the_other() {
    nat_network
    tunnel_up
    kill -KILL "$(worker_of client)"
    finish client 1
    expect logged client 'the network process was ended by signal 9'
    expect not ip -n client link show dtlsvpn0
    expect test ! -e client.sock

    crash_daemon server
    wait_for not ip -n server link show dtlsvpn0
}

routed_tunnel() {
    two_link_network
    tunnel_init --route "$SERVER_SITE"
    tunnel_add client --subnet "$CLIENT_SITE"
    host_state client >client.before
    host_state server >server.before
    start_both
    await_links eth0 wlan0
    expect not is_restored client
}

test_signals_tell_the_peer_and_restore_the_host() {
    routed_tunnel
    stop client
    expect is_restored client
    wait_for peer_is server '.state == "down"'

    tunnel_start client
    await_tunnel
    signal server INT
    finish server
    expect is_restored server
    wait_for logged client 'server: disconnected'
}

test_next_start_cleans_up_after_a_kill() {
    routed_tunnel
    crash_daemon client
    crash_daemon server
    expect not is_restored client
    start_both
    stop_both
    expect is_restored client
    expect is_restored server
}

# keepalives_from HOST: that end alone has a short period, and its heartbeats measure a new delay.
keepalives_from() {
    local host period
    nat_network delay=5
    tunnel_files
    for host in server client; do
        [[ $host == "$1" ]] && period=100ms || period=1h
        tunnel_start "$host" --set "keepalive=$period"
    done
    for host in server client; do
        wait_for logged "$host" 'the MTU of'
    done
    wait_for active_path_is "$1" '.rtt_ms >= 10 and .rtt_ms < 40'
    set_link router delay=25
    wait_for active_path_is "$1" '.rtt_ms >= 45'
    expect peer_is "$1" '.tx_bytes == 0 and .rx_bytes == 0'
}

test_status_gives_each_paths_bytes_capacity_queue_and_retransmissions() {
    nat_network delay=5 up-rate=4 down-rate=40
    tunnel_up
    expect active_path_is client '.tx_bytes > 0 and .rx_bytes > 0 and has("queue_ms")'
    set_link router up-loss=5
    lab-transfer client server "$TUNNEL_SERVER" bytes=600000
    expect active_path_is client '.tx_bytes > 600000 and .rx_bytes < .tx_bytes and
        .retransmitted > 0 and .queue_ms >= 0 and .capacity_mbit > 0 and .capacity_mbit < 20'
    wait_for active_path_is server '.rx_bytes > 600000 and .rx_capacity_mbit > 0'
}

test_client_sends_keepalives_and_measures_the_round_trip() {
    keepalives_from client
}

test_server_sends_keepalives_and_measures_the_round_trip() {
    keepalives_from server
}

test_dead_peer_is_noticed_and_the_client_returns_on_the_same_device() {
    local device
    nat_network
    tunnel_files
    start_both --set keepalive=200ms --set peer-timeout=3s
    device=$(ip -n client -oneline address show dtlsvpn0 scope global)
    black_hole router
    wait_for peer_is server '.state == "down"'
    wait_for peer_is client '.state == "connecting"'
    expect logged client 'server: stalled'
    expect logged client 'disconnected: the server no longer answers'
    expect logged server 'disconnected: it no longer answers'
    expect test "$(ip -n client -oneline address show dtlsvpn0 scope global)" = "$device"

    mend router
    await_tunnel
    expect peer_is client '.handshakes >= 2'
    expect test "$(ip -n client -oneline address show dtlsvpn0 scope global)" = "$device"
}

test_busy_client_returns_to_a_server_that_was_killed() {
    nat_network
    tunnel_up
    stream_start
    crash_daemon server
    tunnel_start server
    await_tunnel # long before the 120 s after which the old connection would count as dead
    stop stream
    expect result_is stream 'all(.up, .down; .recovered and .duplicated == 0)'
}

test_timers_run_on_the_clock_that_counts_suspended_time() {
    local boottime=7
    direct_network
    tunnel_up
    expect grep -rqx "clockid: $boottime" "/proc/$(worker_of client)/fdinfo"
}

run_tests "$@"
