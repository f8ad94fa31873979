#!/usr/bin/env bash
# Observers on two of a client's networks compare their captures, and find nothing that is not in a
# stranger's too. `lab-overlap --help` says what they look for.
. "$(dirname "$0")/common.sh"
. "$(dirname "$0")/capture.sh"

# watch ROUTER...: captures what passes between each and the internet, in ROUTER.pcap.
watch() {
    local router
    needs lab-overlap
    for router; do
        capture "$router" internet "to-$router" --immediate-mode
    done
}

# end_watch ROUTER...: once those hold all that has happened.
end_watch() {
    local router
    for router; do
        wait_for reaches "$router" "$SERVER" -s "$MARK_SIZE"
        wait_for is_marked "$router"
        stop "$router-capture"
        expect logged "$router-capture" '^0 packets dropped by kernel'
    done
}

#     client eth0  ------ cable --+
#            wlan0 ------ wifi  --+ internet ---- eth0 server
#     stranger eth0 ----- cafe  --+
watched_network() {
    add_internet
    add_host client
    add_uplink eth0 46 cable
    add_uplink wlan0 46 wifi
    add_client stranger cafe
    watch cable wifi cafe
    tunnel_files --endpoint "$SERVER" --endpoint "[$SERVER6]"
    tunnel_add stranger
    tunnel_start server
    tunnel_start stranger --set renew-keys=1s
}

# renews HOST: until it has had one more handshake.
renews() {
    wait_for peer_is "$1" ".handshakes > $(status "$1" '.peers[0].handshakes')"
}

# overlap_is traffic|all FIRST SECOND CONDITION
overlap_is() {
    lab-overlap "$1" "$2.pcap" "$3.pcap" cafe.pcap | tee -a overlap.log | jq -e "$4" >/dev/null
}

readonly NOTHING='all(.seen[]; . >= 2) and .cids + .numbers + .flow_labels + .runs == []'
readonly EVERYTHING='all(.cids, .numbers, .runs; length > 0)'

# roam [OPTION...]: a renewal on each network, a move each way, and a reconnection after the
# server's restart, all under traffic.
roam() {
    watched_network
    tunnel_start client --set renew-keys=1s "$@"
    await_tunnel
    wait_for path_works wlan0
    stream_start size=1400
    renews client
    unplug cable
    wait_for not path_works eth0
    renews client
    plug cable
    wait_for path_works eth0
    stop server
    tunnel_start server
    await_tunnel
    renews client
    stop stream
    await_tunnel stranger
    stop client
    end_watch cable wifi cafe
}

test_traffic_has_nothing_in_common_through_moves_renewals_and_a_reconnection() {
    roam
    expect overlap_is traffic cable wifi "$NOTHING"
    expect overlap_is traffic cable cable "$EVERYTHING and .flow_labels != []"
}

test_traffic_of_a_bond_has_nothing_in_common() {
    roam --set multipath=bond
    expect overlap_is traffic cable wifi "$NOTHING"
}

test_handshakes_have_nothing_in_common() {
    watched_network
    tunnel_start client --set renew-keys=1s
    await_tunnel
    unplug cable
    wait_for path_is wlan0 active
    renews client
    stop server
    tunnel_start server
    await_tunnel
    await_tunnel stranger
    end_watch cable wifi cafe
    expect overlap_is all cable wifi "$NOTHING"
}

#     client eth0 ------ home  --+ internet ---- eth0 server
#            or   ------ hotel --+
#
# change_networks TRANSPORT: both give the client the same address and gateway, as home routers do.
change_networks() {
    add_internet
    add_client client home
    add_router hotel
    add_client stranger cafe
    watch home hotel cafe
    tunnel_files --tcp 4433
    tunnel_add stranger
    tunnel_start server
    tunnel_start stranger
    tunnel_start client --set "transport=$1"
    await_tunnel
    await_tunnel stranger
    stream_start
    OLD_PORT=$(active_path client 'local | split(":")[-1]')

    unplug home
    wait_for not path_is eth0 active
    ip -n home link set lan netns hotel
    add_address hotel lan 192.168.1.1/24
    plug hotel
    wait_for moved_to "$(public_address hotel):"
    expect_whole_stream
    expect_one_handshake
}

# shows_port ROUTER PORT: the lab's NATs keep a port if they can.
shows_port() {
    [[ -n $(tcpdump -Z root -nr "$1.pcap" "port $2") ]]
}

test_same_address_on_another_network_gets_another_port_and_connection_id() {
    change_networks udp
    end_watch home hotel cafe
    expect overlap_is traffic home hotel "$NOTHING"
    expect shows_port home "$OLD_PORT"
    expect not shows_port hotel "$OLD_PORT"
}

has_no_socket() {
    [[ -z $(on client ss --tcp --no-header state connected "sport = :$1") ]]
}

test_tcp_connection_does_not_follow_the_client_to_another_network() {
    change_networks tcp
    wait_for has_no_socket "$OLD_PORT"
    end_watch home hotel
    expect shows_port home "$OLD_PORT"
    expect not shows_port hotel "$OLD_PORT"
}

run_tests "$@"
