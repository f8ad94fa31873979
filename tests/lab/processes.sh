# shellcheck shell=bash
# Background programs on test hosts. Each has a NAME, and all its output goes to NAME.log.

declare -A PID=() # by name, of all that were started and not yet waited for
DAEMONS=()        # the names of those that must keep running, the newest first

# on HOST COMMAND...
on() {
    ip netns exec "$@"
}

# spawn NAME HOST COMMAND...: a program that may end as it likes. HOST - is the lab itself.
spawn() {
    local name=$1 enter=(ip netns exec "$2")
    [[ $2 != - ]] || enter=()
    [[ ! -v PID[$name] ]] || fail "$name is running already"
    [[ ! -e $LAB_DIR/$name.log ]] || mv "$LAB_DIR/$name.log" "$LAB_DIR/$name.${EPOCHREALTIME}.log"
    : >"$LAB_DIR/$name.log"
    env --default-signal "${enter[@]}" "${@:3}" >>"$LAB_DIR/$name.log" 2>&1 &
    PID[$name]=$!
}

# start NAME HOST COMMAND...: a daemon, which must run until SIGTERM and then exit with 0.
start() {
    spawn "$@"
    DAEMONS=("$1" "${DAEMONS[@]}")
}

# running NAME
running() {
    [[ -v PID[$1] ]] && kill -0 "${PID[$1]}" 2>/dev/null
}

# signal NAME SIGNAL
signal() {
    kill -s "$2" "${PID[$1]}"
}

# From now on NAME may end.
release() {
    local name kept=()
    for name in "${DAEMONS[@]}"; do
        [[ $name == "$1" ]] || kept+=("$name")
    done
    DAEMONS=("${kept[@]}")
}

# finish NAME [STATUS]: waits for it to exit with that status, by default 0.
finish() {
    local status=0
    release "$1"
    wait_for not running "$1"
    wait "${PID[$1]}" || status=$?
    unset "PID[$1]"
    ((status == ${2:-0})) || fail "$1 exited with status $status"
}

# stop NAME [STATUS]
stop() {
    running "$1" || fail "$1 has died"
    signal "$1" TERM
    finish "$@"
}

# crash NAME: kills it outright, if it still runs. A daemon's worker is held meanwhile, or it might
# see its supervisor go, and take leave of its peers, before the kernel kills it too.
crash() {
    local worker
    release "$1"
    worker=$(pgrep --oldest --parent "${PID[$1]}" --exact dtlsvpnd) || true
    [[ -z $worker ]] || kill -s STOP "$worker" 2>/dev/null || true
    { signal "$1" KILL && wait "${PID[$1]}"; } 2>/dev/null || true
    [[ -z $worker ]] || kill -s CONT "$worker" 2>/dev/null || true
    unset "PID[$1]"
}

# logged NAME REGEX: whether a line of its log matches.
logged() {
    grep -Eq -- "$2" "$LAB_DIR/$1.log"
}

# log_json NAME FILTER: applies a jq filter to the array of the JSON objects in its log.
log_json() {
    jq -rcRn "[inputs | fromjson? | objects] | $2" "$LAB_DIR/$1.log"
}

# result_is NAME FILTER: whether a jq condition holds for the last of those objects.
result_is() {
    [[ $(log_json "$1" "last | $2") == true ]]
}

check_daemons() {
    local name
    for name in "${DAEMONS[@]}"; do
        running "$name" || fail "$name has died"
    done
}

stop_all() {
    while ((${#DAEMONS[@]} > 0)); do
        stop "${DAEMONS[0]}"
    done
    ! grep -E 'Sanitizer|runtime error:' /dev/null "$LAB_DIR"/*.log || fail "a sanitizer reported"
}

show_logs() {
    local log
    for log in "$LAB_DIR"/*.log; do
        [[ ! -s $log ]] || tail --verbose --lines 80 "$log"
    done
}
