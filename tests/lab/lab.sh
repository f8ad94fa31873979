# shellcheck shell=bash
# The lab: test hosts in network namespaces, for the system tests and the scripts in tools/.
#
#     #!/usr/bin/env bash
#     . "$(dirname "$0")/../lab/lab.sh"
#
#     test_tunnel_outlives_its_nat_mapping() {
#         nat_network
#         tunnel_up
#         rebind router
#         wait_for reaches client "$TUNNEL_SERVER"
#         expect status_is client '.peers[0].handshakes == 1'
#     }
#
#     run_tests "$@"
#
# For each test the script is executed again, in new mount, network and process namespaces (and a
# user namespace, for anyone but root) with an empty /run. So a script's top level holds only
# definitions, scripts can run side by side, and all that a test made vanishes with it. A test
# starts in an empty folder with the built programs on its PATH, and fails at the first command that
# does. To run a few by hand: BUILD_DIR=build/dev tests/system/SCRIPT.sh test_NAME...
#
#     lab.sh        isolation, the test runner, checks and waiting
#     processes.sh  daemons and other background programs, and their logs
#     hosts.sh      hosts, cables and NAT routers, and what can happen to them
#     networks.sh   the ready networks, with drawings
#     tunnel.sh     dtlsvpn on those networks
#     crowd.sh      thousands of clients, for the scripts that read it
#     cluster.sh    several servers behind balancers, likewise
#     lab-NAME      the instruments, one for each NAME.c here with a main(): see each one's --help

set -Eeuo pipefail
shopt -s inherit_errexit nullglob

LAB_SOURCE=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
LAB_SCRIPT=$(realpath "$0")
readonly LAB_SOURCE LAB_SCRIPT LAB_DIR=/run/lab EXIT_SKIP=77
readonly PATIENCE=${LAB_PATIENCE:-30} # seconds for any one condition; only a failing test waits so long

BUILD_DIR=$(realpath -m "${BUILD_DIR:-.}")
export BUILD_DIR LC_ALL=C PATH=$BUILD_DIR:$BUILD_DIR/tests/lab:$PATH:/usr/sbin:/sbin
export STATE_DIRECTORY=$LAB_DIR/state
# A sanitizer's exit status must not pass for the failure that a test expects.
# With its guesses about a loaded library's thread-local storage, the leak check may crash.
export ASAN_OPTIONS=exitcode=99:intercept_tls_get_addr=0:${ASAN_OPTIONS:-}
export UBSAN_OPTIONS=exitcode=99:${UBSAN_OPTIONS:-}
export TSAN_OPTIONS=exitcode=99:${TSAN_OPTIONS:-}

. "$LAB_SOURCE/processes.sh"
. "$LAB_SOURCE/hosts.sh"
. "$LAB_SOURCE/networks.sh"
. "$LAB_SOURCE/tunnel.sh"

## Checks and waiting

# fail WHY
fail() {
    echo "failed: $*" >&2
    exit 1
}

# skip WHY
skip() {
    echo "$*" >&2
    exit "$EXIT_SKIP"
}

# needs PROGRAM...: skips the test unless all are there.
needs() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "$program is missing: run tools/deps, then make"
    done
}

# expect COMMAND...
expect() {
    "$@" || fail "expected: $*"
}

# not COMMAND...: for `expect not ...` and `wait_for not ...`. A bare `!` never fails a test.
not() {
    ! "$@"
}

# within SECONDS COMMAND...: whether the command succeeds in that time, tried again and again.
within() {
    local deadline=$((${EPOCHREALTIME/./} + $1 * 1000000))
    until "${@:2}" >"$LAB_DIR/last-try" 2>&1; do
        check_daemons
        ((${EPOCHREALTIME/./} < deadline)) || return 1
        sleep "${LAB_POLL:-0.05}"
    done
}

# wait_for COMMAND...
wait_for() {
    within "$PATIENCE" "$@" || fail "waited $PATIENCE s for: $*"$'\n'"$(<"$LAB_DIR/last-try")"
}

## Isolation

in_new_namespaces() {
    local user=()
    ((EUID == 0)) || user=(--map-root-user)
    setpriv --pdeathsig KILL unshare "${user[@]}" --mount --net --pid --kill-child --mount-proc "$@"
}

# Skips, saying what is missing, unless this machine can make test hosts.
needs_lab() {
    [[ -z ${LAB_SKIP:-} ]] || skip "$LAB_SKIP"
    needs unshare setpriv ip sysctl nft conntrack ping jq
    [[ -r /dev/net/tun && -w /dev/net/tun ]] ||
        skip "cannot open /dev/net/tun: load the tun module, or run as root"
    local why
    why=$(in_new_namespaces sh -c 'mount -t tmpfs lab /run && ip netns add probe &&
        ip netns exec probe ip link add type veth &&
        nft "add table inet t; add chain inet t c { type nat hook postrouting priority 0; }"' 2>&1) ||
        skip "cannot make test hosts (${why%%$'\n'*}): run as root, or allow user namespaces"
}

# isolated FUNCTION [ARGUMENT...]: runs one of the script's functions in a new, empty lab, for
# $LAB_TIME_LIMIT seconds at most. It sees exported variables only. Shows the logs if it fails.
isolated() {
    in_new_namespaces bash "$LAB_SCRIPT" --inside-lab "$@"
}

# Or a client that is pushed name servers would give them to this machine.
hide_resolvconf() {
    local program
    for program in {/usr/local,/usr,}/{s,}bin/resolvconf $(type -ap resolvconf || true); do
        [[ ! -x $program ]] || mount --bind /dev/null "$program"
    done
}

# The first process of a lab. When it exits, the kernel ends all the others.
lab_init() {
    (($$ == 1)) || fail "--inside-lab is for the lab's own use"
    trap 'exit 130' INT TERM
    mount -t tmpfs -o mode=755 lab /run
    mkdir "$LAB_DIR" "$STATE_DIRECTORY"
    cd "$LAB_DIR"
    ip link set lo up
    hide_resolvconf

    local limit=${LAB_TIME_LIMIT:-300} status=0
    (sleep "$limit" && fail "not done after $limit s") &
    local watchdog=$!
    (
        trap 'echo "failed: ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
        "$@"
        stop_all
    ) &
    wait -n $! "$watchdog" || status=$?
    ((status == 0 || status == EXIT_SKIP)) || show_logs >&2
    exit "$status"
}

# lab_main FUNCTION "$@": the last line of a script whose FUNCTION calls `isolated`.
lab_main() {
    if [[ ${2:-} == --inside-lab ]]; then
        lab_init "${@:3}"
    else
        "$@"
    fi
}

## The test runner

# run_tests "$@": the last line of a test script. Runs the named functions, or each test_* in turn.
run_tests() {
    lab_main report_tests "$@"
}

report_tests() {
    local tests=("$@") name behaviour output status missing verdict=$EXIT_SKIP
    (($# > 0)) || mapfile -t tests < <(sed -n 's/^\(test_[[:alnum:]_]*\)().*/\1/p' "$LAB_SCRIPT")
    ((${#tests[@]} > 0)) || fail "$LAB_SCRIPT has no test_* function"
    missing=$(needs_lab 2>&1) || true

    for name in "${tests[@]}"; do
        behaviour=${name#test_} status=$EXIT_SKIP output=$missing
        behaviour=${behaviour//_/ }
        if [[ -z $missing ]]; then
            output=$(isolated "$name" 2>&1) && status=0 || status=$?
        fi
        case $status in
        0)
            echo "ok - $behaviour"
            ((verdict == 1)) || verdict=0
            ;;
        "$EXIT_SKIP") echo "ok - $behaviour # SKIP ${output##*$'\n'}" ;;
        130) return 130 ;;
        *)
            printf 'not ok - %s\n# %s\n' "$behaviour" "${output//$'\n'/$'\n'# }"
            verdict=1
            ;;
        esac
    done
    return "$verdict"
}
