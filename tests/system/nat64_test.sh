#!/usr/bin/env bash
# A client on a link with only IPv6, and a server with only IPv4. The NAT64 is tayga, and the DNS64
# is unbound.
. "$(dirname "$0")/mtu.sh"

readonly UNPACKED=${UNPACKED:-$LAB_SOURCE/../../build/unpacked}
readonly TAYGA=$UNPACKED/tayga/usr/sbin/tayga UNBOUND=$UNPACKED/unbound/usr/sbin/unbound

# As under NetworkManager, the client's kernel neither solicits routers nor listens to them.
add_traveller() {
    needs "$TAYGA" "$UNBOUND"
    add_internet
    add_host client
    set_sysctl client net.ipv6.conf.default.accept_ra=0
    use_lab_dns
    : >resolv.conf
}

#     client wlan0 ---- wifi ---- internet ---- eth0 server
#     fd00:1::2         NAT64                   $SERVER
#
# nat64_network PREFIX
nat64_network() {
    add_traveller
    add_uplink wlan0 6 wifi
    add_nat64 wifi "$1"
}

# add_nat64 ROUTER PREFIX
add_nat64() {
    printf '%s\n' "tun-device nat64" "ipv4-addr 192.168.255.1" "prefix $2" \
        "dynamic-pool 192.168.255.0/24" >"$1-tayga.conf"
    on "$1" "$TAYGA" --config "$1-tayga.conf" --mktun >>setup.log
    printf '%s\n' "link set nat64 up" "route add 192.168.255.0/24 dev nat64" "route add $2 dev nat64" |
        ip -n "$1" -batch -
    spawn "$1-tayga" "$1" "$TAYGA" --config "$1-tayga.conf" -d
    wait_for prints LOWER_UP ip -n "$1" link show nat64
}

# add_dns64 ROUTER PREFIX: at an address of the router's that is not the gateway's, and from now on
# the client's name server. It asks `name_server` on the internet.
add_dns64() {
    local address=fd00:${ROUTER_NUMBER[$1]}::53
    running dns || name_server "$SERVER"
    add_address "$1" lan "$address/64 nodad"
    wait_for prints "$address" ip -n "$1" address show lan -tentative
    cat >"$1-unbound.conf" <<CONF
server:
    interface: $address
    access-control: ::/0 allow
    module-config: "dns64 iterator"
    dns64-prefix: $2
    local-zone: test. nodefault
    username: ""
    chroot: ""
    pidfile: ""
    directory: "$LAB_DIR"
    use-syslog: no
auth-zone:
    name: ipv4only.arpa.
    zonefile: ipv4only.zone
    for-downstream: no
forward-zone:
    name: test.
    forward-addr: 203.0.113.254
CONF
    printf 'ipv4only.arpa. 3600 %s\n' 'SOA . . 1 3600 3600 3600 3600' 'A 192.0.0.170' \
        'A 192.0.0.171' >ipv4only.zone
    start "$1-dns64" "$1" "$UNBOUND" -d -c "$1-unbound.conf"
    wait_for logged "$1-dns64" 'start of service'
    echo "nameserver $address" >resolv.conf
}

# await_link_local ROUTER: until both ends of its cable can send what never leaves the link.
await_link_local() {
    wait_for prints fe80 ip -n "$1" address show lan -tentative
    wait_for prints fe80 ip -n client address show "${ROUTER_LINK[$1]}" -tentative
}

# answer_solicitations ROUTER PREFIX
answer_solicitations() {
    await_link_local "$1"
    start "$1-advertiser" "$1" lab-advertise lan "$2"
    wait_for logged "$1-advertiser" ready
}

# advertise ROUTER PREFIX [SETTING...]
advertise() {
    await_link_local "$1"
    on "$1" lab-advertise lan "${@:2}" once=1
}

# prefixes_are TEXT: whether the status has these, each as `LINK PREFIX SOURCE`.
prefixes_are() {
    status_is client "[.nat64[] | \"\\(.interface) \\(.prefix) \\(.source)\"] | join(\", \") == \"$1\""
}

# only_path_leads_to ADDRESS: whether the client has one path over UDP, and uses it.
only_path_leads_to() {
    peer_is client "[.paths[] | select(.transport == \"udp\") | [.state, .remote]] ==
        [[\"active\", \"[$1]:4433\"]]"
}

test_router_is_asked_for_its_prefix_from_behind_a_kill_switch() {
    nat64_network 2001:db8:64::/96
    answer_solicitations wifi 2001:db8:64::/96
    tunnel_init
    tunnel_add client --full-tunnel
    start_both
    expect status_is client '.kill_switch == "auto"'
    wait_for only_path_leads_to 2001:db8:64::cb00:7101
    expect prefixes_are 'wlan0 2001:db8:64::/96 router'
    expect prints '^nat64: wlan0 reaches IPv4 through 2001:db8:64::/96, from a router$' \
        control client status
    expect logged client 'wlan0 has the NAT64 prefix 2001:db8:64::/96, from a router'
    expect not reaches client 2001:db8:64::cb00:7101 -I wlan0 -W 0.1 2>/dev/null

    # The same datagram is 20 bytes shorter in IPv4.
    await_mtu 1500 1480
    expect transfers server client "$TUNNEL_CLIENT"

    # Its solicitations pass a full tunnel's routes too.
    stop wifi-advertiser
    unplug wifi
    wait_for path_is wlan0 down
    count solicitations wifi prerouting icmpv6 type nd-router-solicit
    plug wifi
    wait_for has_counted solicitations wifi
}

test_dns64_gives_the_prefix_and_the_narrowest_link_carries_whole_packets() {
    nat64_network 2001:db8:100::/40
    ip -n client link set wlan0 mtu 1280
    ip -n wifi link set lan mtu 1280
    add_dns64 wifi 2001:db8:100::/40
    tunnel_init
    tunnel_add client --full-tunnel
    tunnel_start server
    expect prints '2001:db8:1cb:71:1::' on client dtlsvpn-ping -c 1 --profile client.conf

    # Without the capability, this is the only way.
    start client client setpriv --bounding-set -net_raw dtlsvpnd --control client.sock client.conf
    await_tunnel
    wait_for only_path_leads_to 2001:db8:1cb:71:1::
    expect prefixes_are 'wlan0 2001:db8:100::/40 dns'
    expect logged client 'cannot read router advertisements, which takes CAP_NET_RAW'
    await_mtu 1280 1260
    expect transfers server client "$TUNNEL_CLIENT"
    expect transfers client server "$TUNNEL_SERVER"
}

test_tcp_passes_a_nat64_that_blocks_udp() {
    nat64_network 2001:db8:64::/96
    answer_solicitations wifi 2001:db8:64::/96
    black_hole wifi meta l4proto udp
    usual_init_options
    tunnel_up
    expect active_path_is client '.transport == "tcp" and .remote == "[2001:db8:64::cb00:7101]:4433"'
}

test_link_with_a_route_for_one_prefix_alone_finds_and_uses_its_nat64() {
    nat64_network 2001:db8:64::/96
    add_dns64 wifi 2001:db8:64::/96
    printf '%s\n' 'route delete ::/0' 'address add 2001:db8:64:1::2/64 dev wlan0 nodad' \
        'route add default from fd00:1::/64 via fd00:1::1' | ip -n client -6 -batch -
    tunnel_up
    wait_for only_path_leads_to 2001:db8:64::cb00:7101
}

test_name_gives_one_path_although_dns64_has_translated_it_too() {
    nat64_network 2001:db8:64::/64
    add_dns64 wifi 2001:db8:64::/64
    tunnel_files --endpoint "$SERVER_NAME"
    start_both --verbose
    wait_for logged client "$SERVER_NAME is at 2001:db8:64:0:cb:71:100:0"
    wait_for prefixes_are 'wlan0 2001:db8:64::/64 dns'
    wait_for only_path_leads_to 2001:db8:64:0:cb:71:100:0
    expect_one_handshake
}

test_name_needs_no_dns64_and_even_its_name_server_may_have_only_ipv4() {
    nat64_network 2001:db8:64::/48
    answer_solicitations wifi 2001:db8:64::/48
    name_server "$SERVER"
    echo 'nameserver 203.0.113.254' >resolv.conf
    tunnel_files --endpoint "$SERVER_NAME"
    start_both
    wait_for only_path_leads_to 2001:db8:64:cb00:71:100::
}

test_client_waits_for_a_prefix_and_follows_the_router_to_the_next() {
    nat64_network 2001:db8:64::/56
    tunnel_files
    tunnel_start server
    tunnel_start client
    wait_for prefixes_are 'wlan0 null null'
    expect prints 'wlan0 has no IPv4 route to the server, and no NAT64' control client status

    advertise wifi 2001:db8:dead::/96
    wait_for prefixes_are 'wlan0 2001:db8:dead::/96 router'
    advertise wifi 2001:db8:64::/56
    await_tunnel
    advertise wifi 2001:db8:dead::/96 lifetime=0
    wait_for only_path_leads_to 2001:db8:64:cb:0:7101::
    expect logged client 'wlan0 no longer uses the NAT64 prefix 2001:db8:dead::/96'
}

#            eth0  ---- cable --------------------+
#     client wlan0 ---- wifi, with NAT64 ---------+ internet ---- eth0 server
#                  or   hotel, with another one --+
test_client_roams_onto_one_nat64_and_on_to_another_without_a_handshake() {
    add_traveller
    add_uplink eth0 46 cable
    add_uplink wlan0 - wifi
    add_router hotel
    add_nat64 wifi 2001:db8:64::/96
    add_nat64 hotel 3fff:64::/32
    count discovery cable prerouting icmpv6 type nd-router-solicit
    on cable nft add rule inet discovery watch udp dport 53 counter name seen
    tunnel_init
    tunnel_add client --full-tunnel
    start_both
    expect prefixes_are ''
    stream_start

    # One advertisement brings both the route and the prefix, and no solicitation is answered.
    set_sysctl client net.ipv6.conf.wlan0.accept_ra=1
    add_address client wlan0 'fd00:2::2/64 nodad'
    advertise wifi 2001:db8:64::/96 router=1800
    await_links eth0 wlan0
    unplug cable
    await_links wlan0
    expect_whole_stream

    plug cable
    await_links eth0 wlan0
    replug wifi hotel
    unlease wifi
    add_dns64 hotel 3fff:64::/32
    lease hotel 6
    wait_for prefixes_are 'wlan0 3fff:64::/32 dns'
    wait_for peer_is client 'any(.paths[]; .remote == "[3fff:64:cb00:7101::]:4433" and .rtt_ms)'
    unplug cable
    await_links wlan0
    wait_for reaches client "$TUNNEL_SERVER"
    expect_one_handshake
    expect not has_counted discovery cable
}

run_tests "$@"
