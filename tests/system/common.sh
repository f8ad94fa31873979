# shellcheck shell=bash
# What the system tests share, on top of the lab.
. "$(dirname "${BASH_SOURCE[0]}")/../lab/lab.sh"

# On a machine that stalls, a client may rightly fall back to TCP, and so have paths and handovers
# that a test of something else does not expect.
usual_init_options --tcp off

## Networks

# With equal delays, a hiccup of this machine holds up both links alike and is seldom taken for the
# failure of one.
readonly EVEN_LINK=(delay=10)

#     client eth0  ------ cable ~~+ internet ---- eth0 server
#            wlan0 ------ wifi  ~~+
#
# two_link_network [CABLE WIFI]: like three_link_network.
two_link_network() {
    add_internet
    add_host client
    set_sysctl client net.ipv4.conf.all.rp_filter=1
    add_uplink eth0 "${1:-4}" cable "${EVEN_LINK[@]}"
    add_uplink wlan0 "${2:-4}" wifi "${EVEN_LINK[@]}"
}

# Gives the client another IPv4 address in place of its first, on nat_network.
renumber_client() {
    unlease router
    lease router 4 3
}

# name_server ADDRESS...: from now on $SERVER_NAME has these addresses, at a DNS server on the host
# `internet`.
readonly SERVER_NAME=vpn.site.test
name_server() {
    printf "%s $SERVER_NAME\n" "$@" >zone
    if running dns; then
        signal dns HUP
    else
        start dns internet dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
            --local=/test/ --addn-hosts="$LAB_DIR/zone"
    fi
    wait_for logged dns "read $LAB_DIR/zone"
}

# Makes that the name server of every host, in the lab's own mount namespace.
use_lab_dns() {
    needs dnsmasq
    local file
    file=$(realpath -m /etc/resolv.conf)
    [[ $file != /run/* ]] || install -D -m 644 /dev/null "$file"
    echo "nameserver 203.0.113.254" >resolv.conf
    mount --bind resolv.conf "$file"
}

## The tunnel

# tunnel_files [OPTION OF INIT...]
tunnel_files() {
    tunnel_init "$@"
    tunnel_add client
}

# peer_is HOST FILTER: whether a jq condition holds for its first peer.
peer_is() {
    status_is "$1" ".peers[0] | $2"
}

# active_path_is HOST FILTER
active_path_is() {
    peer_is "$1" "any(.paths[]; .state == \"active\" and ($2))"
}

# active_path HOST FIELD
active_path() {
    status "$1" ".peers[0].paths[] | select(.state == \"active\").$2"
}

# await_tunnel [HOST]: until that client is up and a ping passes.
await_tunnel() {
    wait_for peer_is "${1:-client}" '.state == "up"'
    wait_for reaches "${1:-client}" "$TUNNEL_SERVER"
}

# start_both [OPTION...]: the server and then the client, each with these options.
start_both() {
    tunnel_start server "$@"
    tunnel_start client "$@"
    await_tunnel
}

stop_both() {
    stop client
    stop server
}

# await_links ACTIVE [STANDBY...]: until the client's interfaces are in these states.
await_links() {
    local standby
    for standby in "${@:2}"; do
        wait_for path_is "$standby" standby
    done
    wait_for path_is "$1" active
}

expect_one_handshake() {
    expect peer_is client '.handshakes == 1'
    expect peer_is server '.handshakes == 1'
}

# has_ended PID
has_ended() {
    [[ ! -e /proc/$1 ]]
}

# crash_daemon NAME: kills it outright, and waits until both its processes are gone.
crash_daemon() {
    local worker
    worker=$(worker_of "$1")
    crash "$1"
    wait_for has_ended "$worker"
}

## The host

# host_state HOST: all of its network that a daemon might change.
host_state() {
    local version
    ip -n "$1" -brief address
    for version in -4 -6; do
        ip -n "$1" "$version" rule
        ip -n "$1" "$version" route show table all
    done | grep -v -e fe80 -e ff00 | # these come by themselves, in their own time
        sed 's/ expires [0-9]*sec//'
    on "$1" nft list ruleset
    on "$1" sysctl --all --pattern '^net\.ipv.\..*(forward|forwarding|accept_ra|accept_redirects)$'
}

# is_restored HOST: whether it is as `host_state HOST >HOST.before` found it.
is_restored() {
    host_state "$1" | diff "$1.before" - && [[ ! -e $1.sock ]]
}

# nearest_folder PATH: that folder, or the nearest above it that exists.
nearest_folder() {
    if [[ -d $1 ]]; then realpath "$1"; else nearest_folder "$(dirname "$1")"; fi
}

# is_private PATH: whether what is written there stays in the lab.
is_private() {
    [[ $(findmnt -no SOURCE --target "$(nearest_folder "$1")" | tail -n 1) == lab ]]
}

# overlay FOLDER: it keeps its files, but changes to them stay in the lab.
overlay() {
    local layer
    layer=$(mktemp -d -p "$LAB_DIR")
    mkdir "$layer"/{upper,work}
    mount -t overlay -o "lowerdir=$1,upperdir=$layer/upper,workdir=$layer/work" lab "$1"
}

# make_private PATH: an empty folder, or room to make one, in the lab's own mount namespace.
make_private() {
    if [[ -d $1 ]]; then
        mount -t tmpfs -o mode=755 lab "$1"
    elif ! is_private "$1"; then
        overlay "$(nearest_folder "$1")"
    fi
}

# It is read from the program's text, since asking it could reach a daemon of this machine.
default_sockets_folder() {
    sed -zn 's|/\*$||p' "$BUILD_DIR/dtlsvpn" | grep -zm 1 '^/.*/dtlsvpn$' | tr -d '\0'
}

default_files_folder() {
    dtlsvpn init --help | sed -n 's/.*folder (default: \(.*\))/\1/p'
}

# Keeps the default folders apart from this machine's own.
private_defaults() {
    local sockets files
    sockets=$(default_sockets_folder) files=$(default_files_folder)
    [[ $sockets == /*/dtlsvpn && $files == /*/dtlsvpn ]] || fail "cannot tell the default folders"
    { make_private "$sockets" && make_private "$files" && is_private "$sockets" &&
        is_private "$files"; } || skip "cannot make $sockets and $files private"
}

# shift_calendar SECONDS: for the programs that preload calendar.so.
shift_calendar() {
    printf '%-20s' "$1" 1<>"$LAB_DIR/calendar"
}

## Traffic

# stream_start [SETTING...]: numbered datagrams through the tunnel, both ways.
stream_start() {
    start stream - lab-stream client "$TUNNEL_CLIENT" server "$TUNNEL_SERVER" up=100 down=100 "$@"
    wait_for logged stream flowing
}

# Ends the stream, which must be flowing and have delivered each datagram exactly once.
expect_whole_stream() {
    stop stream
    expect result_is stream 'all(.up, .down; .recovered and .lost == 0 and .duplicated == 0)'
}

# listens HOST PORT
listens() {
    [[ -n $(on "$1" ss --tcp --udp --listening --no-header "sport = :$2") ]]
}

# transfers SENDER RECEIVER ADDRESS [BYTES]: whether so much TCP arrives intact.
transfers() {
    lab-transfer "$1" "$2" "$3" "bytes=${4:-2000000}" "seconds=$PATIENCE" >>transfers.log 2>&1
}

# count NAME HOST HOOK NFT-MATCH...: counts such packets, before any reassembly.
count() {
    on "$2" nft "add table inet $1; add counter inet $1 seen;" \
        "add chain inet $1 watch { type filter hook $3 priority -450; };" \
        "add rule inet $1 watch ${*:4} counter name seen"
}

# has_counted NAME HOST [PACKETS]: whether it has seen at least so many, by default one.
has_counted() {
    local packets
    packets=$(on "$2" nft --json list counter inet "$1" seen | jq '.nftables[1].counter.packets') ||
        fail "$2 has no counter $1"
    ((packets >= ${3:-1}))
}

## Commands

# prints REGEX COMMAND...: whether the command succeeds, and a line of its output matches.
prints() {
    local output
    output=$("${@:2}") || return
    grep -Eq -- "$1" <<<"$output" || { echo "$output" >&2 && return 1; }
}

# refuses STATUS REGEX COMMAND...: whether it exits with that status and such a message, and prints
# no result.
refuses() {
    local status=0
    timeout "$PATIENCE" "${@:3}" >refusal.out 2>refusal.log || status=$?
    ((status == $1)) && logged refusal "$2" && [[ ! -s refusal.out ]]
}
