#!/usr/bin/env bash
# A full tunnel over an uplink that is itself a tunnel.
. "$(dirname "$0")/client_host.sh"

readonly UNPACKED=${UNPACKED:-$LAB_SOURCE/../../build/unpacked}
readonly TAYGA=$UNPACKED/tayga/usr/sbin/tayga

# The routers pass on nothing for the server, so only a tunnel to the host `internet` leads there.
closed_network() {
    wide_network
    black_hole cable ip daddr "$SERVER"
    black_hole wifi ip daddr "$SERVER"
}

# expect_carried_by LINK NFT-MATCH...: only such packets leave the host, and none loops.
expect_carried_by() {
    watch_for_leaks "${@:2}"
    count looped client postrouting oifname dtlsvpn0 "$2"
    wait_for path_is "$1" active
    wait_for reaches_far
    expect transfers client internet "$FAR" 200000
    try_to_leak
    expect is_stopped client "$FAR" -I "$1"
    expect not has_counted looped client
    expect not has_leaked
}

# translator HOST DEVICE SETTING...
translator() {
    printf '%s\n' "tun-device $2" "prefix 2001:db8:64::/96" "${@:3}" >"$1-tayga.conf"
    on "$1" "$TAYGA" --config "$1-tayga.conf" --mktun >>setup.log
    ip -n "$1" link set "$2" up
    spawn "$1-tayga" "$1" "$TAYGA" --config "$1-tayga.conf" -d
    wait_for prints LOWER_UP ip -n "$1" link show "$2"
}

test_translator_on_the_client_carries_a_full_tunnel() {
    needs "$TAYGA"
    wide_network
    ip -n client -4 address flush scope global
    translator cable nat64 'ipv4-addr 192.168.255.1' 'dynamic-pool 192.168.255.0/24'
    ip -n cable route add 192.168.255.0/24 dev nat64
    ip -n cable route add 2001:db8:64::/96 dev nat64
    ip -n cable route add fd00:1::464 via fd00:1::2
    # As clatd sets it up.
    forwarding client
    translator client clat 'ipv4-addr 192.0.0.2' 'map 192.0.0.1 fd00:1::464'
    add_address client clat 192.0.0.1/32
    ip -n client route add fd00:1::464 dev clat
    ip -n client route add default dev clat mtu 1260
    wait_for reaches client "$SERVER"
    full_tunnel_up
    # The daemon itself asks the links for a NAT64 prefix.
    expect_carried_by clat 'ip6 daddr 2001:db8:64::cb00:7101' 'ip6 daddr { fd00:1::1, fd00:2::1 } udp dport 53'
}

test_kernel_tunnel_carries_a_full_tunnel() {
    closed_network
    on cable nft 'flush chain inet router nat; flush chain inet router forward'
    ip -n internet route add 192.168.1.0/24 via 198.18.1.2
    ip -n client link add vx0 up mtu 1450 type vxlan id 1 remote "$FAR" dstport 4789
    ip -n internet link add vx0 up mtu 1450 type vxlan id 1 local "$FAR" remote 192.168.1.2 dstport 4789
    add_address client vx0 172.30.0.2/24
    add_address internet vx0 172.30.0.1/24
    ip -n client route add "$FAR" via "$GATEWAY"
    add_gateway client 172.30.0.1
    full_tunnel_up
    expect_carried_by vx0 'udp dport 4789'
}

test_wireguard_as_wg_quick_sets_it_up_carries_a_full_tunnel() {
    local host
    needs wireguard-go wg
    closed_network
    for host in client internet; do
        (umask 077 && wg genkey >"$host.key")
        WG_I_PREFER_BUGGY_USERSPACE_TO_POLISHED_KMOD=1 spawn "wg-$host" "$host" \
            wireguard-go --foreground "wg-$host"
        wait_for on "$host" wg set "wg-$host" private-key "$host.key" listen-port 51820
        ip -n "$host" link set "wg-$host" up
    done
    on internet wg set wg-internet peer "$(wg pubkey <client.key)" allowed-ips 172.30.0.2/32
    on client wg set wg-client fwmark 51820 peer "$(wg pubkey <internet.key)" \
        endpoint 198.18.1.1:51820 allowed-ips 0.0.0.0/0
    add_address internet wg-internet 172.30.0.1/24
    add_address client wg-client 172.30.0.2/32
    set_sysctl client net.ipv4.conf.all.rp_filter=2
    printf '%s\n' 'route add default dev wg-client table 51820' \
        'rule add not fwmark 51820 table 51820' 'rule add table main suppress_prefixlength 0' |
        ip -n client -batch -
    on client nft -f - <<'RULES'
table ip wg-quick {
    chain in { type filter hook prerouting priority mangle; meta l4proto udp meta mark set ct mark; }
    chain out {
        type filter hook postrouting priority mangle; meta l4proto udp mark 51820 ct mark set mark
    }
    chain exempt { type route hook output priority mangle; ip daddr 192.0.2.9 meta mark set 51820; }
}
RULES
    full_tunnel_up
    expect_carried_by wg-client 'udp dport 51820'
    # Only WireGuard's own socket gets out by that mark.
    expect is_stopped client 192.0.2.9
    expect not has_leaked
}

test_openvpn_carries_a_full_tunnel_once_bypass_names_its_server() {
    local openvpn=(openvpn --dev tun0 --tun-mtu 1400 --cipher none --auth none)
    needs openvpn
    closed_network
    spawn peer internet "${openvpn[@]}" --ifconfig 172.30.0.1 172.30.0.2
    spawn other client "${openvpn[@]}" --ifconfig 172.30.0.2 172.30.0.1 --remote 198.18.1.1
    ip -n client route add 198.18.1.1 via "$GATEWAY"
    wait_for ip -n client route add 0.0.0.0/1 via 172.30.0.1
    ip -n client route add 128.0.0.0/1 via 172.30.0.1
    mend wifi
    full_tunnel_up
    expect logged client "tun0 is itself a tunnel.*'bypass = 198.18.1.1'"
    count nested server prerouting iifname dtlsvpn0 udp dport 1194
    expect is_stopped client 198.18.1.1
    expect path_is wlan0 active
    sed -i '1i bypass = 198.18.1.1' client.conf
    control client reload
    wait_for path_works tun0
    black_hole wifi
    expect not has_counted nested server
    expect_carried_by tun0 'udp dport 1194'
}

run_tests "$@"
