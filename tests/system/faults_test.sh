#!/usr/bin/env bash
# The host lets the daemon down: readers stall, the disk fills up, its device is taken away.
. "$(dirname "$0")/common.sh"

# start_with_log HOST FILE [OPTION...]: like tunnel_start, with standard error appended to FILE.
start_with_log() {
    local file=$1.conf
    [[ $1 != server ]] || file=server/server.conf
    # shellcheck disable=SC2016 # for that shell
    start "$1" "$1" sh -c 'exec "$@" 2>>"$0"' "$2" dtlsvpnd --control "$1.sock" "${@:3}" "$file"
    wait_for answers "$1"
}

answers() {
    timeout 5 dtlsvpn status --control "$1.sock"
}

# fill FILE: until a pipe or a disk takes no more.
fill() {
    expect not dd if=/dev/zero of="$1" bs=4096 count=1024 oflag=nonblock status=none 2>/dev/null
}

# Each of these steps makes both ends log.
expect_full_service() {
    await_tunnel
    expect control server reload
    expect control client reload
    wait_for peer_is client '.handshakes >= 2'
    expect transfers client server "$TUNNEL_SERVER" 200000
}

test_stalled_readers_of_the_log_and_the_key_log_hold_nothing_up() {
    local pipe
    direct_network
    tunnel_files
    mkfifo pipe
    exec {pipe}<>pipe
    fill pipe
    start_with_log server pipe --keylog pipe
    start_with_log client pipe --set renew-keys=1s
    expect_full_service
    stop server

    spawn lines - grep --text --line-buffered -o 'dtlsvpnd: .*' pipe
    tunnel_start server
    wait_for logged lines 'the log had no room for [0-9]+ lines'
    wait_for logged lines 'keys renewed'
    exec {pipe}>&-
}

test_log_whose_reader_has_left_ends_nothing() {
    direct_network
    tunnel_files
    mkfifo pipe
    spawn reader - cat pipe
    start_with_log server pipe
    start_with_log client pipe --set renew-keys=1s
    crash reader
    expect_full_service
}

test_log_and_key_log_may_be_devices() {
    direct_network
    tunnel_files
    start_with_log server /dev/null --keylog /dev/full
    start_with_log client /dev/full --keylog /dev/null --set renew-keys=1s
    expect_full_service
}

test_full_disk_stops_no_tunnel_and_the_log_goes_on_afterwards() {
    direct_network
    tunnel_files
    mkdir disk
    mount -t tmpfs -o size=64k disk disk
    fill disk/ballast
    start_with_log server disk/server --keylog disk/keys
    start_with_log client disk/client --set renew-keys=1s
    expect_full_service
    expect test ! -s disk/server

    rm disk/ballast
    wait_for grep -q 'the log had no room for' disk/server
    wait_for grep -q CLIENT_RANDOM disk/keys
}

test_full_disk_leaves_no_half_of_a_client_or_a_server() {
    mkdir disk
    mount -t tmpfs -o size=64k disk disk
    dtlsvpn init --dir disk/server --endpoint "$SERVER" 2>setup.log >&2
    fill disk/ballast
    find disk -type f | sort >before
    expect refuses 1 'No space left' dtlsvpn add one --dir disk/server --output one.conf
    expect refuses 1 'No space left' dtlsvpn add two --dir disk/server --output disk/two.conf
    expect refuses 1 'No space left' dtlsvpn init --dir disk/other --endpoint "$SERVER"
    expect diff before <(find disk -type f | sort)
    expect test ! -e one.conf
}

test_deleted_device_ends_the_daemon_and_restores_the_host() {
    local host
    direct_network
    tunnel_init --route "$SERVER_SITE"
    tunnel_add client --subnet "$CLIENT_SITE"
    host_state client >client.before
    host_state server >server.before
    start_both
    spawn pings client ping -q -i 0.01 -w "$PATIENCE" -I dtlsvpn0 "$TUNNEL_SERVER"
    for host in client server; do # the one busy, the other idle
        release "$host"
        ip -n "$host" link delete dtlsvpn0
        finish "$host" 1
        expect logged "$host" "someone has deleted the tunnel's interface"
        # A client's failure leaves the rules that keep its connections off the uplinks.
        [[ $host == server ]] || expect not control client down
        expect is_restored "$host"
    done
}

descriptors_of() {
    find "/proc/$1/fd" -mindepth 1 | wc -l
}

# holds_at_most PID DESCRIPTORS
holds_at_most() {
    (($(descriptors_of "$1") <= $2))
}

test_callers_who_never_speak_or_never_read_hold_nothing_up() {
    needs socat
    local i worker supervisor_had worker_had
    direct_network
    tunnel_up --set renew-keys=1s
    worker=$(worker_of server)
    supervisor_had=$(descriptors_of "${PID[server]}") worker_had=$(descriptors_of "$worker")
    echo events >request
    for i in {1..70}; do
        spawn "deaf-$i" - socat -d -d -u OPEN:request,ignoreeof UNIX-CONNECT:server.sock
        wait_for logged "deaf-$i" 'starting data transfer'
    done
    for i in {1..264}; do
        spawn "mute-$i" - socat -d -d -u OPEN:/dev/null,ignoreeof UNIX-CONNECT:server.sock
    done
    for i in {1..264}; do
        wait_for logged "mute-$i" 'starting data transfer'
    done
    expect_full_service
    wait_for holds_at_most "${PID[server]}" $((supervisor_had + 256))
    wait_for holds_at_most "$worker" $((worker_had + 64))
    stop server
}

# The status of so many clients is more than a socket holds.
test_caller_who_stalls_within_the_status_holds_nothing_up() {
    needs socat
    local i
    direct_network
    tunnel_files
    for ((i = 0; i < 2500; i++)); do
        printf 'format = 1\npublic-key = sha256:%064x\naddress = 10.77.%d.%d\n' \
            "$i" $((1 + i / 250)) $((1 + i % 250)) >"server/clients/idle-$i.conf"
    done
    tunnel_start server
    echo status >request
    spawn deaf - socat -u OPEN:request,ignoreeof UNIX-CONNECT:server.sock
    tunnel_start client --set renew-keys=1s
    expect_full_service
    wait_for prints '^u_str +ESTAB +0 +[0-9]{5,} ' ss -xH # unread, and still connected
    expect status_is server '.peers | length == 2501'
    stop server
}

run_tests "$@"
