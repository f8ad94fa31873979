# shellcheck shell=bash
# The cluster of doc/cluster.md, from the files in doc/examples. Clients join it at `internet`.
#
#                203.0.113.0/24        10.0.0.0/24
#     internet --+-- .11 balancer1 .2 --+-- .11 node1
#         .254   +-- .12 balancer2 .3 --+-- .12 node2
#                                       +-- .13 node3
#        $SERVER floats, and so does .1 +-- .254 core -------- office
#                                                 10.2.0.1     $OFFICE
#
# IPv6 has the same last numbers in 2001:db8::/64, fd00:10::/64 and fd00:20::/64.

readonly CLUSTER_NODES=(node1 node2 node3) OFFICE=10.2.0.2 OFFICE6=fd00:20::2
readonly EXAMPLES=$LAB_SOURCE/../../doc/examples

# join_network SWITCH HOST INTERFACE LAST: with addresses that end in that number.
join_network() {
    local networks=(203.0.113. 2001:db8::)
    [[ $1 == outside ]] || networks=(10.0.0. fd00:10::)
    add_cable "$2" "$3" "$1" "$2"
    ip -n "$1" link set "$2" master bridge0
    add_address "$2" "$3" "${networks[0]}$4/24" "${networks[1]}$4/64"
}

# add_node NUMBER
add_node() {
    local node=node$1 network
    join_network inside "$node" eth0 $((10 + $1))
    add_gateway "$node" 10.0.0.1 fd00:10::1
    for network in "$SERVER_SITE" 10.77.0.0/16; do
        ip -n "$node" route add "$network" via 10.0.0.254
    done
    for network in fd00:20::/64 fd77::/64; do
        ip -n "$node" route add "$network" via fd00:10::254
    done
}

cluster_network() {
    local host n
    add_host outside inside internet balancer{1,2} "${CLUSTER_NODES[@]}" core office
    for host in outside inside; do
        ip -n "$host" link add bridge0 up type bridge mcast_snooping 0
    done
    for host in internet balancer{1,2} "${CLUSTER_NODES[@]}" core; do
        forwarding "$host"
    done
    join_network outside internet to-server 254
    for n in 1 2; do
        join_network outside "balancer$n" outside $((10 + n))
        join_network inside "balancer$n" inside $((1 + n))
        add_gateway "balancer$n" 203.0.113.254 2001:db8::254
    done
    for n in "${CLUSTER_NODES[@]#node}"; do
        add_node "$n"
    done
    join_network inside core inside 254
    add_cable core lan office eth0
    add_address core lan 10.2.0.1/24 fd00:20::1/64
    add_address office eth0 "$OFFICE/24" "$OFFICE6/64"
    add_gateway office 10.2.0.1 fd00:20::1
}

# cluster_init [OPTION OF INIT...]: makes the folder, on the host `server`, which is no node.
cluster_init() {
    add_host server
    tunnel_init --endpoint "$SERVER" --endpoint "[$SERVER6]" --tcp 4433 --route "$SERVER_SITE" \
        --route fd00:20::/64 "$@"
}

# balance NUMBER...: has both balancers share the clients among those nodes.
balance() {
    local n nodes=()
    for n; do
        nodes+=(--node "$n=10.0.0.$((10 + n))" --node "$n=fd00:10::$((10 + n))")
    done
    dtlsvpn balancer --endpoint "$SERVER:4433" --endpoint "[$SERVER6]:4433" "${nodes[@]}" >balancer.nft
    on balancer1 nft -f balancer.nft
    on balancer2 nft -f balancer.nft
}

# node_start NODE [OPTION...]: from a new copy of the folder.
node_start() {
    rm -rf "${LAB_DIR:?}/$1"
    cp -a server "$1"
    mkdir -p "$1.state"
    STATE_DIRECTORY=$LAB_DIR/$1.state start "$1" "$1" dtlsvpnd --control "$LAB_DIR/$1.sock" \
        --set "node=${1#node}" "${@:2}" "$LAB_DIR/$1/server.conf"
    wait_for control "$1" status
}

# bird_start HOST EXAMPLE
bird_start() {
    start "bird-$1" "$1" bird -d -c "$EXAMPLES/$2" -s "$LAB_DIR/bird-$1.ctl"
}

bgp_is_up() {
    local sessions
    sessions=$(birdc -s "$LAB_DIR/bird-core.ctl" show protocols | grep -c Established)
    ((sessions == ${#CLUSTER_NODES[@]}))
}

# Prints the balancer that has $SERVER.
active_balancer() {
    local host
    for host in balancer{1,2}; do
        [[ -z $(ip -n "$host" address show to "$SERVER") ]] || { echo "$host" && return; }
    done
    return 1
}

# cluster_start [OPTION OF THE NODES...]: after the clients have been added.
cluster_start() {
    local host
    balance "${CLUSTER_NODES[@]#node}"
    for host in balancer{1,2}; do
        start "keepalived-$host" "$host" keepalived --dont-fork --log-console --no-syslog --vrrp \
            --use-file "$EXAMPLES/keepalived.conf" --pid "$LAB_DIR/$host.pid" \
            --vrrp_pid "$LAB_DIR/$host.vrrp.pid"
    done
    bird_start core bird-router.conf
    for host in "${CLUSTER_NODES[@]}"; do
        bird_start "$host" bird-node.conf
        node_start "$host" "$@"
    done
    wait_for active_balancer
    wait_for bgp_is_up
}

# node_of CLIENT: prints the node that it is connected to.
node_of() {
    status "$1" '.peers[0] | select(.state == "up").node | "node\(.)"' | grep .
}

# routed_to NODE ADDRESS: whether the core sends packets for that address to that node.
routed_to() {
    [[ $(ip -n core route get "$2") =~ ' via '(10.0.0.|fd00:10::)$((10 + ${1#node}))' ' ]]
}

# power_off HOST: it falls silent, and tells nobody.
power_off() {
    ip -n inside link set "$1" nomaster
    [[ $1 != balancer* ]] || ip -n outside link set "$1" nomaster
}
