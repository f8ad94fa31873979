# shellcheck shell=bash
# ufw with its defaults, which let nothing in, on a client.
. "$(dirname "$0")/firewall.sh"

set_up() {
    ufw --force enable
    networkd_client
    expect_closed_port cable 192.168.1.2
    printf '%s vpn.test\n' "$SERVER" "$SERVER6" >>/etc/hosts
    ENDPOINT=vpn.test set_up_full_tunnel
}

test_a_full_tunnel_has_paths_on_each_link_in_both_IP_versions() {
    start_client
    wait_for peer_is client '[.paths[] | select(.state == ("active", "standby"))
        | [.interface, (.remote | startswith("["))]] | unique | length == 4'
    count_leaks
    talk_to_far_host
    wait_for resolves_far_host
}

test_a_reload_of_ufw_disturbs_nothing() {
    ufw reload
    wait_for resolves_far_host
    expect_undisturbed
}

test_connections_move_to_the_standby_when_the_first_link_goes_silent() {
    expect_handover eth1 black_hole cable
}

test_nothing_leaks_when_ufw_is_turned_off() {
    ufw disable
    expect_undisturbed
}

run_scenario
