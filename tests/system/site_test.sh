#!/usr/bin/env bash
# A client with a LAN behind it, and what a client takes from its server.
. "$(dirname "$0")/client_host.sh"

readonly LAN_ROUTER=10.1.0.1 LAN_HOST=10.1.0.2 OFFICE_HOST=10.2.0.2

# Leaves it to the daemon to have the client forward.
site_network() {
    wide_network
    add_sites
    set_sysctl client net.ipv4.ip_forward=0 net.ipv6.conf.all.forwarding=0
    remember_client
}

is_forwarding() {
    [[ $(on client sysctl -n net.ipv4.conf.lan.forwarding) == 1 ]]
}

# has_route NETWORK
has_route() {
    prints "^$1 " ip -n client route show dev dtlsvpn0 2>/dev/null
}

router_finds_client() {
    ip -n cable neighbour flush dev lan
    reaches cable 192.168.1.2 -I "$GATEWAY"
}

test_client_forwards_for_its_subnet_and_reaches_it_under_a_full_tunnel() {
    site_network
    tunnel_init
    tunnel_add client --full-tunnel --route "$SERVER_SITE" --subnet "$CLIENT_SITE"
    tunnel_start server
    tunnel_start client --set kill-switch=on
    await_tunnel
    watch_for_leaks
    wait_for reaches client-site "$OFFICE_HOST"
    expect reaches server-site "$LAN_HOST"
    expect reaches server-site "$LAN_ROUTER"
    expect reaches client-site "$FAR"
    expect reaches client "$LAN_HOST"
    expect reaches client-site "$LAN_ROUTER"

    # An uplink's network cannot draw the subnet to itself.
    ip -n client route add 10.1.0.128/25 via "$GATEWAY"
    expect is_stopped server-site 10.1.0.200
    ip -n client route delete 10.1.0.128/25

    black_hole cable
    wait_for path_is wlan0 active
    wait_for reaches client-site "$OFFICE_HOST"
    expect not has_leaked
    release client
    control client down 2>down.log
    finish client
    expect is_restored client
}

test_changed_routes_reach_a_connected_client_but_never_its_own_subnet() {
    site_network
    tunnel_init --route "$CLIENT_SITE" --route 10.3.0.0/24
    tunnel_add client --subnet "$CLIENT_SITE"
    start_both
    expect has_route 10.3.0.0/24
    expect not has_route "$CLIENT_SITE"

    sed -i "s|10.3.0.0/24|$SERVER_SITE|" server/server.conf
    control server reload
    wait_for reaches client-site "$OFFICE_HOST"
    expect not has_route 10.3.0.0/24
    expect not has_route "$CLIENT_SITE"

    sed -i '/^subnet/d' server/clients/client*
    wait_for not is_forwarding
    expect_one_handshake
}

test_client_applies_only_the_kinds_that_its_profile_accepts() {
    local kind
    site_network
    tunnel_init --route "$SERVER_SITE" --dns "$FAR"
    tunnel_add client --subnet "$CLIENT_SITE"
    tunnel_start server
    tunnel_start client --set accept=none
    await_tunnel
    expect not has_route "$SERVER_SITE"
    expect not has_route "$FAR"
    expect not is_forwarding
    for kind in routes dns subnets; do
        expect logged client "ignoring the server's $kind"
    done

    stop client
    tunnel_start client --set accept=routes
    await_tunnel
    expect has_route "$SERVER_SITE"
    expect not is_forwarding
}

test_pushed_addresses_and_subnets_are_no_way_round_the_profile() {
    wide_network
    tunnel_init --network 198.51.100.0/24
    tunnel_add client --subnet 192.0.2.0/24 # in which lies $FAR
    tunnel_start server
    tunnel_start client --set accept=none
    await_tunnel
    expect logged client 'ignoring the network of 198.51.100.2/24'
    expect prints 'dev eth0' ip -n client route get 198.51.100.9

    stop client
    tunnel_start client --set accept=subnets --set full-tunnel=on
    await_tunnel
    watch_for_leaks
    expect is_stopped client "$FAR"
    expect is_stopped client "$FAR" -I eth0
    expect not has_leaked
}

test_packet_for_the_tunnels_address_on_another_link_is_dropped() {
    local address
    wide_network
    set_sysctl client net.ipv4.conf.all.rp_filter=0
    tunnel_up
    wait_for reaches server "$TUNNEL_CLIENT6"
    ip -n cable route add "$TUNNEL_CLIENT" via 192.168.1.2
    ip -n cable route add "$TUNNEL_CLIENT6" via fd00:1::2
    wait_for reaches cable fd00:1::2
    count arrived client prerouting iifname eth0 icmpv6 type echo-request
    count delivered client input iifname eth0 icmp type echo-request
    count delivered client input iifname eth0 icmpv6 type echo-request
    for address in "$TUNNEL_CLIENT" "$TUNNEL_CLIENT6"; do
        expect is_stopped cable "$address"
        expect reaches server "$address"
        expect reaches client "$address"
    done
    wait_for has_counted arrived client
    expect not has_counted delivered client
}

test_link_survives_a_name_server_that_has_its_gateways_address() {
    wide_network
    private_etc
    add_address cable lan 192.168.1.254/24
    ip -n client route flush exact 0.0.0.0/0 dev eth0
    ip -n client route add default via 192.168.1.254
    remember_client
    tunnel_files --dns "$GATEWAY"
    start_both
    ip -n client route replace default via "$GATEWAY" dev eth0
    expect has_route "$GATEWAY"
    # The router asks first, as it does when its entries have aged.
    wait_for router_finds_client
    ip -n client route replace default via 192.168.1.254
    stop client
    expect is_restored client
}

test_each_end_warns_of_a_network_that_is_on_both_sides() {
    site_network
    tunnel_files --route 192.168.0.0/16
    start_both
    expect not logged client 'also the local network'
    expect logged client "route 192.168.0.0/16 covers the local route 192.168.1.0/24 on eth0"
    sed -i '1i route = 192.168.1.0/24' server/server.conf
    tunnel_add branch --subnet "$SERVER_SITE"
    wait_for logged client "warning: the server's route 192.168.1.0/24 is also the local network"
    wait_for logged server "warning: the subnet $SERVER_SITE of the client branch is also a network"
}

run_tests "$@"
