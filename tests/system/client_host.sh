# shellcheck shell=bash
# What the tests of a client's host share.
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

usual_init_options # the tunnel's own TCP must not leak either

# A host that the client can reach both directly and through the server.
readonly FAR=192.0.2.1 FAR6=2001:db8:ff::1
# shellcheck disable=SC2034 # for the scripts that use this one
readonly GATEWAY=192.168.1.1 GATEWAY6=fd00:1::1

#     client eth0  ------ cable --+ internet ---- eth0 server
#            wlan0 ------ wifi  --+ $FAR, $FAR6
#
# Both links have both IP versions, and the client has a strict reverse-path filter. The server
# forwards, and the internet knows the way back.
wide_network() {
    add_internet
    add_host client
    set_sysctl client net.ipv4.conf.all.rp_filter=1
    add_uplink eth0 46 cable
    add_uplink wlan0 46 wifi
    add_address internet lo "$FAR/32" "$FAR6/128"
    forwarding server
    printf 'route add %s\n' "10.0.0.0/8 via $SERVER" "fd77::/64 via $SERVER6" |
        ip -n internet -batch -
}

# So that no pushed name server reaches this machine's own resolver.
private_etc() {
    local entry
    mkdir etc
    for entry in alternatives ld.so.cache protocols services ssl/openssl.cnf; do
        [[ ! -e /etc/$entry ]] || (cd /etc && cp -R --parents "$entry" "$LAB_DIR/etc")
    done
    grep -E '^(root|nobody):' /etc/passwd >etc/passwd
    grep -E '^(root|nogroup|nobody):' /etc/group >etc/group
    echo 'hosts: files dns' >etc/nsswitch.conf
    echo "nameserver $GATEWAY" >etc/resolv.conf
    : >etc/hosts
    mount --bind etc /etc
}

# In the lab's own /run.
start_system_bus() {
    needs dbus-daemon
    mkdir -p /run/dbus
    cat >bus.conf <<'CONF'
<busconfig>
  <listen>unix:path=/run/dbus/system_bus_socket</listen>
  <policy context="default">
    <allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
  </policy>
</busconfig>
CONF
    start bus - dbus-daemon --nofork --config-file=bus.conf
    wait_for test -S /run/dbus/system_bus_socket
}

# full_tunnel_up [CLIENT'S OPTION...]
full_tunnel_up() {
    tunnel_init
    tunnel_add client --full-tunnel
    tunnel_start server
    tunnel_start client "$@"
    await_tunnel
}

# watch_for_leaks [NFT-MATCH...]: from now on, both routers count what the client sends them beside
# the tunnel, link upkeep and what one of these matches.
watch_for_leaks() {
    local router
    for router in cable wifi; do
        on "$router" nft -f - <<RULES
table inet leaks {
    counter seen {}
    set ipv4 { typeof ip saddr . ip daddr . meta l4proto; flags dynamic; }
    set ipv6 { typeof ip6 saddr . ip6 daddr . meta l4proto; flags dynamic; }
    chain watch {
        type filter hook prerouting priority -450
        $(printf '%s accept\n' 'udp dport { 67, 4433 }' 'tcp dport 4433' "$@")
        icmpv6 type 130-143 accept
        iifname lan counter name seen
        iifname lan add @ipv4 { ip saddr . ip daddr . meta l4proto }
        iifname lan add @ipv6 { ip6 saddr . ip6 daddr . meta l4proto }
    }
}
RULES
    done
}

# Shows what has.
has_leaked() {
    local router
    for router in cable wifi; do
        has_counted leaks "$router" || continue
        on "$router" nft list table inet leaks | sed -n '/elements/,/}/p' >"leaks-$router.log"
        return 0
    done
    return 1
}

# reaches_far [HOST]: in both IP versions.
reaches_far() {
    reaches "${1:-client}" "$FAR" && reaches "${1:-client}" "$FAR6"
}

# is_stopped HOST ADDRESS [PING OPTION...]: for what a firewall stops, which needs no long wait.
is_stopped() {
    not reaches "$@" -W 0.1 2>/dev/null
}

# Tries each way that a program has to choose its own link.
try_to_leak() {
    local way
    for way in "$FAR -I eth0" "$FAR -I 192.168.1.2" "$FAR6 -I wlan0" "$FAR6 -I fd00:1::2" \
        "$GATEWAY -I eth0" "$GATEWAY6 -I eth0" "ff02::1 -I eth0" "255.255.255.255 -b -I eth0"; do
        # shellcheck disable=SC2086 # an address and options
        expect is_stopped client $way
    done
}

remember_client() {
    host_state client >client.before
}

## Connections

# echo_server HOST PORT: for TCP in both IP versions.
echo_server() {
    needs socat ss
    spawn "echo-$1-$2" "$1" socat "TCP6-LISTEN:$2,fork,reuseaddr,reuseport" PIPE
    wait_for listens "$1" "$2"
}

# open_session NAME HOST SOCAT-ADDRESS: a connection to an echo server, as ssh would hold one.
open_session() {
    : >"$1.in"
    spawn "$1" "$2" socat "OPEN:$1.in,rdonly,ignoreeof!!STDOUT" "$3"
    expect_echo "$1"
}

# expect_echo NAME: that session still works.
expect_echo() {
    echo "$EPOCHREALTIME" >>"$1.in"
    wait_for logged "$1" "^$(tail -n 1 "$1.in")$"
}

# echoes HOST SOCAT-ADDRESS [SECONDS]: whether a new connection gets its echo.
echoes() {
    [[ $(echo hello | on "$1" socat -t "${3:-2}" - "$2,connect-timeout=${3:-2}" 2>/dev/null) == hello ]]
}

#     container eth0 ------ docker0 client
#     172.17.0.2            172.17.0.1
#     fd17::2               fd17::1
#
# As Docker sets it up, with the container's port 80 published as 8080.
add_container() {
    add_host container
    forwarding client
    ip -n client link add docker0 up type bridge
    add_cable container eth0 client veth0
    ip -n client link set veth0 master docker0
    add_address client docker0 172.17.0.1/16 fd17::1/64
    add_address container eth0 172.17.0.2/16 fd17::2/64
    add_gateway container 172.17.0.1 fd17::1
    on client nft -f - <<'RULES'
table inet docker {
    chain published {
        type nat hook prerouting priority dstnat
        fib daddr type local tcp dport 8080 dnat ip to 172.17.0.2:80
    }
    chain out { type nat hook postrouting priority srcnat; iifname docker0 oifname != docker0 masquerade; }
}
RULES
}
