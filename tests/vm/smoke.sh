# shellcheck shell=bash
# The package's life on a client with systemd-networkd and resolved.
. "$(dirname "$0")/scenario.sh"

set_up() {
    networkd_client
    set_up_full_tunnel
}

test_the_units_give_a_full_tunnel() {
    start_client
    count_leaks
    talk_to_far_host
}

test_the_workers_are_confined() {
    local host worker
    for host in client server; do
        worker=$(pgrep --oldest --parent "$(unit_property "$host" MainPID)" --uid dtlsvpn)
        expect grep -Eq '^CapEff:\s0+$' "/proc/$worker/status"
    done
}

test_resolved_asks_through_the_tunnel() {
    wait_for prints "$FAR" resolvectl dns dtlsvpn0
    wait_for resolves_far_host
    expect_no_leak
}

test_connections_survive_a_pulled_cable() {
    expect_handover eth1 unplug cable
}

test_systemd_restarts_a_killed_daemon_and_nothing_leaks() {
    forget_talks
    kill -KILL "$(unit_property client MainPID)"
    wait_for prints '^1$' unit_property client NRestarts
    await_full_tunnel
    expect_no_leak
}

test_removing_the_package_frees_the_host() {
    dpkg --purge dtlsvpn
    expect not pgrep dtlsvpn
    expect not prints dtlsvpn nft list tables
    wait_for leaks_to second
    wait_for resolves_far_host
}

run_scenario
