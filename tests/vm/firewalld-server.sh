# shellcheck shell=bash
# firewalld with its defaults on a server.
. "$(dirname "$0")/firewall.sh"

set_up() {
    systemctl start firewalld
    server_network
    expect_closed_port internet "$SERVER"
    set_up_server_behind_firewall
}

test_the_advice_in_the_log_opens_the_ports() {
    expect peer_is client '.state == "connecting"'
    follow_advice 'UDP port'
    follow_advice 'TCP port'
    await_tunnel
    await_tcp_port
}

test_the_advice_in_the_log_lets_clients_through() {
    follow_advice 'packets that are forwarded'
    await_full_tunnel
    talk_to_far_host
}

test_it_outlasts_a_reload_of_firewalld() {
    firewall-cmd --reload
    wait_for reaches_far_host
    expect_talks_go_on
}

test_the_next_start_has_no_warning() {
    expect_quiet_restart
}

run_scenario
