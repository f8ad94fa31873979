#!/usr/bin/env bash
# Pushed name servers, with the real systemd-resolved, resolvconf and openresolv; and the look-up of
# the server's own name. Each test has an /etc of its own.
. "$(dirname "$0")/client_host.sh"

# Where tools/deps unpacks those packages. Installed, they would take over this machine's DNS.
readonly UNPACKED=${UNPACKED:-$LAB_SOURCE/../../build/unpacked}
readonly NAME=who.site.test OUTSIDE=192.0.2.10 INSIDE=192.0.2.20

# serve_names HOST RECORD...: each RECORD is NAME,ADDRESS.
serve_names() {
    local records=("${@:2}")
    start "$1-dns" "$1" dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
        --local=/test/ --log-queries "${records[@]/#/--host-record=}"
    wait_for logged "$1-dns" started
}

# $NAME is at $OUTSIDE for the routers, and at $INSIDE for the server that the tunnel brings.
dns_network() {
    needs dnsmasq
    wide_network
    private_etc
    serve_names cable "$NAME,$OUTSIDE" "$SERVER_NAME,$SERVER"
    serve_names server "$NAME,$INSIDE"
    tunnel_init --dns "$TUNNEL_SERVER" "$@"
    tunnel_add client --full-tunnel
    tunnel_start server
}

# name_is_at ADDRESS [HOST] [OPTION]: for any program on that host, by default the client.
name_is_at() {
    prints "^$1 " on "${2:-client}" env RES_OPTIONS="timeout:1 attempts:1 ${3:-}" \
        getent ahostsv4 "$NAME"
}

# From now on, counts the queries that the client's local network gets.
watch_for_queries() {
    count asked cable prerouting meta l4proto '{ tcp, udp }' th dport 53
}

# asks_the_tunnel [HOST]: over UDP and TCP, with no query on the local network so far.
asks_the_tunnel() {
    wait_for name_is_at "$INSIDE" "${1:-client}"
    wait_for name_is_at "$INSIDE" "${1:-client}" use-vc
    expect not has_counted asked cable
}

# use_servers ADDRESS...: as a program would that knows of no DNS manager.
use_servers() {
    rm /etc/resolv.conf
    printf 'nameserver %s\n' "$@" >/etc/resolv.conf
}

# start_stub SERVER: the client's own dnsmasq, whose server no file names.
start_stub() {
    start stub client dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
        --cache-size=0 --listen-address=127.0.0.1 --bind-interfaces "--server=$1" "${@:2}"
    wait_for logged stub started
    use_servers 127.0.0.1
}

# unpack PACKAGE: copies it into the lab, where it finds its own files.
unpack() {
    [[ -d $UNPACKED/$1 ]] || skip "$1 is not unpacked in $UNPACKED: run tools/deps"
    cp -R "$UNPACKED/$1" package
    cp -R package/etc/. /etc
    PATH=$LAB_DIR/package/sbin:$LAB_DIR/package/usr/bin:$PATH
}

# use_resolvconf PACKAGE
use_resolvconf() {
    unpack "$1"
    grep -rlI /lib/resolvconf package/sbin package/lib /etc/resolvconf* |
        xargs sed -i "s|/lib/resolvconf|$LAB_DIR/package&|g"
    mkdir -p /run/resolvconf
    if [[ $1 == resolvconf ]]; then
        ln -sf /run/resolvconf/resolv.conf /etc/resolv.conf
        resolvconf --enable-updates
    else
        rm /etc/resolv.conf
    fi
    resolvconf -a eth0.dhclient <<<"nameserver $GATEWAY"
    cp /etc/resolv.conf resolv.before
}

use_resolved() {
    unpack systemd-resolved
    echo 'systemd-resolve:x:0:0::/:/bin/false' >>/etc/passwd
    printf '%s\n' LLMNR=no MulticastDNS=no FallbackDNS= >>/etc/systemd/resolved.conf
    ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
    mkdir -p /run/systemd
    start_system_bus
    start resolved client env SYSTEMD_LOG_TARGET=console package/lib/systemd/systemd-resolved
    wait_for on client resolvectl dns eth0 "$GATEWAY"
}

connect() {
    tunnel_start client "$@"
    await_tunnel
    wait_for name_is_at "$INSIDE"
}

test_systemd_resolved_asks_through_the_tunnel_until_the_daemon_ends() {
    dns_network
    use_resolved
    wait_for name_is_at "$OUTSIDE"
    connect --set full-tunnel=off
    wait_for prints "$TUNNEL_SERVER" on client resolvectl dns dtlsvpn0
    count asked cable prerouting udp dport 53
    expect name_is_at "$INSIDE"
    expect not has_counted asked cable

    sed -i 's/^dns =/# &/' server/server.conf
    control server reload
    wait_for name_is_at "$OUTSIDE"
    sed -i "1i dns = $TUNNEL_SERVER6" server/server.conf
    control server reload
    wait_for name_is_at "$INSIDE"
    stop client
    wait_for name_is_at "$OUTSIDE"

    connect --set kill-switch=off
    crash_daemon client
    wait_for name_is_at "$OUTSIDE"
}

resolv_conf_is_as_before() {
    cmp resolv.before /etc/resolv.conf
}

# resolvconf_follows_the_daemon PACKAGE
resolvconf_follows_the_daemon() {
    local janitor
    dns_network
    use_resolvconf "$1"
    expect name_is_at "$OUTSIDE"
    connect --set full-tunnel=off
    wait_for grep -q "$TUNNEL_SERVER" /etc/resolv.conf
    stop client
    expect resolv_conf_is_as_before

    connect --set kill-switch=off
    wait_for grep -q "$TUNNEL_SERVER" /etc/resolv.conf
    crash client
    wait_for resolv_conf_is_as_before
    wait_for name_is_at "$OUTSIDE"

    # With all its processes killed, it falls to the next start.
    connect
    wait_for logged client 'names are looked up at'
    janitor=$(pgrep --parent "${PID[client]}" --exact dtlsvpn-dns)
    kill -KILL "$janitor"
    crash client
    expect not resolv_conf_is_as_before
    tunnel_start client --set accept=none
    wait_for resolv_conf_is_as_before
}

test_resolvconf_follows_the_daemon_however_it_ends() {
    resolvconf_follows_the_daemon resolvconf
}

test_openresolv_follows_the_daemon_however_it_ends() {
    resolvconf_follows_the_daemon openresolv
}

test_resolv_conf_that_bypasses_systemd_resolved_leads_to_the_tunnel() {
    dns_network
    use_resolved
    on client resolvectl domain eth0 site.test # as any DHCP server can claim
    watch_for_queries
    tunnel_start client --set full-tunnel=off
    wait_for logged client "names are looked up at $TUNNEL_SERVER"
    await_tunnel
    ln -sf /run/systemd/resolve/resolv.conf /etc/resolv.conf
    asks_the_tunnel
    use_servers "$GATEWAY"
    asks_the_tunnel
    use_servers 127.0.0.53
    asks_the_tunnel
}

test_stalled_tunnel_sends_no_query_to_the_other_servers_of_resolvconf() {
    dns_network
    use_resolvconf openresolv
    connect --set full-tunnel=off
    wait_for grep -q "$TUNNEL_SERVER" /etc/resolv.conf
    expect grep -q "$GATEWAY" /etc/resolv.conf
    watch_for_queries
    black_hole cable
    black_hole wifi
    expect not name_is_at "$OUTSIDE"
    expect not has_counted asked cable
    mend cable
    asks_the_tunnel
}

# any_server_leads_to_the_tunnel [CLIENT'S OPTION...]: on a host with no DNS manager.
any_server_leads_to_the_tunnel() {
    local server
    add_address cable lan fe80::1/64
    tunnel_start client "$@"
    await_tunnel
    watch_for_queries
    for server in "$GATEWAY" "$GATEWAY6" fe80::1%eth0 "$FAR" "$FAR6"; do
        use_servers "$server"
        asks_the_tunnel
    done
    start_stub "$GATEWAY@eth0"
    asks_the_tunnel
    expect logged client 'names are looked up at'

    use_servers "$GATEWAY"
    control client down
    finish client
    expect name_is_at "$OUTSIDE"
}

test_split_tunnel_gets_the_queries_for_any_server() {
    dns_network
    any_server_leads_to_the_tunnel --set full-tunnel=off
}

test_full_tunnel_gets_the_queries_for_any_server() {
    dns_network
    any_server_leads_to_the_tunnel
}

test_local_lan_does_not_get_them_nor_does_an_ipv6_name_server_change_that() {
    dns_network
    sed -i "s/^dns = .*/dns = $TUNNEL_SERVER6/" server/server.conf
    control server reload
    any_server_leads_to_the_tunnel --set local-lan=on --set kill-switch=on
}

# The stub keeps one port, and the host's own NAT keeps connection tracking at work.
test_redirection_leaves_nothing_behind_after_a_crash() {
    dns_network
    on client nft 'add table inet own; add chain inet own out { type nat hook output priority 0; };' \
        'add chain inet own in { type nat hook input priority 0; }; add rule inet own in ct state new'
    start_stub "$GATEWAY" --query-port=5300
    cp /etc/resolv.conf resolv.before
    wait_for name_is_at "$OUTSIDE"
    connect --set full-tunnel=off
    expect resolv_conf_is_as_before
    crash_daemon client
    wait_for name_is_at "$OUTSIDE"
    wait_for not pgrep --exact dtlsvpn-proxy --runstates R,S
}

test_proxy_has_no_privilege_serves_no_neighbour_and_comes_back() {
    local proxy port
    needs socat
    dns_network
    connect --set full-tunnel=off
    proxy=$(pgrep --parent "${PID[client]}" --exact dtlsvpn-proxy)
    expect grep -Eq '^CapEff:\s0+$' "/proc/$proxy/status"
    port=$(on client ss -Hltn | awk '{ sub(/.*:/, "", $4); print $4 }')
    expect on client socat /dev/null "TCP:192.168.1.2:$port"
    expect not on cable socat /dev/null "TCP:192.168.1.2:$port,connect-timeout=0.3"
    kill -KILL "$proxy"
    wait_for name_is_at "$INSIDE"
}

test_second_name_server_answers_if_the_first_is_silent() {
    dns_network
    sed -i '1i dns = 10.77.0.99' server/server.conf
    control server reload
    tunnel_start client --set full-tunnel=off
    wait_for logged client 'names are looked up at 10.77.0.99'
    await_tunnel
    wait_for name_is_at "$INSIDE" client timeout:10
}

# It has the host's resolv.conf, and is masqueraded as Docker would have it.
test_container_asks_the_tunnel_too() {
    dns_network
    add_host container
    add_cable client veth0 container eth0
    printf '%s\n' 'link add docker0 up type bridge' 'link set veth0 master docker0' |
        ip -n client -batch -
    add_address client docker0 172.17.0.1/16
    add_address container eth0 172.17.0.2/16
    add_gateway container 172.17.0.1
    set_sysctl client net.ipv4.ip_forward=1
    on client nft 'add table ip docker;' \
        'add chain ip docker out { type nat hook postrouting priority srcnat; };' \
        'add rule ip docker out ip saddr 172.17.0.0/16 masquerade'
    wait_for name_is_at "$OUTSIDE" container
    connect --set full-tunnel=off
    watch_for_queries
    asks_the_tunnel container
    stop client
    expect name_is_at "$OUTSIDE" container
}

test_two_profiles_each_keep_their_name_server() {
    local second=192.0.2.30
    dns_network
    serve_names internet "$NAME,$second"
    on internet dtlsvpn init --dir second --endpoint "$FAR" --network 10.78.0.0/16 --dns 10.78.0.1
    on internet dtlsvpn add laptop --dir second --output laptop.conf
    start second internet dtlsvpnd --control second.sock second/server.conf
    connect --set full-tunnel=off
    start laptop client dtlsvpnd --control laptop.sock laptop.conf
    wait_for logged laptop 'names are looked up at 10.78.0.1'
    watch_for_queries
    wait_for name_is_at "($INSIDE|$second)"
    use_servers 10.78.0.1
    wait_for name_is_at "$second"
    use_servers "$TUNNEL_SERVER"
    asks_the_tunnel
    use_servers "$GATEWAY"
    stop client
    wait_for name_is_at "$second"
    expect not has_counted asked cable
}

test_uplink_that_is_a_tun_device_gets_no_query() {
    needs dnsmasq
    add_internet
    add_host client
    add_link cable client eth0 internet lan
    add_address client eth0 192.168.1.2/24
    add_address internet lan "$GATEWAY/24"
    add_gateway client "$GATEWAY"
    private_etc
    serve_names internet "$NAME,$OUTSIDE"
    serve_names server "$NAME,$INSIDE"
    tunnel_files --dns "$TUNNEL_SERVER"
    wait_for name_is_at "$OUTSIDE"
    start_both
    expect name_is_at "$INSIDE"
}

test_tunnel_on_port_53_is_not_taken_for_a_query() {
    nat_network
    private_etc
    tunnel_files --endpoint "$SERVER:53" --dns "$TUNNEL_SERVER"
    tunnel_start server --set listen=53
    tunnel_start client
    wait_for logged client 'names are looked up at'
    await_tunnel
}

test_client_that_is_the_name_server_can_ask_others() {
    dns_network
    sed -i "s/^dns = .*/dns = $TUNNEL_CLIENT/" server/server.conf
    control server reload
    tunnel_start client --set full-tunnel=off
    await_tunnel
    expect logged client 'this host is a name server of the tunnel'
    expect name_is_at "$OUTSIDE"
}

test_server_that_has_moved_is_found_though_only_a_stub_is_known() {
    dns_network --endpoint "$SERVER_NAME"
    start_stub "$GATEWAY"
    connect --set full-tunnel=off --set keepalive=200ms
    stop cable-dns
    serve_names cable "$SERVER_NAME,203.0.113.2"
    ip -n server -batch - <<ADDRESSES
address add 203.0.113.2/24 dev eth0
address delete $SERVER/24 dev eth0
ADDRESSES
    wait_for active_path_is client '.remote == "203.0.113.2:4433"'
}

# Of the two uplinks, the one that the kernel prefers has died too.
test_server_that_has_moved_is_found_though_dns_goes_through_the_dead_tunnel() {
    dns_network --endpoint "$SERVER_NAME"
    use_resolved
    on client resolvectl dns wlan0 203.0.113.254
    connect --set kill-switch=on --set keepalive=200ms
    count stub client output ip daddr 127.0.0.53

    serve_names internet "$SERVER_NAME,203.0.113.2"
    black_hole cable
    ip -n server -batch - <<ADDRESSES
address add 203.0.113.2/24 dev eth0
address delete $SERVER/24 dev eth0
ADDRESSES
    wait_for active_path_is client '.interface == "wlan0" and .remote == "203.0.113.2:4433"'
    expect not has_counted stub client
    wait_for name_is_at "$INSIDE"
}

# connects_past_stub: under the kill switch, which stops the stub's own queries.
connects_past_stub() {
    tunnel_start client --set kill-switch=on
    await_tunnel
    stop client
}

test_server_is_found_under_the_kill_switch_though_only_a_stub_is_known() {
    dns_network --endpoint "$SERVER_NAME"
    start_stub "$FAR"
    connects_past_stub

    # Now no gateway is a name server.
    stop cable-dns
    serve_names internet "$SERVER_NAME,$SERVER"
    mkdir /etc/dnsmasq.d
    printf '%s\n' "server=/corp.test/203.0.113.254" "server=$FAR" >/etc/dnsmasq.d/upstream
    count private internet input ip daddr 203.0.113.254 udp dport 53
    connects_past_stub
    expect not has_counted private internet

    echo "nameserver $FAR" >/etc/upstream
    echo resolv-file=/etc/upstream >/etc/dnsmasq.d/upstream
    connects_past_stub

    rm /etc/dnsmasq.d/upstream
    mkdir -p /run/systemd/netif/links
    echo "DNS=$FAR" >/run/systemd/netif/links/2
    connects_past_stub
}

test_dead_link_without_a_gateway_does_not_get_all_the_queries() {
    dns_network --endpoint "$SERVER_NAME"
    add_address internet lo 10.9.0.53/32
    serve_names internet "$SERVER_NAME,$SERVER"
    use_servers 10.9.0.53
    add_host modem
    add_cable client ppp0 modem ppp0
    printf '%s\n' 'link set ppp0 arp off' 'address add 100.64.0.2 peer 100.64.0.1 dev ppp0' \
        'route add default dev ppp0' | ip -n client -batch -
    tunnel_start client
    await_tunnel
}

test_hosts_file_comes_before_the_name_servers() {
    dns_network --endpoint "$SERVER_NAME"
    echo "$SERVER6 $SERVER_NAME" >/etc/hosts
    tunnel_start client
    await_tunnel
    expect active_path_is client ".remote == \"[$SERVER6]:4433\""
    expect not logged cable-dns "query.*$SERVER_NAME"
}

run_tests "$@"
