# shellcheck shell=bash
# ufw with its defaults, which let nothing in or through, on a server.
. "$(dirname "$0")/firewall.sh"

set_up() {
    ufw --force enable
    server_network
    expect_closed_port internet "$SERVER"
    set_up_server_behind_firewall
}

test_the_log_says_how_to_open_the_UDP_port() {
    expect peer_is client '.state == "connecting"'
    follow_advice 'UDP port'
    await_tunnel
}

test_the_log_says_how_to_open_the_TCP_port() {
    follow_advice 'TCP port'
    await_tcp_port
}

test_the_log_says_how_to_let_clients_through() {
    follow_advice 'packets that are forwarded'
    await_full_tunnel
    talk_to_far_host
}

test_a_reload_of_ufw_disturbs_nothing() {
    ufw reload
    wait_for reaches_far_host
    expect_talks_go_on
}

test_the_next_start_has_no_warning() {
    expect_quiet_restart
}

run_scenario
