# shellcheck shell=bash
# The package replaces the previous release's while both ends run and carry traffic. That release
# blocks traffic between two daemons only with `kill-switch = on`.
. "$(dirname "$0")/scenario.sh"

set_up() {
    networkd_client
    set_up_full_tunnel released.deb
    profile_says 'kill-switch = on'
}

# Not to the far host: a server has no NAT while it restarts, and may reset such a connection.
talk_to_server() {
    talk_over TCP server "$TUNNEL_SERVER"
    talk_over TCP server "$TUNNEL_SERVER6"
}

# runs_installed_program HOST
runs_installed_program() {
    cmp "/proc/$(unit_property "$1" MainPID)/exe" /usr/sbin/dtlsvpnd
}

expect_upgrade() {
    local host
    local -A before=()
    for host in client server; do
        before[$host]=$(unit_property "$host" MainPID)
    done
    install_package
    for host in client server; do
        expect test "$(unit_property "$host" MainPID)" != "${before[$host]}"
        expect runs_installed_program "$host"
    done
    await_full_tunnel
    wait_for resolves_far_host
}

test_the_previous_release_carries_traffic() {
    start_client
    count_leaks
    talk_to_server
}

test_the_upgrade_restarts_both_ends_and_nothing_leaks() {
    expect_upgrade
    expect_no_leak
}

test_connections_survive_it() {
    expect_undisturbed
}

test_they_survive_a_handover_afterwards() {
    expect_handover eth1 unplug cable
}

test_the_next_upgrade_leaks_nothing_with_the_default_kill_switch() {
    forget_talks
    systemctl stop dtlsvpnd@client
    dtlsvpn down
    wait_for leaks_to second
    profile_says 'kill-switch = auto'
    start_client
    forget_leaks
    talk_to_server
    expect_upgrade
    expect_undisturbed
}

test_removing_the_package_leaves_nothing_of_either_release() {
    forget_talks
    dpkg --purge dtlsvpn
    expect not prints dtlsvpn nft list tables
    wait_for reaches_far_host
}

run_scenario
