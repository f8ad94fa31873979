#!/usr/bin/env bash
# From nothing to a tunnel: clients, addresses and routes, and changes while the daemons run.
. "$(dirname "$0")/common.sh"

test_four_commands_make_a_tunnel() {
    private_defaults
    nat_network
    on server dtlsvpn init --endpoint "$SERVER"
    on server dtlsvpn add laptop --output laptop.conf
    start server server dtlsvpnd
    start client client dtlsvpnd laptop.conf

    wait_for prints '^server: up, at 10\.77\.0\.1 fd' on client dtlsvpn status
    wait_for prints 'server, 1 of 1 clients up' on server dtlsvpn status
    expect prints '^laptop ' dtlsvpn list
    wait_for reaches client 10.77.0.1
    wait_for reaches client "$(on client dtlsvpn status --json | jq -r '.peers[0].addresses[1]')"
}

test_daemons_share_a_host_without_clashing() {
    private_defaults
    nat_network
    tunnel_files
    dtlsvpn init --dir other --endpoint "$SERVER:4434" --network 10.78.0.0/16
    dtlsvpn add client --dir other --output other/client.conf
    start server server dtlsvpnd server/server.conf
    start other-server server dtlsvpnd other/server.conf
    start client client dtlsvpnd client.conf
    wait_for prints '^server: up' on client dtlsvpn status
    start other-client client dtlsvpnd other/client.conf
    wait_for reaches client 10.78.0.1
    wait_for reaches client "$TUNNEL_SERVER"
    expect refuses 2 '2 daemons are running.*/other/client.conf' \
        ip netns exec client dtlsvpn status client
    expect prints '^server: up, at 10\.78\.0\.1' on client dtlsvpn status other/client.conf

    stop client
    expect prints '^server: up, at 10\.78\.0\.1' on client dtlsvpn status
    wait_for reaches client 10.78.0.1
}

test_one_server_carries_many_clients() {
    local n clients=(client{2..9})
    add_internet
    tunnel_init
    sed -i '/^format/a client-to-client = on' server/server.conf
    for n in "${clients[@]}"; do
        add_client "$n" "$n-nat"
        tunnel_add "$n" --allow routes,fd77::/64
    done
    for n in server "${clients[@]}"; do
        tunnel_start "$n"
    done
    wait_for status_is server '[.peers[] | select(.state == "up")] | length == 8'

    for n in {2..9}; do
        await_tunnel "client$n"
        spawn "transfer$n" - lab-transfer server "client$n" "10.77.0.$n" bytes=1000000
    done
    for n in {2..9}; do
        finish "transfer$n"
    done
    expect transfers client2 client9 fd77::9
    expect status_is server 'all(.peers[]; .tx_bytes > 1000000)'
}

test_both_ip_versions_pass_inside_either_outside() {
    local outside
    nat_network
    tunnel_files
    tunnel_start server
    for outside in "$SERVER" "[$SERVER6]"; do
        tunnel_start client --set "endpoint=$outside"
        await_tunnel
        expect active_path_is client ".remote == \"$outside:4433\""
        wait_for reaches client "$TUNNEL_SERVER6"
        wait_for reaches server "$TUNNEL_CLIENT"
        wait_for reaches server "$TUNNEL_CLIENT6"
        stop client
    done
}

test_server_answers_from_the_address_that_was_dialled() {
    local dialled
    nat_network
    add_address server eth0 203.0.113.{2,3}/24 2001:db8::{2,3}/64
    tunnel_files
    tunnel_start server
    # The router lets in no answer from any other address.
    for dialled in 203.0.113.{2,3} '[2001:db8::'{2,3}']'; do
        tunnel_start client --set "endpoint=$dialled"
        await_tunnel
        expect active_path_is server ".local == \"$dialled:4433\""
        stop client
    done
}

# routed_through_tunnel ADDRESS
routed_through_tunnel() {
    prints 'dev dtlsvpn0' ip -n client route get "$1"
}

test_addresses_and_routes_are_pushed_and_follow_a_reload() {
    nat_network
    tunnel_init --route 10.2.0.0/24 --route fd02::/64
    tunnel_add client --address 10.77.5.5 --route 10.3.0.0/24
    start_both
    expect prints ' 10\.77\.5\.5/16 .*fd77::2/64' ip -n client -brief address show dtlsvpn0
    expect routed_through_tunnel 10.2.0.1
    expect routed_through_tunnel fd02::1
    expect routed_through_tunnel 10.3.0.1

    sed -i 's|10\.2\.0\.0/24|10.4.0.0/24|' server/server.conf
    control server reload
    wait_for routed_through_tunnel 10.4.0.1
    wait_for not routed_through_tunnel 10.2.0.1
    expect routed_through_tunnel 10.3.0.1

    sed -i 's|10\.4\.0\.0/24|10.5.0.0/24|' server/server.conf
    signal server HUP
    wait_for routed_through_tunnel 10.5.0.1

    sed -i 's|10\.77\.5\.5|10.77.6.6|' server/clients/client.conf
    wait_for reaches server 10.77.6.6
    expect not prints '10\.77\.5\.5' ip -n client address show dtlsvpn0
    expect_one_handshake
}

test_running_server_follows_add_and_revoke() {
    nat_network
    add_client guest hotel
    tunnel_up
    stream_start
    tunnel_add guest
    tunnel_start guest
    await_tunnel guest

    dtlsvpn revoke guest --dir server
    wait_for status_is server '[.peers[].name] == ["client"]'
    expect logged server 'guest: disconnected: .*revoked'
    wait_for peer_is guest '.state == "connecting" and (.problem | test("revoked"))'
    expect not reaches guest "$TUNNEL_SERVER"
    expect_whole_stream
    expect_one_handshake
}

test_broken_reload_keeps_the_old_settings() {
    local host
    nat_network
    tunnel_up
    stream_start
    sed -i '1i keepalive = soon' server/server.conf client.conf
    for host in server client; do
        expect refuses 1 "$host\.conf:1: " dtlsvpn reload --control "$host.sock"
        signal "$host" HUP
        wait_for logged "$host" "keeping the old settings: .*$host\.conf:1: "
    done
    expect_whole_stream

    # Nor does the mistake keep a revoked key valid.
    rm server/clients/client.conf
    wait_for peer_is client '.state == "connecting"'
}

test_client_is_held_to_its_own_source_addresses() {
    nat_network
    tunnel_files
    tunnel_add neighbour
    start_both
    add_address client lo 10.77.0.3/32 fd77::3/128
    count spoofed server prerouting iifname dtlsvpn0
    expect not reaches client "$TUNNEL_SERVER" -I 10.77.0.3 -W 0.1
    expect not reaches client "$TUNNEL_SERVER6" -I fd77::3 -W 0.1
    wait_for status_is server '.drops.spoofed_source == 2'
    expect not has_counted spoofed server
    wait_for reaches client "$TUNNEL_SERVER" -I "$TUNNEL_CLIENT"
    expect has_counted spoofed server
}

test_sites_behind_both_ends_reach_each_other() {
    nat_network
    add_sites
    tunnel_init --route "$SERVER_SITE"
    tunnel_add client --subnet "$CLIENT_SITE"
    start_both
    expect transfers client-site server-site 10.2.0.2
    expect transfers server-site client-site 10.1.0.2
    expect status_is server '.drops.spoofed_source == 0'
}

test_server_misses_no_revocation_while_it_starts_or_after_its_folder_is_replaced() {
    local name
    direct_network
    tunnel_files
    for name in a b c; do
        tunnel_add "$name"
    done
    # It has read its files when it makes its socket, and then waits for the key log's reader.
    mkfifo keys
    start server server dtlsvpnd --control server.sock --keylog keys server/server.conf
    wait_for test -S server.sock
    dtlsvpn revoke a --dir server
    exec 7<>keys
    wait_for status_is server '[.peers[].name] | sort == ["b", "c", "client"]'

    cp -R server/clients new
    mv server/clients old
    wait_for logged server 'cannot read the clients folder'
    mv new server/clients
    dtlsvpn revoke b --dir server
    wait_for status_is server '[.peers[].name] | sort == ["c", "client"]'
    dtlsvpn revoke c --dir server
    wait_for status_is server '[.peers[].name] == ["client"]'
}

run_tests "$@"
