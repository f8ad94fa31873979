#!/usr/bin/env bash
# The kill switch, and `dtlsvpn down`.
. "$(dirname "$0")/client_host.sh"

# The client is also the router of a host behind it, which it lets use its uplinks.
guarded_network() {
    wide_network
    add_site client "${CLIENT_SITE%.*}"
    on client nft 'add table ip lan; add chain ip lan nat { type nat hook postrouting priority 100;' \
        'iifname lan oifname { eth0, wlan0 } masquerade; }'
    wait_for reaches client-site "$FAR"
    tunnel_init
    tunnel_add client --full-tunnel
    remember_client
}

expect_cut_off() {
    local address
    for address in "$FAR" "$FAR6" "$SERVER" "$GATEWAY"; do
        expect is_stopped client "$address"
    done
    expect is_stopped client-site "$FAR"
    expect not has_leaked
}

expect_restored() {
    expect is_restored client
    wait_for reaches_far
    wait_for reaches client-site "$FAR"
}

# status_without_daemon_is FILTER: it fails, and its JSON says why nothing works.
status_without_daemon_is() {
    not control client status --json >status.log 2>&1 && result_is status "$1"
}

test_by_default_a_full_tunnel_blocks_from_its_start_until_a_clean_stop() {
    guarded_network
    tunnel_start client
    watch_for_leaks
    expect_cut_off
    try_to_leak
    expect logged client 'kill switch blocks.*dtlsvpn down'
    expect prints '^blocked: the kill switch.*dtlsvpn down' control client status
    expect status_is client '.kill_switch == "auto" and (.blocked | test("dtlsvpn down"))'
    tunnel_start server
    await_tunnel
    wait_for reaches_far
    expect status_is client '.kill_switch == "auto" and (has("blocked") | not)'
    expect not has_leaked
    stop client
    expect_restored
    expect refuses 1 'no daemon is running at [^ ]*$' \
        ip netns exec client dtlsvpn status --json --control client.sock
}

test_by_default_no_crash_failure_or_restart_lets_anything_out() {
    guarded_network
    start_both
    watch_for_leaks
    kill -KILL "$(worker_of client)"
    finish client 1
    expect_cut_off
    expect refuses 1 'no daemon is running.*kill switch of the profile client.*dtlsvpn down' \
        ip netns exec client dtlsvpn status --control client.sock
    expect status_without_daemon_is '.kill_switch == "auto" and (.blocked | test("dtlsvpn down"))'

    tunnel_start client
    await_tunnel
    crash_daemon client
    expect_cut_off

    # As the unit restarts it.
    tunnel_start client
    await_tunnel
    signal client "$(sed -n 's/^RestartKillSignal=//p' "$LAB_SOURCE"/../../src/share/dtlsvpnd@.*)"
    finish client
    expect_cut_off

    # It gives up when it can use none of its addresses.
    stop server
    rm -r server client.conf
    on server dtlsvpn init --dir server --network 192.168.0.0/16 --endpoint "$SERVER" &>>setup.log
    tunnel_add client --full-tunnel --address "$GATEWAY"
    tunnel_start server
    spawn client client dtlsvpnd --control client.sock client.conf
    finish client 1
    expect logged client 'no address that it can use'
    expect_cut_off

    stop server
    tunnel_start client
    stop client
    expect_restored
}

test_full_tunnel_that_cannot_start_blocks_too() {
    guarded_network
    watch_for_leaks
    cp client.conf good.conf
    sed -i '1i a line that is no setting' client.conf
    expect refuses 2 'neither' ip netns exec client dtlsvpnd --check client.conf
    expect is_restored client
    expect refuses 2 'kill switch blocks.*dtlsvpn down' ip netns exec client dtlsvpnd client.conf
    expect_cut_off
    on client dtlsvpn down 2>down.log

    # This fails later: the socket's path is taken by a file.
    expect refuses 1 'kill switch blocks' ip netns exec client dtlsvpnd --control client.conf good.conf
    expect_cut_off
    on client dtlsvpn down 2>down.log

    expect refuses 2 neither ip netns exec client dtlsvpnd --set kill-switch=off client.conf
    expect refuses 2 neither ip netns exec client dtlsvpnd --set full-tunnel=off client.conf
    expect_restored
}

test_clean_stop_does_not_lift_what_on_has_left() {
    guarded_network
    tunnel_start client --set kill-switch=yes
    watch_for_leaks
    crash_daemon client
    tunnel_start client
    expect status_is client '.kill_switch == "on"'
    stop client
    expect_cut_off
    expect status_without_daemon_is '.kill_switch == "on"'
}

test_only_its_own_profile_calls_off_an_automatic_kill_switch() {
    guarded_network
    tunnel_add office
    tunnel_start client
    watch_for_leaks
    crash_daemon client

    start office client dtlsvpnd --control "$LAB_DIR/office.sock" office.conf
    wait_for logged office 'kill switch of the profile client blocks this tunnel'
    wait_for prints '^blocked: .*profile client' on client dtlsvpn status --control office.sock
    tunnel_start client # which the other has not displaced
    crash_daemon client
    stop office
    expect_cut_off

    tunnel_start client --set kill-switch=no
    expect status_is client '.kill_switch == "off" and (has("blocked") | not)'
    wait_for reaches_far
}

test_servers_name_is_looked_up_while_all_else_is_blocked() {
    wide_network
    use_lab_dns
    name_server "$SERVER"
    tunnel_init --endpoint "$SERVER_NAME"
    tunnel_add client --full-tunnel
    tunnel_start client
    wait_for peer_is client '.paths | length > 0'
    expect not on client getent hosts "$SERVER_NAME"
    tunnel_start server
    await_tunnel
}

test_nothing_leaves_while_connecting_or_after_a_stop_until_down() {
    guarded_network
    tunnel_start client --set kill-switch=on
    watch_for_leaks
    expect_cut_off
    try_to_leak
    expect reaches client 127.0.0.1
    tunnel_start server
    await_tunnel
    wait_for reaches_far

    stop client
    expect logged client 'kill switch stays in force'
    expect_cut_off
    # With no daemon of its own, it must not stop another that it finds.
    start bystander server dtlsvpnd --set listen=4434 --set tcp-port=off \
        --set interface=other server/server.conf
    wait_for logged bystander listening
    on client dtlsvpn down 2>down.log
    expect logged down 'kill switch is lifted'
    expect_restored
    expect refuses 1 'no daemon is running' ip netns exec client dtlsvpn down
    stop bystander
}

test_nothing_leaves_after_a_crash_of_either_process_until_down() {
    guarded_network
    tunnel_start server
    tunnel_start client --set kill-switch=on
    await_tunnel
    watch_for_leaks
    kill -KILL "$(worker_of client)"
    finish client 1
    expect_cut_off

    # A start without the setting connects through it, and does not lift it.
    tunnel_start client
    expect logged client 'kill switch of an earlier run'
    await_tunnel
    wait_for reaches_far
    crash_daemon client
    expect_cut_off
    control client down 2>down.log
    rm client.sock
    expect_restored
}

test_down_stops_the_daemon_and_lifts_the_kill_switch() {
    guarded_network
    tunnel_start server
    tunnel_start client --set kill-switch=on
    await_tunnel
    # It cannot find a daemon at a socket of its own, and must not pull the switch from under it.
    expect refuses 1 'no daemon is running' ip netns exec client dtlsvpn down
    expect prints dtlsvpn-kill-switch on client nft list tables
    release client
    control client down 2>down.log
    expect_restored
    finish client
}

test_kill_switch_outlasts_a_firewall_reload() {
    wide_network
    full_tunnel_up --set kill-switch=on
    watch_for_leaks
    on client nft flush ruleset
    try_to_leak
    wait_for logged client 'kill switch was changed by another program'
    crash_daemon client
    expect is_stopped client "$FAR"
    expect not has_leaked
}

test_without_a_full_tunnel_only_the_tunnel_and_the_allowed_lan_are_reached() {
    wide_network
    tunnel_up --set kill-switch=on --set local-lan=on
    wait_for reaches client "$GATEWAY"
    watch_for_leaks
    expect is_stopped client "$FAR"
    expect is_stopped client "$FAR6"
    stop client
    # A private address, but not the local network's.
    expect is_stopped client "$TUNNEL_SERVER"
    expect not has_leaked
    expect reaches client "$GATEWAY"
}

test_ping_takes_the_tunnel_unless_root_names_a_link() {
    local ping=(dtlsvpn-ping -c 1 --profile client.conf)
    wide_network
    full_tunnel_up --set kill-switch=on
    expect prints "from $TUNNEL_CLIENT" on client "${ping[@]}"
    stop client
    expect prints "from 192.168.1.2" on client "${ping[@]}" -I eth0
    count probes cable prerouting udp dport 4433
    expect not on client "${ping[@]}" -W 0.1
    expect not on client setpriv --bounding-set -net_admin,-net_raw "${ping[@]}" -W 0.1 -I eth0
    expect not has_counted probes cable
}

test_reload_says_that_it_has_not_set_the_kill_switch() {
    direct_network
    tunnel_files
    tunnel_start client
    sed -i '1i kill-switch = on' client.conf
    for _ in first again; do
        control client reload 2>reload.log
        expect logged reload 'warning: .* restart of the daemon: kill-switch$'
    done
    sed -i 1d client.conf
    control client reload 2>reload.log
    expect not logged reload warning
}

run_tests "$@"
