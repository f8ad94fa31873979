# shellcheck shell=bash
# The guest is one of the lab's hosts, `client` or `server`. The others are namespaces inside it.
#
#     client eth0          ------ cable  --+
#            eth1 or wlan0 ------ second --+ internet ---- eth0 server
#                                            $FAR, $FAR6
#
# The routers serve DHCP and advertise themselves, and the guest's own network manager does the rest.

readonly FAR=192.0.2.1 FAR6=2001:db8:ff::1 FAR_NAME=far.test
readonly SSID=lab PASSPHRASE=only-for-tests

# guest_is HOST
guest_is() {
    # shellcheck disable=SC2034 # for the other scripts
    GUEST=$1
    ip netns attach "$1" 1
}

# The host that is reached through the tunnel, and its name server.
add_far_host() {
    add_address internet lo "$FAR/32" "$FAR6/128"
    start_dnsmasq dns internet --listen-address="$FAR" --local=/test/ \
        --host-record="$FAR_NAME,$FAR,$FAR6"
}

# start_dnsmasq NAME HOST OPTION...
start_dnsmasq() {
    start "$1" "$2" dnsmasq --no-daemon --quiet-ra --conf-file=/dev/null --no-resolv --no-hosts \
        --leasefile-ro --bind-dynamic "${@:3}"
    wait_for logged "$1" started
}

# The guest as a client, so far with no uplink.
client_network() {
    guest_is client
    add_internet
    add_far_host
}

# The guest as the server, and a client behind the router `cable`.
server_network() {
    guest_is server
    add_host internet
    forwarding internet
    add_client client cable # first, since `ip` makes no eth0 anywhere once the guest has one
    add_cable server eth0 internet to-server
    add_address internet to-server 203.0.113.254/24 2001:db8::fe/64
    printf '%s\n' '[Match]' Name=eth0 '[Network]' Address={"$SERVER/24","$SERVER6/64"} \
        Gateway={203.0.113.254,2001:db8::fe} >/etc/systemd/network/eth0.network
    systemctl start systemd-networkd
    add_far_host
    wait_for reaches server "$FAR"
}

## Uplinks

# serve_uplink INTERFACE ROUTER
serve_uplink() {
    local n=${ROUTER_NUMBER[$2]}
    serve_lan client "$1" "$2"
    start_dnsmasq "$2-dhcp" "$2" --interface=lan --server="$FAR" --no-ping --enable-ra \
        --dhcp-range="192.168.$n.2,192.168.$n.2" --dhcp-range="fd00:$n::,ra-only"
}

# add_ethernet INTERFACE ROUTER: the guest's end is down, as a new card is.
add_ethernet() {
    add_router "$2"
    ip link add "$1" type veth peer lan netns "$2"
    plug "$2"
    serve_uplink "$@"
}

# The guest's wlan0, and the router `wifi` with an access point.
add_wifi() {
    modprobe mac80211_hwsim radios=2
    udevadm settle
    add_router wifi
    iw phy "$(</sys/class/net/wlan1/phy80211/name)" set netns name wifi
    ip -n wifi link set wlan1 name lan
    printf '%s\n' interface=lan "ssid=$SSID" hw_mode=g channel=1 wpa=2 wpa_key_mgmt=WPA-PSK \
        rsn_pairwise=CCMP "wpa_passphrase=$PASSPHRASE" >hostapd.conf
    start_access_point
    serve_uplink wlan0 wifi
}

start_access_point() {
    start hostapd wifi hostapd hostapd.conf
    wait_for logged hostapd AP-ENABLED
}

# networkd_configures INTERFACE METRIC
networkd_configures() {
    printf '%s\n' '[Match]' "Name=$1" '[Network]' DHCP=ipv4 '[DHCPv4]' "RouteMetric=$2" \
        '[IPv6AcceptRA]' "RouteMetric=$2" >"/etc/systemd/network/$1.network"
}

# is_online INTERFACE: whether it has a default route and a usable address in both IP versions.
is_online() {
    prints . ip -4 route show default dev "$1" && prints . ip -6 route show default dev "$1" &&
        prints . ip -6 address show dev "$1" scope global -tentative
}

# The usual client: eth0 and eth1, under systemd-networkd and resolved.
networkd_client() {
    client_network
    add_ethernet eth0 cable
    add_ethernet eth1 second
    networkd_configures eth0 100
    networkd_configures eth1 200
    systemctl start systemd-networkd systemd-resolved
    wait_for is_online eth0
    wait_for is_online eth1
}

reaches_far_host() {
    reaches client "$FAR" && reaches client "$FAR6"
}

# Through the C library, past resolved's cache.
resolves_far_host() {
    resolvectl flush-caches && prints "^$FAR " getent ahostsv4 "$FAR_NAME"
}

## Leaks

# count_leaks [NFT-MATCH]: from now on, each router counts and logs what the guest sends it beside the
# tunnel, DHCP, neighbour discovery and that match. And a program on the guest keeps trying to leak.
count_leaks() {
    local router
    sysctl -qw net.netfilter.nf_log_all_netns=1
    for router in "${!ROUTER_CLIENT[@]}"; do
        on "$router" nft -f - <<RULES
table netdev leaks {
    counter seen {}
    chain ingress {
        type filter hook ingress device lan priority 0
        meta protocol != { ip, ip6 } accept
        ip daddr $SERVER th dport 4433 accept
        ip6 daddr $SERVER6 th dport 4433 accept
        udp dport { 67, 547 } accept
        icmpv6 type 130-143 accept
        ${1:+$1 accept}
        counter name seen limit rate 1/second log prefix "leak to $router: "
    }
}
RULES
    done
    canary &>/dev/null &
    must_keep_running canary $!
}

canary() {
    local address
    for _ in {1..20000}; do
        for address in "$FAR" "$FAR6"; do
            echo >"/dev/udp/$address/9" || true
        done
        pause 0.2
    done
}

# leaks ROUTER: prints how many packets.
leaks() {
    on "$1" nft --json list counter netdev leaks seen | jq -e '.nftables[1].counter.packets'
}

expect_no_leak() {
    local router packets
    for router in "${!ROUTER_CLIENT[@]}"; do
        packets=$(leaks "$router")
        ((packets == 0)) || fail "$packets packets have leaked to the router $router"
    done
}

forget_leaks() {
    local router
    for router in "${!ROUTER_CLIENT[@]}"; do
        on "$router" nft reset counter netdev leaks seen >/dev/null
    done
}

# leaks_to ROUTER: it shows that the count works, once nothing should block any more.
leaks_to() {
    (($(leaks "$1") > 0))
}
