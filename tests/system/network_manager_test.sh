#!/usr/bin/env bash
# Metered flags and the connectivity check, with the real NetworkManager on a private bus.
. "$(dirname "$0")/client_host.sh"

readonly UNPACKED=${UNPACKED:-$LAB_SOURCE/../../build/unpacked}
readonly PACKAGE=$UNPACKED/network-manager CHECKED_NAME=check.site.test

# add_connection INTERFACE N METRIC: the settings that `lease` gives on the Nth router.
add_connection() {
    install -D -m 600 /dev/stdin "/etc/NetworkManager/system-connections/$1.nmconnection" <<CONF
[connection]
id=$1
type=ethernet
interface-name=$1
[ipv4]
method=manual
address1=192.168.$2.2/24,192.168.$2.1
route-metric=$3
[ipv6]
method=disabled
CONF
}

# wide_network, but with links that wait for NetworkManager.
desktop_network() {
    needs busctl
    [[ -d $PACKAGE ]] || skip "network-manager is not unpacked in $UNPACKED: run tools/deps"
    grep -q libsystemd "$BUILD_DIR/dtlsvpnd" || skip "this build has no D-Bus"
    PATH=$PACKAGE/usr/sbin:$PACKAGE/usr/bin:$PATH
    wide_network
    unlease cable
    unlease wifi
    private_etc
    make_private /var/lib
    [[ ! -e /dev/rfkill ]] || mount --bind /dev/null /dev/rfkill # this machine's radios
    add_connection eth0 1 100
    add_connection wlan0 2 600
    printf '%s\n' '[main]' plugins=keyfile dns=none systemd-resolved=false hostname-mode=none \
        auth-polkit=root-only 'no-auto-default=*' '[logging]' audit=false \
        '[device-links]' match-device=eth0,wlan0 managed=true >/etc/NetworkManager/NetworkManager.conf
    mkdir vendor
    start_system_bus
    tunnel_init --dns "$TUNNEL_SERVER"
    tunnel_add client "$@"
    tunnel_start server
}

# A page for the check, whose name is known inside the tunnel and outside it. The address is set
# where a distribution would set it.
serve_check() {
    needs busybox dnsmasq
    local host
    mkdir site
    echo 'NetworkManager is online' >site/check
    spawn site internet busybox httpd -f -p "$FAR:80" -h site
    for host in cable server; do
        start "$host-dns" "$host" dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
            --local=/test/ "--host-record=$CHECKED_NAME,$FAR"
        wait_for logged "$host-dns" started
    done
    wait_for on server busybox wget -q -O - "http://$FAR/check"
    printf '%s\n' '[connectivity]' "uri=http://$CHECKED_NAME/check" >vendor/check.conf
}

# start_manager [HOST]: with a read-only /sys it does not wait for udev.
start_manager() {
    # shellcheck disable=SC2016 # for the inner shell
    start manager "${1:-client}" env 'RES_OPTIONS=timeout:1 attempts:1' unshare --uts --mount sh -c \
        'mount -o remount,bind,ro /sys && exec "$@"' - \
        NetworkManager --debug --system-config-dir="$LAB_DIR/vendor"
    wait_for logged manager 'startup complete'
}

# set_flag INTERFACE yes|no|unknown
set_flag() {
    nmcli connection modify "$1" connection.metered "$2"
    nmcli device reapply "$1" >/dev/null
}

# metered_are JSON: the reasons of the client's metered links, by their names.
metered_are() {
    peer_is client "([.paths[] | select(.metered) | {(.interface): .metered_reason}] | add) == $1"
}

# reports CONNECTIVITY: what NetworkManager tells programs.
reports() {
    prints "^$1\$" nmcli networking connectivity
}

check_is_on() {
    prints true busctl get-property org.freedesktop.NetworkManager /org/freedesktop/NetworkManager \
        org.freedesktop.NetworkManager ConnectivityCheckEnabled
}

set_check() {
    busctl set-property org.freedesktop.NetworkManager /org/freedesktop/NetworkManager \
        org.freedesktop.NetworkManager ConnectivityCheckEnabled b "$1"
}

has_drop_in() {
    compgen -G '/run/NetworkManager/conf.d/*'
}

follower() {
    pgrep --parent "${PID[client]}" --exact dtlsvpn-nm
}

is_online() {
    not check_is_on && reports full && not prints 'metric 20...' ip -n client route
}

is_untouched() {
    check_is_on && not has_drop_in
}

test_metered_flag_is_followed_through_restarts() {
    desktop_network
    tunnel_start client --set 'prefer=e* wl*'
    expect not follower
    start_manager
    await_links eth0 wlan0

    set_flag eth0 yes
    wait_for metered_are '{eth0: "NetworkManager says so"}'
    expect logged client 'eth0 is metered: NetworkManager says so'
    expect prints '^  metered  eth0: NetworkManager says so$' control client status
    wait_for path_is wlan0 active

    stop manager
    stop bus
    start_system_bus
    start_manager
    set_flag wlan0 yes
    wait_for metered_are '{eth0: "NetworkManager says so", wlan0: "NetworkManager says so"}'
    expect not logged client 'no longer metered|ignoring NetworkManager'

    sed -i '1i unmetered = wlan0' client.conf
    control client reload
    kill -s KILL "$(follower)"
    set_flag eth0 unknown
    wait_for metered_are null
    expect logged client 'eth0 is no longer metered'
}

test_an_android_hotspot_is_metered_by_its_lease() {
    needs dnsmasq
    desktop_network
    start dhcp wifi dnsmasq --no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --no-ping \
        --dhcp-range=192.168.2.2,192.168.2.2 --dhcp-option-force=43,ANDROID_METERED
    wait_for logged dhcp started
    sed -i '/^address1/d; s/manual/auto/' /etc/NetworkManager/system-connections/wlan0.*
    start_manager
    tunnel_start client
    wait_for metered_are '{wlan0: "NetworkManager guesses so"}'
}

test_programs_are_online_just_while_a_full_tunnel_is_up() {
    desktop_network --full-tunnel
    serve_check
    start_manager
    wait_for reports full
    expect is_untouched
    cp -R /var/lib/NetworkManager stored
    tunnel_start client
    wait_for is_online
    watch_for_leaks
    expect prints full nmcli networking connectivity check

    stop manager
    start_manager
    wait_for is_online

    stop server
    wait_for is_untouched
    wait_for reports limited
    tunnel_start server
    wait_for is_online
    expect not has_leaked

    stop client
    expect is_untouched
    wait_for reports full
    expect diff --new-file {stored,/var/lib/NetworkManager}/NetworkManager-intern.conf
}

test_neither_a_manager_that_hangs_nor_a_crash_leaves_the_check_wrong() {
    desktop_network --full-tunnel
    serve_check
    sed -i '$a [connectivity]\ninterval=3600' /etc/NetworkManager/NetworkManager.conf
    start_manager
    signal manager STOP
    tunnel_start client
    await_tunnel
    signal manager CONT
    wait_for is_online
    crash_daemon client
    wait_for is_untouched
    wait_for reports limited

    tunnel_start client
    wait_for is_online
    signal client STOP
    kill -s KILL "$(follower)"
    crash_daemon client
    expect has_drop_in
    on client dtlsvpn down 2>down.log
    expect is_untouched
    wait_for reports full
}

test_the_users_own_choice_of_check_stands() {
    desktop_network --full-tunnel
    serve_check
    start_manager
    set_check false
    set_flag wlan0 yes
    tunnel_start client
    await_tunnel
    wait_for metered_are '{wlan0: "NetworkManager says so"}'
    stop client
    expect not check_is_on

    set_check true
    printf '%s\n' '[connectivity]' interval=3600 enabled=true >>/etc/NetworkManager/NetworkManager.conf
    tunnel_start client
    wait_for logged client 'warning: programs may believe that this host is offline'
    stop client
    expect is_untouched
}

test_a_manager_of_another_namespace_is_ignored() {
    desktop_network --full-tunnel
    lease cable
    add_host other
    add_cable other eth0 other peer
    printf '%s\n' '[connectivity]' "uri=http://$FAR/check" >vendor/check.conf
    start_manager other
    set_flag eth0 yes
    tunnel_start client
    await_tunnel
    wait_for logged client 'ignoring NetworkManager, which serves another network namespace'
    expect metered_are null
    expect is_untouched
}

run_tests "$@"
