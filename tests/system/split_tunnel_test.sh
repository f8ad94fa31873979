#!/usr/bin/env bash
# A client that sends some networks through the tunnel, on local networks that claim them too.
. "$(dirname "$0")/client_host.sh"

readonly OFFICE=10.2.0.1 OFFICE6=fd02::1

# The server has $OFFICE and $OFFICE6, and pushes their networks.
# office_network [OPTION OF INIT...]
office_network() {
    wide_network
    private_etc
    add_address server lo "$OFFICE/32" "$OFFICE6/128"
    tunnel_init --route 10.2.0.0/24 --route fd02::/64 "$@"
}

# office_up [CLIENT'S OPTION...]
office_up() {
    tunnel_add client
    tunnel_start server
    tunnel_start client "$@"
    await_tunnel
}

reaches_office() {
    reaches client "$OFFICE" && reaches client "$OFFICE6"
}

# goes_by INTERFACE ADDRESS...
goes_by() {
    local address
    for address in "${@:2}"; do
        prints " dev $1 " ip -n client route get "$address" || return
    done
}

# Only the office's traffic counts: without a daemon, the host refuses the server's datagrams.
watch_for_office_leaks() {
    local router
    for router in cable wifi; do
        count leaks "$router" prerouting ip daddr "$OFFICE"
        count leaks "$router" prerouting ip6 daddr "$OFFICE6"
    done
}

# The first router's network becomes the office's too.
move_to_clashing_lan() {
    add_address cable lan 10.2.0.254/24 fd02::fe/64
    add_address client eth0 10.2.0.9/24 fd02::9/64
}

test_more_specific_local_routes_take_nothing_from_the_tunnel() {
    office_network --dns "$FAR"
    ip -n client route add 10.2.0.0/25 via "$GATEWAY"
    remember_client
    office_up
    watch_for_leaks
    expect logged client 'route 10.2.0.0/24 covers the local route 10.2.0.0/25 on eth0; the tunnel keeps it'
    # The tunnel's own networks and its name server are the office's too.
    cat >routes <<ROUTES
route add $OFFICE6/128 via $GATEWAY6
route add $OFFICE/32 dev wlan0
route add $TUNNEL_SERVER/32 via $GATEWAY
route add $TUNNEL_SERVER6/128 via $GATEWAY6
route add $FAR/32 via $GATEWAY
ROUTES
    ip -n client -batch routes
    wait_for reaches_office
    expect reaches client "$TUNNEL_SERVER"
    expect reaches client "$TUNNEL_SERVER6"
    expect goes_by dtlsvpn0 "$FAR"
    expect not has_leaked
    wait_for logged client "local route $OFFICE6/128 on eth0"
    wait_for logged client "local network $FAR/32 on eth0"
    expect test "$(grep -c 'local route 10.2.0.0/25' client.log)" = 1

    expect reaches client "$GATEWAY"
    expect goes_by eth0 "$FAR6"
    stop client
    sed 's/ add / delete /' routes | ip -n client -batch -
    expect is_restored client
}

test_equal_local_network_loses_after_a_move_unless_local_lan_is_on() {
    office_network
    office_up
    watch_for_leaks
    move_to_clashing_lan
    wait_for logged client 'route 10.2.0.0/24 is also the local network .* on eth0; the tunnel keeps it'
    wait_for logged client 'route fd02::/64 is also the local network'
    wait_for reaches_office
    expect not has_leaked
    # Who calls on the link is answered there.
    wait_for reaches cable 10.2.0.9
    wait_for reaches cable fd02::9

    sed -i '1i local-lan = on' client.conf
    control client reload
    wait_for logged client "10.2.0.0/24 .*'local-lan' leaves it to that link"
    expect reaches client 10.2.0.254
    wait_for reaches client fd02::fe
    sed -i 1d client.conf
    control client reload
    wait_for goes_by dtlsvpn0 10.2.0.254 fd02::fe
}

test_local_lan_gives_away_only_the_networks_that_a_link_is_on() {
    office_network --route 192.168.0.0/16 --dns 192.168.2.53
    ip -n client route add 10.2.0.0/25 via "$GATEWAY"
    add_address client wlan0 10.77.0.9/24
    office_up --set local-lan=on
    expect goes_by eth0 "$GATEWAY"
    expect goes_by dtlsvpn0 "$OFFICE" "$TUNNEL_SERVER" 192.168.2.53 192.168.3.1
}

test_tunnel_and_dhcp_work_when_it_takes_the_gateways_and_the_servers_address() {
    office_network --route 192.168.0.0/16 --route fd00::/16 --route 203.0.113.0/24 \
        --route 2001:db8::/64 --endpoint "$SERVER" --endpoint "[$SERVER6]"
    office_up --set keepalive=200ms
    expect goes_by dtlsvpn0 "$GATEWAY" "$GATEWAY6" "$SERVER" "$SERVER6"
    expect prints 'dev eth0' ip -n client route get "$GATEWAY" ipproto udp sport 68 dport 67

    unlease wifi
    unlease cable
    ip -n cable neighbour flush all
    lease cable 4 3
    wait_for active_path_is client '.local | startswith("192.168.1.3:")'
    wait_for reaches_office
    unlease cable
    lease wifi 6 3
    wait_for active_path_is client '.local | startswith("[fd00:2::3]:")'
    wait_for reaches_office
    expect_one_handshake
}

test_subnet_inside_a_pushed_route_stays_behind_the_client() {
    office_network --route 10.0.0.0/8
    add_site client "${CLIENT_SITE%.*}"
    tunnel_add client --subnet "$CLIENT_SITE"
    start_both
    watch_for_office_leaks
    ip -n client route add "$OFFICE/32" via "$GATEWAY"
    wait_for reaches client-site "$OFFICE"
    expect reaches client 10.1.0.2
    expect reaches client-site 10.1.0.1
    expect reaches client "$OFFICE" -I 10.1.0.1
    expect not logged client "local (route|network) $CLIENT_SITE"

    crash_daemon client
    expect is_stopped client-site "$OFFICE"
    expect is_stopped client "$OFFICE" -I 10.1.0.1
    expect reaches client-site 10.1.0.1
    expect not has_leaked
}

# The other office is a second server on the same host.
test_two_profiles_share_the_host_and_the_longest_prefix_wins() {
    office_network --route 10.0.0.0/8
    remember_client
    office_up
    add_address server lo 10.3.0.1/32
    on server dtlsvpn init --dir other --endpoint "$SERVER:4434" --network 10.78.0.0/16 \
        --route 10.2.0.0/16 --route 10.3.0.0/24 &>>setup.log
    on server dtlsvpn add second --dir other --output second.conf &>>setup.log
    start other server dtlsvpnd --control other.sock other/server.conf
    start second client dtlsvpnd --control second.sock second.conf
    wait_for reaches client 10.78.0.1
    ip -n client route add 10.3.0.0/25 via "$GATEWAY"
    expect goes_by dtlsvpn1 10.3.0.1 10.2.1.1
    expect goes_by dtlsvpn0 "$OFFICE" 10.4.0.1
    expect reaches client 10.3.0.1
    expect reaches_office
    expect not logged client 'on dtlsvpn1'
    expect not logged second 'on dtlsvpn0'

    # Neither takes the other's rules with it, and so needs no repair.
    signal second STOP
    stop client
    expect goes_by dtlsvpn1 10.3.0.1 "$OFFICE"
    signal second CONT
    stop second
    ip -n client route delete 10.3.0.0/25
    expect is_restored client
}

test_server_on_the_same_host_keeps_its_clients() {
    office_network --route 10.0.0.0/8
    office_up
    on client dtlsvpn init --dir own --endpoint 192.168.1.2 --network 10.79.0.0/16 &>>setup.log
    start own client dtlsvpnd --control own.sock own/server.conf
    wait_for goes_by dtlsvpn1 10.79.0.2
    ip -n client route add "$OFFICE/32" via "$GATEWAY"
    expect goes_by dtlsvpn0 "$OFFICE"
}

# Unlike IPv4, IPv6 goes on sending from an address that the host has lost.
start_ipv6_connection() {
    : >sent
    count flowing server input udp dport 9
    spawn flow client bash -c "trap '' PIPE; exec 3>/dev/udp/$OFFICE6/9
        for ((i = 0; i < 3000; i++)); do echo secret >&3; echo >>sent; sleep 0.02; done"
    wait_for has_counted flowing server
}

# has_sent COUNT
has_sent() {
    (($(wc -l <sent) >= $1))
}

expect_no_leak_from_the_connection() {
    wait_for has_sent "$(($(wc -l <sent) + 10))"
    expect not has_leaked
}

test_connection_does_not_follow_a_dead_daemon_out_of_an_uplink() {
    office_network
    remember_client
    office_up
    watch_for_office_leaks
    start_ipv6_connection
    kill -KILL "$(worker_of client)"
    finish client 1
    expect_no_leak_from_the_connection

    stop server
    tunnel_start client
    expect_no_leak_from_the_connection
    tunnel_start server
    await_tunnel
    crash_daemon client
    expect_no_leak_from_the_connection

    crash flow
    expect reaches_far
    expect not control client down
    rm client.sock
    expect is_restored client
}

test_clean_stop_ends_the_connections_that_would_leak() {
    needs socat ss
    office_network
    office_up
    spawn sink server socat -u TCP6-LISTEN:9,fork STDOUT
    wait_for prints ':9 ' on server ss -tln
    spawn probe client socat -u "TCP6:[$SERVER6]:9,sourceport=7" STDOUT
    wait_for prints ESTAB on client ss -tn sport = :7
    on client ss --kill -tn sport = :7 &>>setup.log
    not prints ESTAB on client ss -tn sport = :7 || skip "this kernel cannot abort sockets"
    spawn direct client socat -u "TCP6:[$SERVER6]:9" STDOUT
    spawn tunnelled client socat -u "TCP6:[$OFFICE6]:9" STDOUT
    wait_for prints "$SERVER6" on client ss -tn state established
    wait_for prints "$OFFICE6" on client ss -tn state established
    start_ipv6_connection
    watch_for_office_leaks
    stop client
    expect_no_leak_from_the_connection
    expect not prints "$OFFICE6" on client ss -tn
    expect prints "$SERVER6" on client ss -tn state established
}

run_tests "$@"
