#!/usr/bin/env bash
# Files that users already have must go on working. Those in files-v1 were written by the programs
# of commit e1354d9, and are never to be written again. Their keys guard nothing, and their
# certificates last until the year 9999.
. "$(dirname "$0")/common.sh"

# stored_tunnel SERVER-FOLDER PROFILE [CLIENT'S OPTION...]
stored_tunnel() {
    cp -R "$LAB_SOURCE/../system/files-v1/$1" server
    cp "$LAB_SOURCE/../system/files-v1/$2" client.conf
    chmod -R u+w,go= server client.conf
    tunnel_start server
    tunnel_start client "${@:3}"
    await_tunnel
    expect transfers client server "$TUNNEL_SERVER" 200000
    wait_for reaches client "$TUNNEL_SERVER6"
}

test_one_layer_connects_and_its_folder_takes_a_new_client() {
    nat_network
    stored_tunnel one-layer one-layer.conf
    expect peer_is client '.layers | length == 1'
    add_client guest hotel
    tunnel_add guest
    tunnel_start guest
    await_tunnel guest
    expect prints '^sealed ' dtlsvpn list --dir server
}

test_four_layers_connect() {
    direct_network
    stored_tunnel four-layers four-layers.conf
    expect peer_is client '.layers | length == 4'
}

test_sealed_profile_connects() {
    direct_network
    echo 'stored passphrase' >passphrase
    stored_tunnel one-layer sealed.conf --passphrase-file passphrase
    expect status_is server 'any(.peers[]; .name == "sealed" and .state == "up")'
}

# Of all these, its server names only the first as a route.
test_stored_client_still_reaches_everything() {
    local address beyond=(10.2.0.2 10.3.0.2 192.0.2.2 fd02::2 2001:db8:ff::2)
    direct_network
    add_host beyond
    add_cable server lan beyond eth0
    add_address server lan 10.{2,3}.0.1/24 192.0.2.1/24 {fd02,2001:db8:ff}::1/64
    add_address beyond eth0 10.{2,3}.0.2/24 192.0.2.2/24 {fd02,2001:db8:ff}::2/64
    stored_tunnel one-layer one-layer.conf --set full-tunnel=on
    for address in "${beyond[@]}" 10.3.0.1 fd02::1; do
        wait_for reaches client "$address" -I dtlsvpn0
    done
    expect transfers client beyond 10.3.0.2 200000
}

run_tests "$@"
