#!/usr/bin/env bash
# A server with several workers.
. "$(dirname "$0")/common.sh"
. "$(dirname "$0")/../lab/crowd.sh"

readonly OTHER=10.77.0.3

# start_server [OPTION...]: with three workers, so `client` is on the third and `other` on the first.
start_server() {
    tunnel_start server --set workers=3 "$@"
    ! logged server 'refuses to steer' || skip "the kernel refuses eBPF: run as root"
}

# peer_of_server_is NAME FILTER
peer_of_server_is() {
    status_is server ".peers[] | select(.name == \"$1\") | $2"
}

# thread_sleeps NAME: how often the server's first thread of that name has waited. TSan adds a namesake.
thread_sleeps() {
    local task
    printf '%s\n' "/proc/$(worker_of server)"/task/* | sort -V | while read -r task; do
        [[ $(<"$task/comm") != "$1" ]] || sed -n 's/^voluntary_ctxt_switches:\s*//p' "$task/status"
    done | sed -n 1p
}

# expect_only_worker_3 COMMAND...: it passes 200 packets one by one, and no other thread wakes for them.
expect_only_worker_3() {
    local thread
    local -A before
    for thread in dtlsvpnd worker-{1,2,3}; do
        before[$thread]=$(thread_sleeps "$thread")
    done
    "$@" >/dev/null
    expect test $(($(thread_sleeps worker-3) - before[worker-3])) -ge 100
    for thread in dtlsvpnd worker-{1,2}; do
        expect test $(($(thread_sleeps "$thread") - before[$thread])) -lt 20
    done
}

# pings HOST ADDRESS
pings() {
    on "$1" ping -nq -c 200 -i 0.002 "$2"
}

test_kernel_steers_a_client_to_its_worker_through_handovers_renewals_and_tcp() {
    two_link_network
    add_sites
    tunnel_init --tcp 4433 --route "$SERVER_SITE"
    tunnel_add client --subnet "$CLIENT_SITE" --address "$TUNNEL_CLIENT" --address fd77::9
    start_server
    tunnel_start client --set renew-keys=2s --set accept=routes,subnets
    await_tunnel
    stream_start
    unplug cable
    await_links wlan0
    black_hole wifi meta l4proto udp
    wait_for active_path_is client '.transport == "tcp"'
    wait_for peer_is client ".handshakes >= $(status client '.peers[0].handshakes') + 2"
    expect transfers server client "$TUNNEL_CLIENT"
    expect_whole_stream
    expect_only_worker_3 pings server "$TUNNEL_CLIENT"

    plug cable
    stop client
    tunnel_start client --set accept=routes,subnets
    await_links eth0
    expect_only_worker_3 pings client "$TUNNEL_SERVER"
    expect_only_worker_3 pings server fd77::9
    expect_only_worker_3 pings server-site "${CLIENT_SITE%.*}.2"
    expect status_is server '[.workers[].clients] == [0, 0, 1] and .peers[0].worker == 3'
    expect prints '^worker 3: 1 client, ' control server status
    expect prints '^dtlsvpn_worker_clients\{.*worker="3"\} 1$' control server metrics
}

test_clients_of_two_workers_reach_each_other_in_order_and_follow_their_files() {
    nat_network
    add_client other other-router
    tunnel_init --tcp 4433 --layers 2
    tunnel_add client --allow any
    tunnel_add other --allow any
    start_server --set client-to-client=on
    tunnel_start client
    tunnel_start other --set transport=tcp
    await_tunnel
    await_tunnel other
    start stream - lab-stream client "$TUNNEL_CLIENT" other "$OTHER" up=500 down=500
    wait_for logged stream flowing
    expect transfers client other "$OTHER"
    control server reload >/dev/null
    expect transfers other client "$TUNNEL_CLIENT"
    expect_whole_stream
    expect result_is stream '.up.reordered + .down.reordered == 0'

    sed -i "s/$OTHER/10.77.0.4/" server/clients/other.conf
    control server reload >/dev/null
    wait_for peer_of_server_is other '.worker == 2 and .state == "up"'
    wait_for reaches client 10.77.0.4
    on server dtlsvpn revoke other --dir server --control server.sock >>setup.log 2>&1
    wait_for logged other 'revoked'
    expect peer_is client '.handshakes == 1'
}

test_crowd_is_shared_evenly_and_returns_after_a_restart() {
    direct_network
    tunnel_files
    start_server
    crowd_register 90
    crowd_connect
    wait_for status_is server '[.workers[].clients] == [30, 30, 30]'
    crowd_move
    wait_for status_is server '[.peers[].handovers] | add == 90'
    expect refuses 1 'is in use' ip netns exec server dtlsvpnd --control second.sock --set workers=3 \
        --set tcp-port=off server/server.conf
    stop server
    expect test "$(grep -c 'disconnected: the server is stopping' server.log)" = 90
    start_server
    wait_for status_is server '[.workers[].clients] == [30, 30, 30]'
}

test_server_without_leave_to_steer_says_so_and_has_one_worker() {
    direct_network
    tunnel_files
    start server server setpriv --bounding-set -bpf,-sys_admin dtlsvpnd --control server.sock \
        --set workers=3 server/server.conf
    wait_for control server status
    logged server 'refuses to steer' || skip "this kernel lets anyone use eBPF"
    expect logged server 'warning: using one worker and not 3.*CAP_BPF'
    tunnel_start client
    await_tunnel
    expect status_is server '[.workers[].clients] == [1]'

    stop server
    ((EUID == 0)) && [[ $(</proc/self/uid_map) == *4294967295 ]] || return 0
    start server server setpriv --bounding-set -perfmon,-sys_admin dtlsvpnd --control server.sock \
        --set workers=3 server/server.conf
    wait_for status_is server '[.workers[].clients] == [0, 0, 1]'
}

run_tests "$@"
