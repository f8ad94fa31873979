#!/usr/bin/env bash
# A server's own host: forwarding, NAT and its firewall.
. "$(dirname "$0")/common.sh"

readonly BEYOND=10.2.0.2 BEYOND6=fd02::2

#     client ---- eth0 server lan ---- beyond, which has no route to the tunnel
#
add_beyond() {
    direct_network
    add_host beyond
    add_cable server lan beyond eth0
    add_address server lan 10.2.0.1/24 fd02::1/64
    add_address beyond eth0 "$BEYOND/24" "$BEYOND6/64"
}

# gateway_network [OPTION OF INIT...]
gateway_network() {
    add_beyond
    tunnel_files --route 10.2.0.0/24 --route fd02::/64 "$@"
}

await_beyond() {
    wait_for reaches client "$BEYOND"
    wait_for reaches client "$BEYOND6"
}

# forwards HOST: what comes in on its eth0, in both IP versions.
forwards() {
    [[ $(on "$1" sysctl -n net.ipv4.conf.eth0.forwarding net.ipv6.conf.all.forwarding) == $'1\n1' ]]
}

# set_nat on|off
set_nat() {
    sed -i "/^nat *=/d; /^format/a nat = $1" server/server.conf
    control server reload
}

test_nat_follows_the_file_and_leaves_the_host_as_it_was() {
    gateway_network --nat
    # The kernel resets these whenever forwarding is switched.
    set_sysctl server net.ipv4.conf.all.accept_redirects=0 net.ipv{4,6}.conf.lo.forwarding=1
    host_state server >server.before
    start_both
    await_beyond
    expect transfers client beyond "$BEYOND" 200000
    expect not logged server warning

    set_nat off
    expect not forwards server
    expect not prints masquerade on server nft list ruleset
    expect logged server 'does not forward packets.*nat = on'
    set_nat on
    await_beyond

    on server nft flush ruleset
    wait_for prints masquerade on server nft list ruleset
    await_beyond
    expect_one_handshake
    stop server
    expect is_restored server
}

test_reload_that_the_host_refuses_says_what_is_in_force() {
    gateway_network
    # As in a container.
    start server server unshare --mount sh -c 'mount --bind -o ro /proc/sys /proc/sys && exec "$@"' \
        - dtlsvpnd --control "$LAB_DIR/server.sock" server/server.conf
    wait_for control server status
    tunnel_start client
    wait_for reaches client "$TUNNEL_SERVER"
    sed -i '/^nat *=/d; /^format/a nat = on\nroute = 10.3.0.0/24' server/server.conf
    expect refuses 1 'new settings are in force, but .*cannot turn on IPv4 forwarding' \
        dtlsvpn reload --control server.sock
    wait_for prints 10.3.0.0/24 ip -n client route
    expect not prints masquerade on server nft list ruleset
    set_nat off
    expect_one_handshake
}

test_next_start_or_down_undoes_the_nat_of_a_killed_server() {
    local nat
    gateway_network --nat
    host_state server >server.before
    for nat in on off; do
        tunnel_start server
        crash_daemon server
        expect forwards server
        tunnel_start server --set "nat=$nat"
        [[ $nat == on ]] || expect not forwards server
        stop server
        expect is_restored server
    done

    tunnel_start server
    expect refuses 1 'no daemon is running' ip netns exec server dtlsvpn down
    expect prints masquerade on server nft list ruleset
    expect forwards server
    crash_daemon server
    rm server.sock
    expect refuses 1 'no daemon is running' ip netns exec server dtlsvpn down
    expect is_restored server
}

test_forwarding_lasts_until_the_last_who_needs_it_stops() {
    gateway_network --nat
    dtlsvpn init --dir other --endpoint "$SERVER:4434" --network 10.78.0.0/16 --network fd78::/64 --nat
    tunnel_start server
    start other server dtlsvpnd --control other.sock other/server.conf
    wait_for logged other listening
    stop server
    expect forwards server
    stop other
    expect not forwards server

    forwarding server
    tunnel_start server
    stop server
    expect forwards server
}

test_neighbours_reach_into_the_tunnel_only_if_clients_have_routes() {
    add_beyond
    add_gateway beyond 10.2.0.1 fd02::1
    tunnel_init --nat
    tunnel_add client --full-tunnel --allow any
    start_both
    await_beyond
    local address inside=("$TUNNEL_SERVER" "$TUNNEL_SERVER6" "$TUNNEL_CLIENT" "$TUNNEL_CLIENT6")
    for address in "${inside[@]}"; do
        expect not reaches beyond "$address" -W 0.2
    done
    sed -i '/^format/a route = 10.2.0.0/24, fd02::/64' server/server.conf
    control server reload
    for address in "${inside[@]}"; do
        wait_for reaches beyond "$address"
    done
}

# expect_unreachable HOST ADDRESS...
expect_unreachable() {
    local address
    for address in "${@:2}"; do
        expect not reaches "$1" "$address" -W 0.2
    done
}

# add_neighbour HOST N: on a link of its own to the server, in 10.N.0.0/24 and fd0N::/64.
add_neighbour() {
    add_host "$1"
    add_cable server "to-$1" "$1" eth0
    add_address server "to-$1" "10.$2.0.1/24" "fd0$2::1/64"
    add_address "$1" eth0 "10.$2.0.2/24" "fd0$2::2/64"
    add_gateway "$1" "10.$2.0.1" "fd0$2::1"
    wait_for reaches "$1" "fd0$2::1"
}

test_route_admits_only_its_network_and_only_to_its_client() {
    local address own=("$TUNNEL_SERVER" "$TUNNEL_SERVER6") given=("$TUNNEL_CLIENT" "$TUNNEL_CLIENT6")
    nat_network
    add_client other other-router
    add_neighbour office 2
    add_neighbour stranger 3
    tunnel_init --nat
    tunnel_add client --route 10.2.0.0/24 --route 10.2.0.0/25 --route fd02::/64 --subnet 10.1.0.0/24
    tunnel_add other --full-tunnel
    add_address client lo 10.1.0.1/32
    start_both
    tunnel_start other
    await_tunnel other
    for address in "${own[@]}" "${given[@]}" 10.1.0.1; do
        wait_for reaches office "$address"
    done

    count called client input iifname dtlsvpn0 meta l4proto '{ icmp, icmpv6 }'
    count called other input iifname dtlsvpn0 meta l4proto '{ icmp, icmpv6 }'
    count called server input iifname to-stranger icmp type echo-request
    count called server input iifname to-stranger icmpv6 type echo-request
    expect_unreachable office 10.77.0.3 fd77::3
    expect_unreachable stranger "${own[@]}" "${given[@]}" 10.1.0.1 10.77.0.3 fd77::3
    add_address stranger lo 10.2.0.9/32 fd02::9/128
    expect not reaches stranger "$TUNNEL_SERVER" -W 0.2 -I 10.2.0.9
    expect not reaches stranger "$TUNNEL_CLIENT" -W 0.2 -I 10.2.0.9
    expect not reaches stranger "$TUNNEL_CLIENT6" -W 0.2 -I fd02::9
    for address in client other server; do
        expect not has_counted called "$address"
    done

    # The same ICMP identifier makes these one connection, which stays open across the reload.
    wait_for reaches office "$TUNNEL_CLIENT" -e 77
    sed -i '/^route/d' server/clients/client.conf
    sed -i '1i route = 10.3.0.0/24' server/clients/other.conf
    control server reload
    count still client input iifname dtlsvpn0 icmp type echo-request
    expect not reaches office "$TUNNEL_CLIENT" -e 77 -W 0.2
    expect not has_counted still client
    wait_for reaches stranger 10.77.0.3
    expect_unreachable office "${own[@]}" "${given[@]}"
}

test_ten_thousand_clients_with_routes_take_no_more_rules_than_one() {
    [[ $(</proc/self/uid_map) == *4294967295 ]] || (($(sysctl -n net.core.wmem_max || echo 0) >= 4194304)) ||
        skip "so large a transaction takes the real root, or a net.core.wmem_max of 4 MiB"
    local rules
    direct_network
    add_neighbour office 2
    tunnel_init --nat
    tunnel_add client --route 10.2.0.0/24 --route fd02::/64
    start_both
    rules=$(on server nft list ruleset | grep -c -e accept -e drop)
    awk 'BEGIN { for (n = 1; n <= 10000; n++) {
        file = "more/c" n ".conf"; a = int(n / 250) + 1; b = n % 250 + 1
        if (n == 1) system("mkdir more")
        printf "format = 1\npublic-key = sha256:%064x\naddress = 10.77.%d.%d, fd77::1:%x\n" \
            "route = 10.%d.%d.0/24, fd03:%x::/64\n", n, a, b, n, a + 100, b, n >file
        close(file) } }'
    cp -p server/clients/client.conf more
    sed -i '/^format/a clients = ../more' server/server.conf
    control server reload
    expect test "$(on server nft list ruleset | grep -c -e accept -e drop)" = "$rules"
    wait_for reaches office "$TUNNEL_CLIENT"
    wait_for reaches office "$TUNNEL_CLIENT6"
    count forwarded server postrouting oifname dtlsvpn0 ip daddr 10.77.41.1
    expect not reaches office 10.77.41.1 -W 0.2
    expect not has_counted forwarded server
    ip -n server route add 10.141.1.0/24 via 10.2.0.2
    add_address office lo 10.141.1.9/32
    expect not reaches office 10.77.41.1 -W 0.2 -I 10.141.1.9 # which is not connected
    wait_for has_counted forwarded server
}

# No real service has these addresses. The second is the first as NAT64 writes it.
readonly LINK_LOCAL=169.254.7.7 LINK_LOCAL6=64:ff9b::a9fe:707

test_clients_cannot_call_what_is_for_the_servers_host_alone() {
    add_beyond
    add_address beyond eth0 "$LINK_LOCAL/32" "$LINK_LOCAL6/128"
    ip -n server route add "$LINK_LOCAL" dev lan
    ip -n server route add "$LINK_LOCAL6" dev lan
    tunnel_init --nat
    tunnel_add client --full-tunnel --allow any --route "$LINK_LOCAL/32" --route "$LINK_LOCAL6/128"
    tunnel_start server
    tunnel_start client --set accept=routes
    await_tunnel
    ip -n client route replace "$LINK_LOCAL" dev dtlsvpn0
    await_beyond
    wait_for reaches server "$LINK_LOCAL"
    wait_for reaches server "$LINK_LOCAL6"
    count called beyond input ip daddr "$LINK_LOCAL"
    count called beyond input ip6 daddr "$LINK_LOCAL6"
    expect_unreachable client "$LINK_LOCAL" "$LINK_LOCAL6"
    on client bash -c "echo >/dev/udp/$LINK_LOCAL/53"
    await_beyond
    expect not has_counted called beyond

    # A name server there is open for names, and no more.
    sed -i "1i dns = $LINK_LOCAL" server/server.conf
    control server reload
    expect_unreachable client "$LINK_LOCAL"
    expect not has_counted called beyond
    on client bash -c "echo >/dev/udp/$LINK_LOCAL/53"
    wait_for has_counted called beyond
}

has_advertised_route() {
    prints '^default via fe80:.* proto ra' ip -n server -6 route
}

test_route_from_router_advertisements_stays() {
    needs dnsmasq
    gateway_network --nat
    ip -n server -6 route delete default
    set_sysctl server net.ipv6.conf.eth0.accept_ra=1
    wait_for prints 'scope link' ip -n client -6 address show eth0
    local router=(router client dnsmasq --no-daemon --conf-file=/dev/null --port=0 --leasefile-ro
        --enable-ra '--dhcp-range=2001:db8::,ra-only')
    start "${router[@]}"
    wait_for has_advertised_route
    crash router

    tunnel_start server
    expect forwards server
    expect has_advertised_route
    # Later advertisements are heeded too, or else the route would expire.
    ip -n server -6 route flush default
    start "${router[@]}"
    wait_for has_advertised_route
    crash router
    stop server
    expect has_advertised_route
    expect prints '^1$' on server sysctl -n net.ipv6.conf.eth0.accept_ra
}

# Runs the commands that the server's warnings give, as an operator would.
follow_remedies() {
    sed -n 's/.*the firewall seems to drop.*; run: //p' server.log | on server sh -e
    wait_for logged server 'the firewall now lets'
}

test_remedies_for_an_nftables_firewall_work() {
    gateway_network --nat --tcp 4433
    on server nft -f - <<'RULES'
table inet filter {
    chain input {
        type filter hook input priority filter; policy drop
        ct state vmap { established: accept, related: accept, invalid: drop }
        iif lo accept
        meta l4proto { icmp, icmpv6 } accept
        tcp dport { 22, 443 } accept
    }
    chain forward { type filter hook forward priority filter; policy drop; }
}
RULES
    tunnel_start server
    tunnel_start client
    wait_for logged server 'drop UDP port 4433.*run: nft insert rule inet filter input udp dport 4433'
    wait_for logged server 'drop TCP port 4433.*run: nft insert rule inet filter input tcp dport 4433'
    wait_for logged server 'forwarded for clients; run: nft insert rule inet filter forward'
    expect peer_is client '.state == "connecting"'
    follow_remedies
    await_beyond
    expect test "$(grep -c 'seems to drop' server.log)" = 3
}

test_docker_that_starts_later_is_noticed_and_its_remedy_works() {
    needs iptables-nft
    ln -s "$(command -v iptables-nft)" iptables
    gateway_network --nat
    start_both
    await_beyond
    on server iptables-nft-restore <<'RULES'
*filter
:FORWARD DROP
:DOCKER -
:DOCKER-USER -
-A FORWARD -j DOCKER-USER
-A FORWARD -o docker0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A FORWARD -o docker0 -j DOCKER
-A FORWARD -i docker0 ! -o docker0 -j ACCEPT
-A DOCKER-USER -j RETURN
COMMIT
RULES
    wait_for logged server 'run: iptables -I DOCKER-USER -i dtlsvpn0 -j ACCEPT && '
    expect not logged server 'UDP port 4433,'
    expect not reaches client "$BEYOND" -W 0.2
    PATH=$LAB_DIR:$PATH follow_remedies
    await_beyond
}

test_ufw_is_told_in_its_own_words() {
    needs iptables-nft
    gateway_network --nat --tcp 4433
    on server iptables-nft-restore <<'RULES'
*filter
:INPUT DROP
:FORWARD DROP
:ufw-before-input -
:ufw-not-local -
:ufw-user-input -
:ufw-user-forward -
-A INPUT -j ufw-before-input
-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A FORWARD -j ufw-user-forward
-A ufw-before-input -i lo -j ACCEPT
-A ufw-before-input -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A ufw-before-input -m conntrack --ctstate INVALID -j DROP
-A ufw-before-input -j ufw-not-local
-A ufw-before-input -j ufw-user-input
-A ufw-not-local -m addrtype --dst-type LOCAL -j RETURN
-A ufw-not-local -j DROP
-A ufw-user-input -p tcp --dport 22 -j ACCEPT
COMMIT
RULES
    tunnel_start server
    wait_for logged server 'run: ufw allow 4433/udp$'
    wait_for logged server 'run: ufw allow 4433/tcp$'
    wait_for logged server 'run: ufw route allow in on dtlsvpn0$'
    # What those commands do.
    on server iptables-nft -A ufw-user-input -p tcp --dport 4433 -j ACCEPT
    on server iptables-nft -A ufw-user-input -p udp --dport 4433 -j ACCEPT
    on server iptables-nft -A ufw-user-forward -i dtlsvpn0 -j ACCEPT
    wait_for logged server 'the firewall now lets'
    tunnel_start client
    await_beyond
}

is_as_before() {
    host_state "$1" | diff "$1.before" -
}

test_what_a_network_manager_deletes_is_put_back() {
    direct_network
    tunnel_init
    tunnel_add client --subnet "$CLIENT_SITE"
    tunnel_start server
    host_state server >server.before
    ip -n server address flush dev dtlsvpn0
    ip -n server link set dtlsvpn0 down
    wait_for is_as_before server
}

test_route_to_another_clients_subnet_is_told_of_client_to_client() {
    direct_network
    tunnel_init --route 10.0.0.0/8
    tunnel_add a --subnet 10.0.0.0/24
    tunnel_add b
    tunnel_start server
    expect not logged setup client-to-client
    expect not logged server client-to-client
    tunnel_add c --route 10.0.0.0/25
    expect logged setup "lacks 'client-to-client = on'"
    wait_for logged server 'warning: 10.0.0.0/25 is behind the client a, .*client-to-client = on'
    : >setup.log
    tunnel_add d --subnet 10.0.1.0/24
    expect logged setup "lacks 'client-to-client = on'"

    stop server
    : >setup.log
    sed -i '1i client-to-client = on' server/server.conf
    tunnel_add e --subnet 10.0.2.0/24
    start open server dtlsvpnd --control open.sock server/server.conf
    wait_for logged open listening
    expect not logged setup client-to-client
    expect not logged open client-to-client
}

test_name_server_beyond_a_server_that_does_not_forward_gets_a_warning() {
    add_beyond
    tunnel_init --dns "$TUNNEL_SERVER" --dns 10.2.0.1
    tunnel_start server
    expect not logged server warning
    sed -i "1i dns = $BEYOND" server/server.conf
    control server reload
    expect logged server 'does not forward packets.*name server.*ip_forward=1$'
}

run_tests "$@"
