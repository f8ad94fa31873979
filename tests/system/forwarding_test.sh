#!/usr/bin/env bash
# What a host forwards once a daemon has turned forwarding on, at either end.
. "$(dirname "$0")/common.sh"

readonly LAN_HOST=(10.1.0.2 fd01::2) OFFICE_HOST=(10.2.0.2 fd02::2)
readonly NEIGHBOUR=(192.168.9.2 fd09::2) CONTAINER=(172.17.0.2 fd17::2)

# add_lan ROUTER LINK HOST ADDRESS4 ADDRESS6: the host is at these, and its router at the first.
add_lan() {
    add_host "$3"
    add_cable "$1" "$2" "$3" eth0
    add_address "$1" "$2" "${4%2}1/24" "${5%2}1/64"
    add_address "$3" eth0 "$4/24" "$5/64"
    add_gateway "$3" "${4%2}1" "${5%2}1"
}

#     lan-host ---- lan client eth0 ---- eth0 server lan ---- office
#
# two_sites HOST: with a neighbour on its wlan0, who takes it for a router.
two_sites() {
    direct_network
    add_lan client lan lan-host "${LAN_HOST[@]}"
    add_lan server lan office "${OFFICE_HOST[@]}"
    add_lan "$1" wlan0 neighbour "${NEIGHBOUR[@]}"
    tunnel_init --nat --route 10.2.0.0/24 --route fd02::/64
    tunnel_add client --subnet 10.1.0.0/24 --subnet fd01::/64
    host_state "$1" >"$1.before"
}

# await_all HOST ADDRESS...
await_all() {
    local address
    for address in "${@:2}"; do
        wait_for reaches "$1" "$address"
    done
}

# expect_cut_off SENDER RECEIVER ADDRESS4 ADDRESS6 [SOURCE4 SOURCE6]: not even one way.
expect_cut_off() {
    local counter=cut$((++CUTS))
    count "$counter" "$2" input icmp type echo-request
    count "$counter" "$2" input icmpv6 type echo-request
    expect not reaches "$1" "$3" -W 0.2 ${5:+-I "$5"}
    expect not reaches "$1" "$4" -W 0.2 ${6:+-I "$6"}
    expect not has_counted "$counter" "$2"
    on "$2" nft delete table inet "$counter"
}
CUTS=0

# So that no later packet waits for neighbour discovery, and passes for one that was dropped.
meet_routers() {
    await_all neighbour 192.168.9.1 fd09::1
    await_all lan-host 10.1.0.1 fd01::1
    await_all office 10.2.0.1 fd02::1
}

has_filter_for_a_crash() {
    on "$1" nft list table inet dtlsvpn-forward-ipv4 && on "$1" nft list table inet dtlsvpn-forward-ipv6
}

test_client_forwards_only_between_its_subnets_and_the_tunnel() {
    two_sites client
    meet_routers
    start_both
    await_all lan-host "${OFFICE_HOST[@]}"
    await_all office "${LAN_HOST[@]}"
    expect_cut_off neighbour lan-host "${LAN_HOST[@]}"
    expect_cut_off lan-host neighbour "${NEIGHBOUR[@]}"

    # The server would take these for the client's own.
    add_address neighbour lo 10.1.0.9/32 fd01::9/128 "$TUNNEL_CLIENT6/128"
    expect_cut_off neighbour office "${OFFICE_HOST[@]}" 10.1.0.9 fd01::9
    expect_cut_off neighbour office "${OFFICE_HOST[@]}" "${NEIGHBOUR[0]}" "$TUNNEL_CLIENT6"

    on client nft flush ruleset
    expect_cut_off neighbour lan-host "${LAN_HOST[@]}"
    wait_for has_filter_for_a_crash client
    crash_daemon client
    expect_cut_off neighbour lan-host "${LAN_HOST[@]}"

    tunnel_start client
    await_all lan-host "${OFFICE_HOST[@]}"
    expect_cut_off neighbour lan-host "${LAN_HOST[@]}"
    stop client
    expect is_restored client
}

test_neighbour_cannot_reach_the_lan_under_a_kill_switch() {
    two_sites client
    meet_routers
    tunnel_start server
    tunnel_start client --set full-tunnel=on --set kill-switch=on
    await_all lan-host "${OFFICE_HOST[@]}"
    expect_cut_off neighbour lan-host "${LAN_HOST[@]}"
    crash_daemon client
    expect_cut_off neighbour lan-host "${LAN_HOST[@]}"
}

test_server_with_nat_is_no_router_for_its_neighbours() {
    two_sites server
    meet_routers
    start_both
    await_all client "${OFFICE_HOST[@]}"
    expect_cut_off neighbour office "${OFFICE_HOST[@]}"

    add_lan server later newcomer "${CONTAINER[@]}"
    await_all newcomer 172.17.0.1 fd17::1
    expect_cut_off newcomer office "${OFFICE_HOST[@]}"
    crash_daemon server
    expect_cut_off neighbour office "${OFFICE_HOST[@]}"
    expect_cut_off newcomer office "${OFFICE_HOST[@]}"

    rm server.sock
    expect refuses 1 'no daemon is running' ip netns exec server dtlsvpn down
    expect not prints '= 1$' on server sysctl --all --pattern '\.forwarding$'
    ip -n server link delete later
    expect is_restored server
}

test_host_that_forwarded_before_goes_on_doing_so() {
    two_sites client
    forwarding client
    host_state client >client.before
    start_both
    await_all lan-host "${OFFICE_HOST[@]}" "${NEIGHBOUR[@]}"
    add_address neighbour lo 10.1.0.9/32 fd01::9/128
    expect_cut_off neighbour office "${OFFICE_HOST[@]}" 10.1.0.9 fd01::9
    stop client
    expect is_restored client
}

test_links_and_bridges_that_forwarded_before_go_on_doing_so() {
    local host n=0
    two_sites server
    add_lan server guests guest "${CONTAINER[@]}"
    set_sysctl server net.ipv4.conf.{wlan0,lan}.forwarding=1
    ip -n server link add name br0 up type bridge
    for host in left right; do
        add_host "$host"
        add_cable server "to-$host" "$host" eth0
        ip -n server link set "to-$host" master br0
        add_address "$host" eth0 "10.9.0.$((++n))/24" "fd99::$n/64"
    done
    host_state server >server.before
    start_both
    await_all client "${OFFICE_HOST[@]}"
    await_all neighbour "${OFFICE_HOST[0]}"
    await_all left 10.9.0.2 fd99::2
    await_all guest 172.17.0.1 fd17::1
    expect_cut_off guest office "${OFFICE_HOST[@]}"
    stop server
    expect is_restored server
}

test_another_daemons_forwarding_opens_nothing_for_a_server_without_nat() {
    two_sites server
    meet_routers
    dtlsvpn init --dir other --endpoint "$SERVER:4434" --network 10.78.0.0/16 --network fd78::/64 \
        --nat >>setup.log 2>&1
    start_both
    start other server dtlsvpnd --control other.sock other/server.conf
    wait_for logged other listening
    await_all client "${OFFICE_HOST[@]}"
    sed -i '/^nat *=/d' server/server.conf
    control server reload
    expect_cut_off neighbour client "$TUNNEL_CLIENT" "$TUNNEL_CLIENT6"
    expect logged server 'does not forward packets'
}

# As dockerd does: it sets a policy for an IP version only if it has had to change a sysctl.
start_docker() {
    local family key keys
    for family in ip ip6; do
        keys=(net.ipv4.ip_forward)
        [[ $family == ip ]] || keys=(net.ipv6.conf.{default,all}.forwarding)
        for key in "${keys[@]}"; do
            [[ $(on server sysctl -n "$key") == 0 ]] || continue
            set_sysctl server "$key=1"
            on server nft "table $family docker { chain forward {" \
                'type filter hook forward priority filter; policy drop;' \
                'iifname docker0 accept; oifname docker0 ct state established accept; }; }'
        done
    done
    add_lan server docker0 container "${CONTAINER[@]}"
}

test_docker_that_starts_later_protects_the_host_and_its_containers_work() {
    two_sites server
    meet_routers
    tunnel_start server
    start_docker
    expect prints 'policy drop' on server nft list table ip docker
    expect prints 'policy drop' on server nft list table ip6 docker
    await_all container "${OFFICE_HOST[@]}"
    expect_cut_off neighbour container "${CONTAINER[@]}"
    stop server
    await_all container "${OFFICE_HOST[@]}"
}

test_forwarding_that_is_turned_off_is_put_back_with_its_filter() {
    two_sites server
    meet_routers
    forwarding server
    start_both
    await_all neighbour "${OFFICE_HOST[@]}"
    expect not logged server 'turned off'
    set_sysctl server net.ipv4.conf.dtlsvpn0.forwarding=0
    wait_for reaches client "${OFFICE_HOST[0]}" -W 0.2
    expect logged server 'turned off IPv4 forwarding'
    : >server.log
    set_sysctl server net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0
    await_all client "${OFFICE_HOST[@]}"
    expect logged server 'turned off IPv4 forwarding; turning it on again'
    expect logged server 'turned off IPv6 forwarding; turning it on again'
    expect_cut_off neighbour office "${OFFICE_HOST[@]}"
    stop server
    expect is_restored server
}

test_forwarding_that_a_client_has_turned_on_is_put_back() {
    two_sites client
    start_both
    await_all lan-host "${OFFICE_HOST[@]}"
    expect not logged client 'turned off'
    set_sysctl client net.ipv4.conf.lan.forwarding=0 net.ipv6.conf.all.forwarding=0
    wait_for logged client 'turned off IPv4 forwarding; turning it on again'
    wait_for logged client 'turned off IPv6 forwarding; turning it on again'
    await_all lan-host "${OFFICE_HOST[@]}"
    stop client
    expect is_restored client
}

run_tests "$@"
