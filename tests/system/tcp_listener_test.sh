#!/usr/bin/env bash
# What strangers get from a server's TCP port, and what they cannot take from its clients.
. "$(dirname "$0")/tcp.sh"

# call HOST KIND [SETTING...]: a mob of that name, until `crash`.
call() {
    spawn "$2" "$1" lab-strangers "$1" server "$SERVER" "$2" seconds=60 rate=2000 "${@:3}"
    wait_for logged "$2" sending
}

# has_dropped COUNTER [COUNT]: at least so many, by default one.
has_dropped() {
    status_is server ".drops.$1 >= ${2:-1}"
}

descriptors() {
    local all=("/proc/$(worker_of server)/fd/"*)
    echo "${#all[@]}"
}

# holds_at_most COUNT: descriptors more than before the first caller.
holds_at_most() {
    (($(descriptors) <= DESCRIPTORS_AT_REST + $1))
}

# The worker answers in order, so it then has its sockets.
await_listener() {
    wait_for logged server 'listening on TCP port'
    wait_for control server status
}

start_server() {
    tunnel_files
    tunnel_start server
    await_listener
    DESCRIPTORS_AT_REST=$(descriptors)
}

test_client_gets_in_during_a_flood_of_idle_callers_from_its_own_address() {
    direct_network
    start_server
    call client tcp-idle rate=1000
    wait_for has_dropped tcp_limit
    tunnel_start client --set transport=tcp
    await_tunnel
    expect transfers client server "$TUNNEL_SERVER"
    expect holds_at_most 260
    crash tcp-idle
    wait_for holds_at_most 2
}

test_floods_of_every_kind_keep_no_client_out_and_break_no_tunnel() {
    nat_network
    add_client mob mobs-router
    start_server
    local kind kinds=(tcp-{slow,hellos,mute,crumbs,deaf})
    for kind in "${kinds[@]}"; do
        call mob "$kind" callers=20 rate=100
    done
    wait_for has_dropped tcp_stranger 20 # hellos that were answered
    tunnel_start client --set transport=tcp
    await_tunnel
    stream_start
    expect transfers server client "$TUNNEL_CLIENT"
    expect_whole_stream
    expect_one_handshake
    for kind in "${kinds[@]}"; do
        crash "$kind"
    done
    wait_for holds_at_most 2
    expect test "$(wc -l <server.log)" -lt 10
}

test_stranger_that_sends_too_much_or_reads_nothing_is_hung_up_on() {
    needs socat
    direct_network
    start_server
    head -c 10000000 /dev/zero >junk
    on client socat -u OPEN:junk "TCP:$SERVER:4433" 2>>setup.log || true
    wait_for has_dropped tcp_excess 1
    tr '\0' '\1' <junk >frames
    on client socat -u OPEN:frames "OPENSSL:$SERVER:4433,verify=0" 2>>setup.log || true
    wait_for has_dropped tcp_excess 2
    expect status_is server '.drops.malformed | . > 900 and . < 1500' # 256 KiB, and one more read

    set_sysctl server net.ipv4.tcp_wmem='4096 4096 4096'
    set_sysctl client net.ipv4.tcp_rmem='4096 4096 4096'
    stop server
    tunnel_start server
    call client tcp-deaf callers=1 rate=20
    wait_for has_dropped tcp_excess
}

# probe NAME ADDRESS TEXT: sends it, and keeps its own side open until the server closes.
probe() {
    printf '%b' "$3" >"$1.in"
    spawn "$1" client socat -t 0 "$2" "OPEN:$1.in,ignoreeof!!CREATE:$1.out"
}

test_scanner_learns_nothing_and_is_hung_up_on_at_the_deadline_which_spares_a_client() {
    needs socat openssl curl
    direct_network
    start_server
    tunnel_start client --set transport=tcp
    await_tunnel
    local port name plain=TCP:$SERVER:4433 tls=OPENSSL:$SERVER:4433,verify=0
    local probes=(idle text web mute page frame half)
    port=$(active_path client local)
    probe idle "$plain" ''
    probe text "$plain" 'SSH-2.0-scanner\r\n'
    probe web "$plain" 'GET / HTTP/1.0\r\n\r\n'
    probe mute "$tls" ''
    probe page "$tls" 'GET / HTTP/1.0\r\n\r\n'
    probe frame "$tls" '\0\3abc'
    probe half "$tls" '\0\7abc'
    spawn curl client curl -sS --noproxy '*' --insecure "https://$SERVER:4433/"

    on client openssl s_client -connect "$SERVER:4433" </dev/null &>shown.log
    expect logged shown '^subject=CN ?= ?localhost$'
    openssl x509 -in shown.log -text -noout >certificate.log
    expect not logged certificate 'dtls|vpn|Jan  1 00:00:00 1970'
    expect not on client openssl s_client -connect "$SERVER:4433" -tls1_3 -groups ffdhe8192 \
        </dev/null &>>setup.log
    wait_for has_dropped tcp_stranger 2

    wait_for logged curl '^curl: \((52|56)\)' # no reply
    for name in "${probes[@]}"; do
        wait_for not running "$name"
        expect test -e "$name.out" -a ! -s "$name.out"
    done
    expect has_dropped tcp_timeout $((${#probes[@]} + 1))
    expect active_path_is client ".local == \"$port\""
}

# as_owner_of PID COMMAND...: even root may lack the capability to change another user's limits.
as_owner_of() {
    setpriv --keep-groups --reuid "$(($(ps -o uid= "$1")))" --regid "$(($(ps -o gid= "$1")))" "${@:2}"
}

test_server_takes_all_the_descriptors_it_may_and_keeps_some_for_status() {
    direct_network
    tunnel_files
    start server server prlimit --nofile=64:200 dtlsvpnd --control server.sock server/server.conf
    await_listener
    call client tcp-idle callers=300 rate=500
    wait_for logged server 'out of file descriptors at 100 TCP connections'
    wait_for has_dropped tcp_limit
    tunnel_start client --set transport=tcp
    await_tunnel
}

test_server_that_cannot_accept_says_so_and_goes_on_when_it_can() {
    direct_network
    tunnel_files
    start server server prlimit --nofile=1000 dtlsvpnd --control server.sock server/server.conf
    await_listener
    local worker
    worker=$(worker_of server)
    as_owner_of "$worker" prlimit --pid "$worker" --nofile=30:1000
    call client tcp-idle callers=50
    wait_for logged server 'out of file descriptors'
    crash tcp-idle
    tunnel_start client --set transport=tcp
    await_tunnel
}

run_tests "$@"
