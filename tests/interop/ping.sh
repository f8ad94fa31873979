# shellcheck shell=bash
# Runs dtlsvpn-ping on the host `client`, with its output in ping.log.

readonly QUICK=(-i 0.01 -W 20) # patient, for a loaded machine

# probe STATUS ARGUMENT...: runs it on the client, with no capability, and expects that status.
probe() {
    spawn ping client setpriv --bounding-set -all --inh-caps -all dtlsvpn-ping "${@:2}"
    finish ping "$1"
}

# answers ARGUMENT...: expects three answers to three heartbeats.
answers() {
    probe 0 -c 3 "${QUICK[@]}" --json "$@"
    expect result_is ping '.sent == 3 and .received == 3 and .loss == 0 and .error == null'
}

# fails_with NAME REGEX ARGUMENT...
fails_with() {
    probe 1 -c 1 "${QUICK[@]}" --json "${@:3}"
    expect result_is ping ".error == \"$1\" and .received == 0 and .loss == 1 and .rtt_ms == null"
    expect logged ping "$2"
}

# finds_mtu BYTES ARGUMENT...
finds_mtu() {
    probe 0 --pmtu "${QUICK[@]}" "${@:2}"
    expect logged ping "^path MTU $1 bytes"
}

# hosts_file LINE...: the lab's own, in its mount namespace.
hosts_file() {
    printf '%s\n' "$@" >hosts
    mount --bind hosts /etc/hosts
}
