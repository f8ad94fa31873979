#!/usr/bin/env bash
# Uplinks whose routes are not plain default routes of the main table.
. "$(dirname "$0")/client_host.sh"

# client_ip COMMAND...: each is one for `ip`.
client_ip() {
    local command
    for command; do
        # shellcheck disable=SC2086 # a command's words
        ip -n client $command
    done
}

# multi_wan_network [OPTION OF INIT...]: wide_network with no default route on wlan0, and a server.
multi_wan_network() {
    wide_network
    client_ip 'route delete default dev wlan0' '-6 route delete default dev wlan0'
    tunnel_init "$@"
    tunnel_add client --full-tunnel
    tunnel_start server
}

# Whether the client has no rule or route of ours.
has_no_trace() {
    local version
    for version in -4 -6; do
        ip -n client "$version" rule
        ip -n client "$version" route show table all
    done | not grep 'proto 211'
}

# connects_through LINK LOCAL TRANSPORT FULL-TUNNEL: from an address that matches the regex LOCAL.
connects_through() {
    tunnel_start client --set "prefer=$1" --set "transport=$3" --set "full-tunnel=$4"
    wait_for active_path_is client \
        ".interface == \"$1\" and .transport == \"$3\" and (.local | test(\"$2\"))"
    wait_for reaches client "$TUNNEL_SERVER" -W 0.2
    stop client
}

# hands_over FULL-TUNNEL: over UDP, wlan0 is a standby and takes over when the cable dies.
hands_over() {
    tunnel_start client --set transport=udp --set "full-tunnel=$1"
    await_links eth0 wlan0
    black_hole cable
    wait_for reaches client "$TUNNEL_SERVER" -W 0.2
    expect path_is wlan0 active
    stop client
    expect has_no_trace
}

# Only the second of wlan0's addresses has a route.
route_by_source() {
    client_ip 'address add 192.168.2.3/24 dev wlan0' 'route add default via 192.168.2.1 table 200' \
        'rule add priority 20000 from 192.168.2.3 lookup 200'
    on wifi nft add rule inet router faults ip saddr 192.168.2.2 drop
}

# As mwan3: a table for each uplink, and a policy that gives the cable what the router sends.
route_by_mark() {
    local version link n gateway
    for version in -4 -6; do
        n=0
        for link in eth0 wlan0; do
            gateway=192.168.$((++n)).1
            [[ $version == -4 ]] || gateway=fd00:$n::1
            client_ip "$version route add default via $gateway dev $link table $n" \
                "$version rule add priority 100$n iif $link lookup $n" \
                "$version rule add priority 200$n fwmark 0x${n}00/0x3f00 lookup $n" \
                "$version rule add priority 300$n fwmark 0x${n}00/0x3f00 unreachable"
        done
    done
    on client nft -f - <<RULES
table inet mwan {
    chain output {
        type route hook output priority mangle
        ip daddr { $SERVER, $FAR } meta mark & 0x3f00 == 0 meta mark set meta mark | 0x100
        ip6 daddr $SERVER6 meta mark & 0x3f00 == 0 meta mark set meta mark | 0x100
    }
}
RULES
}

test_table_that_a_source_address_picks_is_a_path() {
    multi_wan_network
    route_by_source
    hands_over on
    connects_through wlan0 '^192.168.2.3:' udp off
    connects_through wlan0 '^192.168.2.3:' tcp off
    connects_through wlan0 '^192.168.2.3:' tcp on
}

test_default_route_from_a_prefix_is_a_path() {
    multi_wan_network --endpoint "[$SERVER6]:4433"
    # The kernel would pick the other prefix, which is closer to the server's but has no route.
    client_ip 'address add 2001:db8:0:2::2/64 dev wlan0 nodad' \
        'route add default from fd00:2::/64 via fd00:2::1 metric 200'
    hands_over off
    connects_through wlan0 fd00:2::2 tcp on
}

test_table_that_a_mark_picks_is_a_path() {
    multi_wan_network
    route_by_mark
    hands_over off
    connects_through wlan0 '^192.168.2.2:' tcp on
}

test_table_that_a_mark_picks_is_a_path_in_ipv6() {
    multi_wan_network --endpoint "[$SERVER6]:4433"
    route_by_mark
    hands_over on
    connects_through wlan0 fd00:2::2 tcp off
}

# has_paths LINK...: whether each of these has a path that works in each IP version.
has_paths() {
    local link
    for link; do
        peer_is client "[.paths[] | select(.interface == \"$link\" and
            (.state == \"active\" or .state == \"standby\"))] | length == 2" || return
    done
}

# Each router passes only its own network, so a path works only by the link that it names.
start_with_both_versions() {
    local n=0 router
    for router in cable wifi; do
        black_hole "$router" iifname lan ip saddr != "192.168.$((++n)).0/24"
        black_hole "$router" iifname lan ip6 saddr != "fd00:$n::/64"
    done
    tunnel_start client --set transport=udp
}

test_table_that_the_link_picks_is_a_path() {
    multi_wan_network --endpoint "$SERVER" --endpoint "[$SERVER6]:4433"
    client_ip 'route add default via 192.168.2.1 table 200' 'rule add oif wlan0 lookup 200' \
        'route add default via fd00:2::1 table 200' '-6 rule add oif wlan0 lookup 200'
    start_with_both_versions
    wait_for has_paths eth0 wlan0
}

test_each_next_hop_of_a_route_or_a_group_is_a_path() {
    multi_wan_network --endpoint "$SERVER" --endpoint "[$SERVER6]:4433"
    client_ip 'route delete default' '-6 route delete default' \
        'route add default nexthop via 192.168.1.1 nexthop via 192.168.2.1' \
        '-6 route add default nexthop via fd00:1::1 nexthop via fd00:2::1'
    start_with_both_versions
    wait_for has_paths eth0 wlan0
    stop client

    client_ip 'route delete default' '-6 route delete default' \
        'nexthop add id 1 via 192.168.1.1 dev eth0' 'nexthop add id 2 via 192.168.2.1 dev wlan0' \
        'nexthop add id 3 via fd00:1::1 dev eth0' 'nexthop add id 4 via fd00:2::1 dev wlan0' \
        'nexthop add id 5 group 1/2' 'nexthop add id 6 group 3/4' \
        'route add default nhid 5' '-6 route add default nhid 6'
    tunnel_start client --set transport=udp
    wait_for has_paths eth0 wlan0
}

# serves_look_up_and_portal COMMAND: which gives wlan0 its route.
serves_look_up_and_portal() {
    needs dnsmasq
    multi_wan_network --endpoint "$SERVER_NAME"
    "$1"
    private_etc
    echo "nameserver $FAR" >/etc/resolv.conf
    name_server "$SERVER"
    black_hole cable
    tunnel_start client --set prefer=wlan0
    await_tunnel
    count asked wifi forward ip daddr "$FAR" udp dport 53
    expect prints "^$SERVER " portal_on_wifi getent ahostsv4 "$SERVER_NAME"
    expect has_counted asked wifi
}

# portal_on_wifi COMMAND...: on wlan0, whose gateway says at once that it is no name server.
portal_on_wifi() {
    on wifi nft insert rule inet router input iifname lan udp dport 53 reject
    on client dtlsvpn portal --control "$LAB_DIR/client.sock" --interface wlan0 -- "$@"
}

test_look_up_and_portal_use_the_table_of_a_source_address() {
    serves_look_up_and_portal route_by_source
}

test_look_up_and_portal_use_the_table_of_a_mark() {
    serves_look_up_and_portal route_by_mark
}

test_ping_uses_any_link_under_strict_rp_filter_and_leaves_no_rule() {
    multi_wan_network
    route_by_source
    black_hole cable
    local transport
    for transport in udp tcp; do
        expect prints ' 1 received' on client dtlsvpn-ping -c 1 -W 20 -I wlan0 \
            --transport "$transport" --profile client.conf
        expect has_no_trace
    done
}

# second_profile NAME HOST ENDPOINT NETWORK: a server on that host, and NAME.conf for it.
second_profile() {
    on "$2" dtlsvpn init --dir "$1" --endpoint "$3" --network "$4" --tcp off
    on "$2" dtlsvpn add "$1" --dir "$1" --output "$1.conf"
    start "$1-server" "$2" dtlsvpnd --control "$1-server.sock" "$1/server.conf"
} >>setup.log 2>&1

# uses_links NAME JSON: whether that profile is up, with paths on these interfaces.
uses_links() {
    on client dtlsvpn status --json --control "$1.sock" |
        jq -e ".peers[0] | .state == \"up\" and [.paths[].interface] == $2"
}

test_another_profiles_tunnel_is_a_path_only_by_a_pushed_route() {
    add_internet
    add_client client router
    add_address internet lo "$FAR/32"
    add_address server lo 10.2.0.1/32
    tunnel_files --route 10.2.0.0/24
    start_both
    client_ip 'route add default dev dtlsvpn0 metric 900'
    second_profile beside internet "$FAR:4434" 10.78.0.0/16
    second_profile within server 10.2.0.1:4434 10.79.0.0/16
    start beside client dtlsvpnd --control beside.sock beside.conf
    wait_for uses_links beside '["eth0"]'
    start within client dtlsvpnd --control within.sock within.conf
    wait_for uses_links within '["dtlsvpn0", "eth0"]'
}

run_tests "$@"
