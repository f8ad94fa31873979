#!/usr/bin/env bash
# Three nodes behind a pair of balancers, with BIRD and keepalived.
. "$(dirname "$0")/unpacked.sh"
. "$(dirname "$0")/../lab/cluster.sh"

# cluster_up [OPTION OF THE NODES...]: with a client on two links, which is not started.
cluster_up() {
    needs_unpacked bird2 keepalived
    cluster_network
    add_host client
    add_uplink eth0 4 cable
    add_uplink wlan0 6 wifi
    cluster_init
    tunnel_add client --subnet "$CLIENT_SITE"
    tunnel_add other --allow any
    cluster_start "$@"
}

# client_up [OPTION...]: leaves its node in $NODE, and a TCP connection from the office running.
client_up() {
    tunnel_start client "$@"
    await_tunnel
    NODE=$(node_of client)
    wait_for routed_to "$NODE" "$TUNNEL_CLIENT"
    start stream - lab-stream client "$TUNNEL_CLIENT" office "$OFFICE" up=100 down=100
    wait_for logged stream flowing
}

is_elsewhere() {
    local node
    node=$(node_of client) && [[ $node != "$NODE" ]]
}

# After a move, all is as before but for the node.
expect_moved() {
    wait_for is_elsewhere
    NODE=$(node_of client)
    for address in "$TUNNEL_CLIENT" "$TUNNEL_CLIENT6" "${CLIENT_SITE%.*}.2"; do
        wait_for routed_to "$NODE" "$address"
    done
    wait_for reaches office "$TUNNEL_CLIENT"
    wait_for reaches client "$OFFICE6"
}

expect_stayed() {
    expect_whole_stream
    expect peer_is client ".node == ${NODE#node} and .handshakes == ${1:-1}"
}

# A TCP connection to the office that echoes lines.
echo_start() {
    needs socat
    spawn echo office socat TCP-LISTEN:7 PIPE
    wait_for listens office 7
    mkfifo lines
    exec 8<>lines
    spawn caller client socat "PIPE:$LAB_DIR/lines!!STDOUT" "TCP:$OFFICE:7"
    expect_echo first
}

expect_echo() {
    echo "$1" >&8
    wait_for logged caller "^$1$"
}

test_client_stays_on_its_node_as_it_roams_renews_its_keys_and_falls_back_to_tcp() {
    cluster_up
    client_up --set renew-keys=1s
    expect prints "node: ${NODE#node} of a cluster" control "$NODE" status
    expect prints "node +${NODE#node} of a cluster" control client status
    expect logged client "connected to node ${NODE#node} over"
    for _ in 1 2 3; do
        rebind cable
        wait_for peer_is client ".handshakes >= $(status client '.peers[0].handshakes') + 2"
    done
    black_hole cable
    await_links wlan0
    black_hole wifi meta l4proto udp
    wait_for active_path_is client '.transport == "tcp"'
    wait_for peer_is client ".handshakes >= $(status client '.peers[0].handshakes') + 2"
    expect_whole_stream
    expect test "$(grep -l 'client: connected' node?.log)" = "$NODE.log"
    expect test "$(grep -c ': connected' client.log)" = 1
}

test_bond_over_tcp_finds_its_node_though_nats_change_the_ports() {
    cluster_up
    for router in cable wifi; do
        on "$router" nft add rule inet router ports meta l4proto tcp oifname wan masquerade fully-random
    done
    client_up --set multipath=bond --set transport=tcp
    for router in cable wifi cable wifi; do
        wait_for peer_is client '[.paths[] | select(.state == "active")] | length == 2'
        wait_for status_is "$NODE" '[.peers[0].paths[] | select(.state == "active")] | length == 2'
        unplug "$router"
        wait_for peer_is client '[.paths[] | select(.state == "active")] | length == 1'
        plug "$router"
    done
    expect_stayed
}

test_clients_of_a_dead_node_move_with_their_connections_before_anyone_knows() {
    cluster_up
    client_up
    echo_start
    local dead=$NODE
    power_off "$dead"
    expect_moved
    expect_echo second
    expect bgp_is_up # so the dead node's route is still there, and has lost
    expect not logged client disconnected

    stop stream
    stop client
    local live=("${CLUSTER_NODES[@]/$dead/}")
    # shellcheck disable=SC2068 # without the empty one
    balance ${live[@]#node}
    client_up --set transport=tcp --set exclude=wlan0
    count first_dial client output tcp flags syn limit rate 1/hour burst 1 packets \
        tcp sport '&' 511 == $((256 + ${NODE#node})) # any other node
    power_off "$NODE"
    expect_moved
    expect has_counted first_dial client
    crash "$dead"
}

test_node_that_stops_first_sends_its_clients_to_others() {
    cluster_up --set workers=2
    client_up
    echo_start
    for round in 1 2 3; do
        local drained=$NODE
        stop "$drained"
        expect logged "$drained" 'draining: sending 1 client to other nodes'
        expect not logged "$drained" 'not found another node'
        expect_moved
        expect_echo "round $round"
        node_start "$drained"
    done
    expect not logged client 'disconnected|stalled'

    stop stream
    stop client
    client_up --set transport=tcp
    stop "$NODE"
    expect_moved
}

test_second_balancer_takes_over_and_the_client_stays() {
    cluster_up
    client_up
    local first
    first=$(active_balancer)
    stop "keepalived-$first"
    power_off "$first"
    wait_for reaches client "$OFFICE"
    stop stream
    expect result_is stream 'all(.up, .down; .recovered)'
    expect not test "$(active_balancer)" = "$first"
    expect peer_is client ".node == ${NODE#node} and .handshakes == 1"
}

other_joins_node_2() {
    tunnel_start other
    await_tunnel other
    [[ $(node_of other) == node2 ]] || { stop other && return 1; }
}

test_routes_follow_the_files_and_clients_reach_each_other_across_nodes() {
    cluster_up --set client-to-client=on
    add_client other other-router
    balance 1
    client_up
    balance 2 1
    stop stream
    wait_for other_joins_node_2
    wait_for reaches other "$TUNNEL_CLIENT"

    sed -i "s,$CLIENT_SITE,10.9.0.0/24," node1/clients/client.conf
    control node1 reload >/dev/null
    wait_for routed_to node1 10.9.0.1
    expect not prints "$CLIENT_SITE" ip -n node1 route
    ip -n node1 link set dtlsvpn0 down
    wait_for prints "^$TUNNEL_CLIENT " ip -n node1 route show proto 212
    stop client
    wait_for not prints . ip -n node1 route show proto 212
}

test_balancer_names_each_mistake() {
    local good=(--endpoint 203.0.113.1 --node "1=10.0.0.11")
    expect prints 'tcp dport 443 ' dtlsvpn balancer "${good[@]}" --tcp 443
    expect not prints 'tcp dport' dtlsvpn balancer "${good[@]}" --tcp off
    expect refuses 2 'needs --endpoint' dtlsvpn balancer --node 1=10.0.0.11
    expect refuses 2 'give the address' dtlsvpn balancer --endpoint vpn.example.org --node 1=10.0.0.11
    expect refuses 2 'one for IPv4 already' dtlsvpn balancer "${good[@]}" --endpoint 203.0.113.2
    for node in 0=10.0.0.12 256=10.0.0.12 2 2= 10.0.0.12 '2=10.0.0.12 accept' 2=0.0.0.0; do
        expect refuses 2 'a number from 1 to 255' dtlsvpn balancer "${good[@]}" --node "$node"
    done
    expect refuses 2 'IPv4 address already' dtlsvpn balancer "${good[@]}" --node 1=10.0.0.12
    expect refuses 2 'node 1 has that address' dtlsvpn balancer "${good[@]}" --node 2=10.0.0.11
    expect refuses 2 'no --endpoint for IPv6' dtlsvpn balancer "${good[@]}" --node 2=fd00::2
    expect refuses 2 'node 1 needs an IPv6' dtlsvpn balancer "${good[@]}" --endpoint '[2001:db8::1]'
}

run_tests "$@"
