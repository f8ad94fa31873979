#!/usr/bin/env bash
# Several profiles on one host, and the commands that take their names.
. "$(dirname "$0")/client_host.sh"

readonly ODD='my büro.[1]*'

# Two servers, and the client's profiles work.conf and work-2.conf, with their default sockets.
two_profiles() {
    private_defaults
    nat_network
    tunnel_files
    mv client.conf work.conf
    dtlsvpn init --dir other --endpoint "$SERVER:4434" --tcp off --network 10.78.0.0/16
    dtlsvpn add client --dir other --output work-2.conf
    tunnel_start server
    start other server dtlsvpnd --control other.sock other/server.conf
}

# run_profile LOG FILE [OPTION...]
run_profile() {
    start "$1" client dtlsvpnd "${@:3}" "$2"
    wait_for prints '^server: up' on client dtlsvpn status "./$2"
}

refuses_here() {
    refuses "$1" "$2" ip netns exec client dtlsvpn "${@:3}"
}

# completes WORD...: what Tab offers on the client, one on a line.
completes() {
    # shellcheck disable=SC2016 # for the inner shell
    on client bash -c '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _dtlsvpn "$1" "${@: -1}" "${@: -2:1}"; printf "%s\n" "${COMPREPLY[@]}"' \
        "$LAB_SOURCE/../../src/share/completion.bash" "$@"
}

has_kill_switch() {
    prints kill-switch on client nft list tables
}

test_each_command_reaches_the_profile_that_it_names() {
    two_profiles
    run_profile work work.conf
    run_profile work-2 work-2.conf
    expect test "$(on client dtlsvpn profiles)" = $'work\nwork-2'
    expect test "$(on client dtlsvpn status | grep ^profile)" = $'profile: work\nprofile: work-2'
    expect test "$(on client dtlsvpn status --json | jq -r '.profile + " " + .peers[0].addresses[0]')" \
        = $'work 10.77.0.1\nwork-2 10.78.0.1'
    expect test "$(on client dtlsvpn status work-2 --json | jq -r .profile)" = work-2
    expect status_is server '.profile == "server"'
    expect prints 'interface="dtlsvpn1"' on client dtlsvpn metrics work-2
    on client dtlsvpn reload work-2
    expect logged work-2 reloaded
    expect not logged work reloaded

    local command
    for command in metrics events reload down; do
        expect refuses_here 2 '2 daemons are running.*: work, work-2$' "$command"
        expect refuses_here 1 "the profile 'wor'.*: work, work-2$" "$command" wor
    done
    expect refuses_here 2 'not both' status work --control server.sock
    expect test "$(completes dtlsvpn down w)" = $'work\nwork-2'
    expect test "$(completes dtlsvpn status --json work-)" = work-2

    spawn events client dtlsvpn events work
    release work
    on client dtlsvpn down work
    finish work
    wait_for not running events
    expect test "$(on client dtlsvpn profiles)" = work-2
    wait_for reaches client 10.78.0.1

    mv work.conf "$ODD.conf"
    run_profile odd "$ODD.conf"
    expect test "$(on client dtlsvpn status "$ODD" --json | jq -r .profile)" = "$ODD"
    expect test "$(completes dtlsvpn reload my)" = "$ODD"
}

test_down_lifts_only_the_kill_switch_of_the_profile_that_it_names() {
    two_profiles
    run_profile work-2 work-2.conf
    start work client dtlsvpnd --set kill-switch=on work.conf
    wait_for prints '^blocked' on client dtlsvpn status work
    crash_daemon work
    expect refuses_here 1 "the profile 'wor'.*: work-2; the kill switch of the profile work " down wor
    release work-2
    on client dtlsvpn down work-2
    finish work-2
    expect has_kill_switch
    expect refuses_here 1 'no daemon is running.*kill switch of the profile work ' down work-2
    expect has_kill_switch

    start work-2 client dtlsvpnd work-2.conf
    wait_for on client dtlsvpn status work-2
    on client dtlsvpn down work 2>down.log
    expect logged down 'kill switch is lifted'
    expect not has_kill_switch
    wait_for reaches client 10.78.0.1
}

run_tests "$@"
