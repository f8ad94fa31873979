#!/usr/bin/env bash
# Several profiles on one host, and networks that clash with the tunnel's own.
. "$(dirname "$0")/client_host.sh"

readonly OTHER=203.0.113.2 OTHER_SITE=10.3.0.1

# add_other_site NETWORK: a second server, with $OTHER_SITE behind it, and its profile `second`.
add_other_site() {
    add_host other
    add_cable other eth0 internet to-other
    add_address other eth0 "$OTHER/32"
    add_address other lo "$OTHER_SITE/32"
    ip -n internet route add "$OTHER" dev to-other
    ip -n other route add default via 203.0.113.254 dev eth0 onlink
    on other dtlsvpn init --dir other --endpoint "$OTHER" --network "$1" --route 10.3.0.0/24 \
        &>>setup.log
    on other dtlsvpn add second --dir other --output second.conf &>>setup.log
    start other other dtlsvpnd --control other.sock other/server.conf
}

start_second() {
    start second client dtlsvpnd --control second.sock second.conf
    wait_for reaches client "$OTHER_SITE"
}

test_split_and_full_tunnel_each_get_their_own_whichever_starts_first() {
    wide_network
    add_other_site 10.78.0.0/16
    remember_client
    start_second
    full_tunnel_up
    watch_for_leaks
    count strayed server prerouting iifname dtlsvpn0 ip daddr "{ $OTHER, $OTHER_SITE, 10.78.0.1 }"
    wait_for reaches_far
    expect reaches client "$OTHER_SITE"
    expect reaches other 10.78.0.2
    stop second
    start second client dtlsvpnd --control second.sock second.conf
    wait_for logged second 'has the address'
    wait_for reaches client "$OTHER_SITE"
    expect reaches client 10.78.0.1
    expect not has_counted strayed server
    try_to_leak

    crash_daemon client
    expect reaches client "$OTHER_SITE"
    expect is_stopped client "$FAR"
    expect not has_leaked
    tunnel_start client
    stop client
    stop second
    expect is_restored client
}

test_two_servers_with_one_network_are_named_and_both_sites_are_reached() {
    wide_network
    add_other_site 10.77.0.0/16
    full_tunnel_up
    start_second
    watch_for_leaks
    expect logged second 'network 10.77.0.0/16 is also that of the tunnel dtlsvpn0'
    wait_for logged client 'network 10.77.0.0/16 is also that of the tunnel dtlsvpn1'
    wait_for prints '^clash: the network 10.77.0.0/16' control client status
    expect reaches client "$FAR"
    expect reaches client "$OTHER_SITE"
    expect not has_leaked
    stop second
    wait_for status_is client '.host.clashes == []'
}

test_server_beside_a_full_tunnel_serves_its_own_clients() {
    wide_network
    on client dtlsvpn init --dir own --endpoint 192.168.1.2:4434 --network 10.79.0.0/16 &>>setup.log
    on client dtlsvpn add guest --dir own --output guest.conf &>>setup.log
    start own client dtlsvpnd --control own.sock own/server.conf
    wait_for logged own listening
    full_tunnel_up --set inbound=4434/udp
    watch_for_leaks 'udp sport 4434'
    start guest cable dtlsvpnd --control guest.sock --set transport=udp guest.conf
    wait_for reaches client 10.79.0.2
    expect not has_leaked
}

# move_to_lan_of_the_tunnel LAST: the only link is now in 10.77.0.0/24, with its gateway at the
# server's address unless the client has that.
move_to_lan_of_the_tunnel() {
    local gateway=10.77.0.$(($1 == 1 ? 254 : 1))
    unlease wifi
    unlease cable
    add_address cable lan "$gateway/24"
    add_address client eth0 "10.77.0.$1/24"
    add_gateway client "$gateway"
    wait_for active_path_is client ".local | startswith(\"10.77.0.$1:\")"
}

# expect_both_work: the tunnel, and the uplink when the router has to ask for the client.
expect_both_work() {
    wait_for logged client 'route 10.77.0.0/16 covers the local route 10.77.0.0/24 on eth0'
    echo_server server 80
    ip -n cable neighbour flush all
    wait_for echoes client "TCP:$TUNNEL_SERVER:80"
    expect reaches server "$TUNNEL_CLIENT"
    wait_for reaches client "$FAR"
}

test_full_tunnel_works_on_a_lan_that_gives_the_client_its_tunnel_address() {
    wide_network
    full_tunnel_up
    watch_for_leaks
    move_to_lan_of_the_tunnel 2
    set_sysctl client net.ipv4.conf.all.rp_filter=2
    count forged client input udp dport 9
    echo forged | on cable socat -u - UDP:10.77.0.2:9
    set_sysctl client net.ipv4.conf.all.rp_filter=1
    expect_both_work
    expect not has_counted forged client
    expect not has_leaked
}

test_split_tunnel_and_the_uplink_work_on_a_lan_with_the_tunnels_network() {
    local last
    wide_network
    tunnel_up
    watch_for_leaks "ip daddr $FAR"
    spawn pings client ping -q -i 0.005 -w 120 -I "$TUNNEL_CLIENT" "$TUNNEL_SERVER"
    for last in 9 2; do
        ip -n cable address flush dev lan scope global
        move_to_lan_of_the_tunnel "$last"
        expect_both_work
        crash echo-server-80
    done
    expect not has_leaked
}

test_lease_of_the_servers_tunnel_address_is_named() {
    wide_network
    full_tunnel_up
    watch_for_leaks
    move_to_lan_of_the_tunnel 1
    wait_for status_is client '.host.clashes | any(test("eth0 has the address 10.77.0.1"))'
    expect reaches client "$FAR6"
    expect not has_leaked
}

test_caller_in_a_split_tunnel_is_answered_there_beside_a_full_one() {
    wide_network
    add_other_site 10.78.0.0/16
    start_second
    echo_server client 22
    ip -n client route add 10.3.0.0/25 via "$GATEWAY"
    full_tunnel_up --set inbound=22
    watch_for_leaks
    expect echoes other "TCP:10.78.0.2:22,bind=$OTHER_SITE"
    expect not has_leaked
}

run_tests "$@"
