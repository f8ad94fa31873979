#!/usr/bin/env bash
# Situations on the move in which VPNs are known to fail their users.
. "$(dirname "$0")/common.sh"

test_client_follows_default_routes_that_swap_metrics() {
    two_link_network
    tunnel_up
    await_links eth0 wlan0
    stream_start
    ip -n client -batch - <<'ROUTES'
route replace default via 192.168.2.1 dev wlan0 metric 100
route replace default via 192.168.1.1 dev eth0 metric 200
ROUTES
    wait_for peer_is client '.paths[0] | .interface == "wlan0" and .state == "active"'
    expect_whole_stream
    expect_one_handshake
}

test_expired_ipv6_address_is_replaced_with_offloads_still_on() {
    nat_network
    tunnel_files --endpoint "[$SERVER6]"
    start_both
    stream_start
    ip -n client -batch - <<'ADDRESSES'
address change fd00:1::2/64 dev eth0 nodad valid_lft 2 preferred_lft 1
address add fd00:1::3/64 dev eth0 nodad
ADDRESSES
    wait_for not prints fd00:1::2/ ip -n client address show eth0
    wait_for active_path_is client '.local | startswith("[fd00:1::3]:")'
    expect_whole_stream

    count bundled client postrouting ip6 saddr fd00:1::3 meta length gt 1500
    expect transfers client server "$TUNNEL_SERVER" 10000000
    expect has_counted bundled client
    expect_one_handshake
}

# interrupt_start CHANGE NFT-MATCH...: holds up such datagrams, and changes an address meanwhile.
interrupt_start() {
    count held router forward "${@:2}"
    black_hole router "${@:2}"
    tunnel_start client
    wait_for has_counted held router
    expect peer_is client '.state == "connecting"'
    $1
    mend router
    await_tunnel
    stop client
    on router nft delete table inet held
}

# interrupt_starts NFT-MATCH...: once with a change that the client cannot see, once with its own.
interrupt_starts() {
    nat_network
    tunnel_files
    tunnel_start server
    interrupt_start 'change_public_address router' "$@"
    interrupt_start renumber_client "$@"
}

test_address_changes_in_the_middle_of_the_handshake() {
    # The cookie passes, and the server's certificate does not.
    interrupt_starts udp sport 4433 udp length gt 200
}

test_address_changes_just_after_the_handshake() {
    # The first byte of a protected record with a Connection ID is 25.
    interrupt_starts udp dport 4433 @th,64,8 25
    expect peer_is server '.handshakes >= 2'
}

test_keys_are_renewed_after_a_move_with_the_old_address_dead() {
    two_link_network
    tunnel_up --set renew-keys=1s
    await_links eth0 wlan0
    stream_start
    black_hole cable
    wait_for path_is wlan0 active
    wait_for peer_is client ".handshakes >= $(status client '.peers[0].handshakes') + 2"
    expect_whole_stream
    expect not logged client disconnected
    expect not logged server disconnected
}

test_connection_moves_from_ipv6_only_to_ipv4_only_and_back() {
    two_link_network 6 -
    tunnel_files --endpoint "$SERVER" --endpoint "[$SERVER6]"
    start_both
    stream_start
    lease wifi 4
    unlease cable
    wait_for active_path_is server ".local == \"$SERVER:4433\""
    lease cable 6
    unlease wifi
    wait_for active_path_is server ".local == \"[$SERVER6]:4433\""
    expect_whole_stream
    expect_one_handshake
}

test_captive_portal_on_the_preferred_link_does_not_hold_up_the_start() {
    two_link_network
    black_hole cable
    tunnel_up
    expect path_is wlan0 active
    wait_for path_is eth0 down
    expect_one_handshake
}

test_cell_link_is_left_when_wifi_returns() {
    three_link_network - - 4
    unplug wifi
    tunnel_up
    await_links wwan0
    stream_start
    plug wifi
    lease wifi
    await_links wlan0 wwan0
    expect logged client 'handover from wwan0 .* to wlan0 '
    expect_whole_stream
    expect_one_handshake
}

test_one_profile_on_two_machines_tells_the_first_why_and_leaves_the_second_in_peace() {
    nat_network
    add_client twin twin-router
    tunnel_up
    cp client.conf twin.conf
    tunnel_start twin
    wait_for peer_is client '.state == "connecting" and (.problem | test("another machine"))'
    expect logged client 'disconnected: another machine has connected with this profile'
    on client ping -nq -c 10 -i 0.2 -W 0.1 "$TUNNEL_SERVER" >/dev/null || true # it is wanted
    await_tunnel twin
    expect peer_is twin '.handshakes == 1'

    # Whoever starts last is meant.
    crash_daemon client
    tunnel_start client
    await_tunnel
    wait_for logged twin 'another machine'
}

run_tests "$@"
