# shellcheck shell=bash
# systemd-networkd deletes all routing rules but its own whenever it configures a link.
. "$(dirname "$0")/scenario.sh"

set_up() {
    networkd_client
    add_ethernet eth2 third
    add_ethernet eth3 fourth
    set_up_full_tunnel
}

# deleting_rules COMMAND...: returns when networkd has deleted a rule of ours, and so the others.
deleting_rules() {
    ip rule add priority 30000 to 198.51.100.1 lookup 99
    "$@"
    wait_for not prints . ip rule show priority 30000
}

# configure_link INTERFACE METRIC
configure_link() {
    networkd_configures "$@"
    deleting_rules networkctl reload
    wait_for is_online "$1"
}

test_a_full_tunnel_has_a_path_on_each_link() {
    start_client
    await_links eth0 eth1
    count_leaks
    talk_to_far_host
    wait_for resolves_far_host
}

test_connections_survive_a_pulled_cable_and_its_return() {
    expect_handover eth1 unplug cable
    plug cable
    await_links eth0 eth1
    expect_undisturbed
}

test_connections_survive_a_new_link() {
    configure_link eth2 300
    wait_for path_works eth2
    expect_undisturbed
}

# So the test above cannot pass by the luck of sending nothing before the repair.
test_they_survive_however_late_the_daemon_puts_its_rules_back() {
    local supervisor
    supervisor=$(unit_property client MainPID)
    kill -STOP "$supervisor"
    configure_link eth3 400
    await_more_talk
    kill -CONT "$supervisor"
    wait_for path_works eth3
    expect_undisturbed
}

test_they_survive_a_restart_of_networkd() {
    deleting_rules systemctl restart systemd-networkd
    await_full_tunnel
    wait_for resolves_far_host
    expect_undisturbed
}

test_they_survive_when_the_device_is_set_down() {
    networkctl down dtlsvpn0
    await_full_tunnel
    wait_for resolves_far_host
    expect_undisturbed
}

# metrics_have REGEX
metrics_have() {
    prints "$1" socat -t "$PATIENCE" - TCP:127.0.0.1:9433 <<<$'GET /metrics HTTP/1.0\n'
}

test_the_metrics_socket_serves_both_ends_and_shows_one_that_stops() {
    forget_talks
    systemctl enable --now dtlsvpn-metrics.socket dtlsvpnd@server
    wait_for metrics_have '^dtlsvpn_peer_up\{profile="server",peer="client"\} 1'
    wait_for metrics_have '^dtlsvpn_peer_up\{profile="client",peer="server"\} 1'
    systemctl stop dtlsvpnd@server
    wait_for metrics_have '^dtlsvpn_up\{profile="server"\} 0'
    expect not prints 'stays root|cannot' journalctl --boot --unit 'dtlsvpn-metrics@*'
}

run_scenario
