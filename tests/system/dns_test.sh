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

# name_is_at ADDRESS: for any program on the client.
name_is_at() {
    prints "^$1 " on client env RES_OPTIONS='timeout:1 attempts:1' getent ahostsv4 "$NAME"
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
    needs dbus-daemon
    unpack systemd-resolved
    echo 'systemd-resolve:x:0:0::/:/bin/false' >>/etc/passwd
    printf '%s\n' LLMNR=no MulticastDNS=no FallbackDNS= >>/etc/systemd/resolved.conf
    ln -sf /run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
    mkdir -p /run/dbus /run/systemd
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
    stop client
    expect resolv_conf_is_as_before

    connect --set kill-switch=off
    crash client
    wait_for resolv_conf_is_as_before
    wait_for name_is_at "$OUTSIDE"

    # With all its processes killed, it falls to the next start.
    connect
    janitor=$(pgrep --parent "${PID[client]}" --exact dtlsvpn-dns)
    kill -KILL "$janitor"
    crash client
    expect not resolv_conf_is_as_before
    tunnel_start client --set accept=none
    expect resolv_conf_is_as_before
}

test_resolvconf_follows_the_daemon_however_it_ends() {
    resolvconf_follows_the_daemon resolvconf
}

test_openresolv_follows_the_daemon_however_it_ends() {
    resolvconf_follows_the_daemon openresolv
}

test_host_with_neither_gets_a_warning_and_keeps_its_file() {
    dns_network
    cp /etc/resolv.conf resolv.before
    tunnel_start client
    await_tunnel
    expect logged client "warning: cannot use the name server $TUNNEL_SERVER: .* neither"
    expect resolv_conf_is_as_before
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

test_hosts_file_comes_before_the_name_servers() {
    dns_network --endpoint "$SERVER_NAME"
    echo "$SERVER6 $SERVER_NAME" >/etc/hosts
    tunnel_start client
    await_tunnel
    expect active_path_is client ".remote == \"[$SERVER6]:4433\""
    expect not logged cable-dns "query.*$SERVER_NAME"
}

run_tests "$@"
