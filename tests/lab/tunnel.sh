# shellcheck shell=bash
# dtlsvpn on test hosts. A daemon is named after its host. The server's files are in server/, and a
# client's profile is HOST.conf.

# The server's addresses inside the tunnel, and the first client's.
# shellcheck disable=SC2034 # for the scripts that use the lab
readonly TUNNEL_SERVER=10.77.0.1 TUNNEL_SERVER6=fd77::1 TUNNEL_CLIENT=10.77.0.2 TUNNEL_CLIENT6=fd77::2

declare -A PROGRAM_PREFIX=() # by host
INIT_OPTIONS=()

# usual_init_options [OPTION...]: for each later `tunnel_init` that is not given --tcp.
usual_init_options() {
    INIT_OPTIONS=("$@")
}

# use_build HOST FOLDER: from now on its daemon, and the commands to that, come from there.
use_build() {
    PROGRAM_PREFIX[$1]=$2/
}

# tunnel_init [OPTION...]: `dtlsvpn init`. The endpoint is $SERVER unless an option names one.
tunnel_init() {
    local endpoint=(--endpoint "$SERVER") usual=("${INIT_OPTIONS[@]}")
    [[ " $*" != *" --endpoint"* ]] || endpoint=()
    [[ " $*" != *" --tcp"* ]] || usual=()
    on server dtlsvpn init --dir "$LAB_DIR/server" --network 10.77.0.0/16 --network fd77::/64 \
        "${endpoint[@]}" "${usual[@]}" "$@" >>"$LAB_DIR/setup.log" 2>&1
}

# tunnel_add HOST [OPTION...]: `dtlsvpn add`.
tunnel_add() {
    on server dtlsvpn add "$1" --dir "$LAB_DIR/server" --output "$LAB_DIR/$1.conf" "${@:2}" \
        >>"$LAB_DIR/setup.log" 2>&1
}

# tunnel_start HOST [OPTION...]: starts dtlsvpnd, and waits until it answers `dtlsvpn status`.
tunnel_start() {
    local file=$1.conf
    [[ $1 != server ]] || file=server/server.conf
    start "$1" "$1" "${PROGRAM_PREFIX[$1]:-}dtlsvpnd" --control "$LAB_DIR/$1.sock" "${@:2}" \
        "$LAB_DIR/$file"
    wait_for control "$1" status
}

# worker_of NAME: the process ID of that daemon's unprivileged half.
worker_of() {
    pgrep --oldest --parent "${PID[$1]}"
}

# drifting PPM COMMAND...: a daemon that it starts has a clock that runs so much too fast.
drifting() {
    DRIFT_PPM=$1 LD_PRELOAD=$BUILD_DIR/tests/lab/drift.so \
        ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS "${@:2}"
}

# tunnel_up [CLIENT'S OPTION...]: all of the above for `server` and `client`, until a ping passes.
tunnel_up() {
    tunnel_init
    tunnel_add client
    tunnel_start server
    tunnel_start client "$@"
    wait_for status_is client '.peers[0].state == "up"'
    wait_for reaches client "$TUNNEL_SERVER"
}

# control HOST COMMAND [OPTION...]: a dtlsvpn command, to that host's daemon.
control() {
    on "$1" "${PROGRAM_PREFIX[$1]:-}dtlsvpn" "${@:2}" --control "$LAB_DIR/$1.sock"
}

# status HOST FILTER: applies a jq filter to its status.
status() {
    control "$1" status --json | jq -rc "$2"
}

# status_is HOST FILTER: whether a jq condition holds for its status, which it shows if not.
status_is() {
    local json
    json=$(control "$1" status --json) || return
    jq -e "$2" <<<"$json" >/dev/null || { jq -c . <<<"$json" >&2 && return 1; }
}

# path_is INTERFACE STATE: whether the client has such a path.
path_is() {
    status_is client "any(.peers[0].paths[]; .interface == \"$1\" and .state == \"$2\")"
}

# path_works INTERFACE: whether it has one there that is active or a standby.
path_works() {
    path_is "$1" active || path_is "$1" standby
}

# watch_events HOST: records its events from about now on, for `log_json HOST-events`.
watch_events() {
    spawn "$1-events" "$1" "${PROGRAM_PREFIX[$1]:-}dtlsvpn" events --control "$LAB_DIR/$1.sock"
}
