# shellcheck shell=bash
# The kernel's own SCTP through the tunnel. Each end binds to one address, or it would offer the other
# end its uplinks' addresses too.
. "$(dirname "$0")/scenario.sh"

set_up() {
    modprobe sctp
    networkd_client
    set_up_full_tunnel
}

test_associations_run_to_the_server_and_through_its_NAT() {
    start_client
    await_links eth0 eth1
    count_leaks
    talk_over SCTP server "$TUNNEL_SERVER" "bind=$TUNNEL_CLIENT"
    talk_over SCTP server "$TUNNEL_SERVER6" "bind=[$TUNNEL_CLIENT6]"
    talk_over SCTP internet "$FAR" "bind=$TUNNEL_CLIENT"
    expect prints "^SctpCurrEstab\s+3$" cat /proc/net/sctp/snmp
}

test_they_survive_a_link_that_goes_silent() {
    expect_handover eth1 black_hole cable
}

test_they_survive_a_pulled_cable() {
    mend cable
    expect_handover eth0 unplug second
}

test_they_survive_a_new_public_address() {
    change_public_address cable
    wait_for active_path_is server ".remote | startswith(\"$(public_address cable):\")"
    expect_undisturbed
}

run_scenario
