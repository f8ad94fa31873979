#!/usr/bin/env bash
# Login pages: what status says about them, and `dtlsvpn portal`.
. "$(dirname "$0")/client_host.sh"

readonly PORTAL=192.168.2.1 SITE=www.site.test GUEST=4242

#     client eth0  ------ cable --+ internet ---- eth0 server
#            wlan0 ------ wifi  --+ $FAR, with a name server and a web server
#
# wifi has the login page and the client's name server. The cable is unplugged, but keeps the
# preferred default route. `portal_network [OPTION OF INIT...]` also starts the server.
portal_network() {
    needs dnsmasq busybox
    wide_network
    private_etc
    echo "nameserver $PORTAL" >/etc/resolv.conf
    unplug cable
    mkdir -p site page/cgi-bin
    echo 'the real site' >site/index.html
    echo 'please log in' >page/index.html
    printf '%s\n' '#!/bin/sh' 'nft flush table inet portal' 'conntrack -D -p udp >/dev/null 2>&1' \
        "printf 'Content-Type: text/plain\n\nwelcome\n'" >page/cgi-bin/login
    chmod +x page/cgi-bin/login
    spawn site internet busybox httpd -f -h site
    spawn page wifi busybox httpd -f -h page
    local dnsmasq=(dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-queries)
    start dns wifi "${dnsmasq[@]}" --local=/test/ "--host-record=$SERVER_NAME,$SERVER" \
        "--host-record=$SITE,$FAR"
    start liar wifi "${dnsmasq[@]}" --port=5300 "--address=/#/$PORTAL" --local=/#/
    on wifi nft -f - <<'RULES'
insert rule inet router input iifname lan accept
table inet portal {
    chain divert { type nat hook prerouting priority dstnat; }
    chain block { type filter hook forward priority filter; }
}
RULES
    tunnel_init "$@"
    tunnel_add client --full-tunnel
    tunnel_start server
    wait_for prints linkdown ip -n client route
    wait_for logged dns started
    wait_for logged liar started
    wait_for prints :80 on wifi ss -ltn
    wait_for prints :80 on internet ss -ltn
}

# close_portal VERDICT [http] [dns]: until a login, wifi forwards nothing and redirects those.
close_portal() {
    local rules="add rule inet portal block $1;"
    [[ $* != *http* ]] || rules+='add rule inet portal divert tcp dport 80 redirect;'
    [[ $* != *dns* ]] || rules+='add rule inet portal divert udp dport 53 redirect to :5300;'
    on wifi nft "$rules"
}

# portal [OPTION...] -- COMMAND...
portal() {
    on client dtlsvpn portal --control "$LAB_DIR/client.sock" "$@"
}

# fetch URL [OPTION...]
fetch() {
    portal "${@:2}" -- busybox wget -qO- "$1"
}

# Starts a program on wlan0 that runs each `inside COMMAND`, and stays until it gets SIGTERM.
open_portal() {
    [[ -p commands ]] || mkfifo commands
    exec {COMMANDS}<>commands
    TMPDIR=$LAB_DIR spawn portal client dtlsvpn portal --control "$LAB_DIR/client.sock" \
        --interface wlan0 -- sh -c 'exec sh <commands'
    expect inside 'echo $$ >program.pid'
}

# inside COMMAND: whether it succeeds there.
inside() {
    rm -f inside.status
    echo "{ $1; } >inside.log 2>&1; echo \$? >inside.status" >&"$COMMANDS"
    wait_for test -s inside.status
    cat inside.log
    [[ $(<inside.status) == 0 ]]
}

# suspects LINK...: whether status names these links and no other.
suspects() {
    status_is client "[.portals[].interface] | join(\" \") == \"$*\""
}

has_no_rule() {
    not prints 61440 ip -n client rule
}

# From now on, wifi counts all but the tunnel, link upkeep, the daemon's look-ups and the relay.
watch_uplink() {
    on wifi nft -f - <<'RULES'
table inet leaks {
    counter seen {}
    chain watch {
        type filter hook prerouting priority -450
        meta l4proto { tcp, udp } th dport 4433 accept
        meta l4proto { tcp, udp } th sport 61440-65534 accept
        udp dport 53 @th,160,32 0x0376706e accept comment "the name begins with vpn"
        icmpv6 type 130-143 accept
        icmp type destination-unreachable accept comment "for a late answer to a look-up"
        iifname lan counter name seen
    }
}
RULES
}

test_one_program_logs_in_while_the_kill_switch_blocks_the_rest() {
    portal_network --endpoint "$SERVER_NAME" --dns "$TUNNEL_SERVER"
    close_portal drop http dns
    expect reaches client "$PORTAL"
    remember_client
    watch_uplink
    tunnel_start client
    wait_for peer_is client '.problem | test("^a login page is likely on wlan0: .*192.168.2.1")'
    expect status_is client '.portals[0] | .interface == "wlan0" and .server_is_up == false'
    expect prints 'problem .*sudo dtlsvpn portal --interface wlan0' control client status
    expect logged client 'a login page is likely on wlan0'
    expect not logged client 'check that the server|is dtlsvpnd running'

    open_portal
    expect prints 'please log in' inside "busybox wget -qO- http://$SITE/"
    expect prints 'please log in' inside "busybox wget -qO- http://$FAR/"
    expect not on client busybox wget -qO- "http://$PORTAL/"
    expect not on client getent hosts "$SITE"
    expect is_stopped client "$PORTAL" -I wlan0
    expect not inside "ping -c 1 -W 0.1 $PORTAL"

    expect prints welcome inside "busybox wget -qO- http://$PORTAL/cgi-bin/login"
    await_tunnel
    expect suspects
    expect active_path_is client ".remote | startswith(\"$SERVER:\")"
    expect prints 'the real site' inside "busybox wget -qO- http://$SITE/"
    expect not on client env RES_OPTIONS='timeout:1 attempts:1' getent hosts "$SITE"
    stop portal 143
    wait_for has_no_rule
    expect not has_counted leaks wifi
    stop client
    expect is_restored client
}

test_login_on_a_second_link_while_the_tunnel_is_up() {
    portal_network
    plug cable
    tunnel_start client --set keepalive=1s
    await_links eth0 wlan0
    expect suspects
    close_portal drop http # as when a paid hour ends
    wait_for suspects wlan0
    wait_for status_is client '.portals[0].server_is_up and (.peers[0] | has("problem") | not)'
    wait_for prints '^portal: a login page is likely on wlan0.*answers on another link' \
        control client status
    expect logged client 'a login page is likely on wlan0'

    watch_uplink
    count strays cable prerouting tcp dport 80
    expect prints 'please log in' fetch "http://$FAR/"
    expect prints welcome fetch "http://$SITE/cgi-bin/login"
    wait_for path_works wlan0
    expect suspects
    head -c 5000000 /dev/urandom >site/large
    fetch "http://$SITE/large" --interface wlan0 | cmp - site/large
    expect not has_counted leaks wifi
    expect not has_counted strays cable
}

test_evidence_against_a_login_page_counts() {
    portal_network
    close_portal reject # which is not the server's closed port
    tunnel_start client
    wait_for suspects wlan0
    stop client
    on wifi nft insert rule inet portal block drop
    tunnel_start client --set transport=tcp
    wait_for suspects wlan0
    stop client
    stop server
    plug cable
    tunnel_start client
    wait_for logged client 'handshake over wlan0 failed'
    wait_for logged client 'handshake over eth0 failed: the port is closed'
    wait_for suspects
    stop client
    unplug cable
    sed -i "s/^endpoint = .*/endpoint = $PORTAL/" client.conf
    on wifi nft 'insert rule inet router input udp dport 4433 drop'
    tunnel_start client
    wait_for peer_is client '.problem | test("^no answer from")'
    expect suspects
}

test_way_out_closes_with_the_command_and_with_the_daemon() {
    portal_network
    remember_client
    tunnel_start client
    await_tunnel
    open_portal
    local program
    program=$(<program.pid)
    expect inside "trap '' TERM; busybox wget -qO- http://$FAR/"
    expect not has_no_rule
    crash portal
    wait_for has_no_rule
    expect not inside "busybox wget -qO- http://$FAR/"
    kill -s KILL "$program"
    wait_for has_ended "$program"

    open_portal
    expect inside "busybox wget -qO- http://$FAR/"
    crash_daemon client
    wait_for logged portal 'the daemon has ended'
    count strays wifi prerouting tcp dport 80 tcp flags syn
    expect not inside "busybox wget -qO- http://$FAR/"
    expect not on client busybox wget -qO- "http://$FAR/"
    expect not has_counted strays wifi
    program=$(<program.pid)
    crash portal
    wait_for has_ended "$program"
    on client dtlsvpn down
    rm client.sock
    expect is_restored client
}

test_program_gets_the_links_own_name_servers_under_a_split_tunnel() {
    portal_network --dns "$TUNNEL_SERVER" --route "$FAR/32"
    plug cable
    tunnel_start client --set full-tunnel=off
    await_tunnel
    local index
    index=$(ip -n client -json link show wlan0 | jq '.[0].ifindex')
    start far-dns internet dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
        --local=/test/ --host-record=far.test,192.0.2.77 --listen-address="$FAR" --bind-interfaces
    wait_for logged far-dns started
    echo "nameserver $GATEWAY" >/etc/resolv.conf
    echo 'hosts: resolve' >/etc/nsswitch.conf
    install -D /dev/null /run/nscd/socket
    expect portal --interface wlan0 -- test /run/nscd/socket -ef /dev/null
    expect prints "^$FAR " portal --interface wlan0 -- getent ahostsv4 "$SITE" # the gateway

    local record
    for record in "NetworkManager/devices/$index dhcp4.domain_name_servers=$FAR" \
        "systemd/netif/links/$index DNS=$FAR" "systemd/resolve/netif/$index SERVERS=$FAR#dns.test" \
        "resolvconf/interface/wlan0.dhclient nameserver $FAR"; do
        install -D /dev/stdin "/run/${record%% *}" <<<"${record#* }"
        expect prints '^192.0.2.77 ' portal --interface wlan0 -- getent ahostsv4 far.test
        rm "/run/${record%% *}"
    done
    expect prints "^nameserver $GATEWAY" cat /etc/resolv.conf
    expect prints 'dev dtlsvpn0' ip -n client route get "$FAR"

    ip -n client -4 address flush dev wlan0
    expect prints 'the real site' fetch "http://[$FAR6]/" --interface wlan0
    expect prints "^$FAR " portal --interface wlan0 -- \
        sh -c "busybox nslookup -type=a $SITE | sed -n 's/^Address: \\(.*\\)/\\1 /p'"
}

test_browser_runs_as_the_user_who_called_sudo() {
    setpriv --reuid "$GUEST" true 2>/dev/null || skip "this lab has only one user: run as root"
    portal_network
    echo "guest:x:$GUEST:$GUEST::/home/guest:/bin/sh" >>/etc/passwd
    printf '%s\n' "guest:x:$GUEST:" video:x:44:guest >>/etc/group
    mkdir bin
    cat >bin/firefox <<'SCRIPT'
#!/bin/sh
echo "$(id -u) $(id -G) $HOME $WAYLAND_DISPLAY ${SUDO_UID:-clean} $(grep CapEff /proc/self/status)"
test -O "$3/user.js" && echo "profile $3"
echo "$4: $(busybox wget -qO- "$4")"
SCRIPT
    chmod +x bin/firefox
    cp "$BUILD_DIR/dtlsvpn" bin # where the guest can reach it
    install -m 4750 -g "$GUEST" "$(command -v setpriv)" bin/become # in place of sudo
    PATH=$LAB_DIR/bin:$PATH
    close_portal drop http
    tunnel_start client --set control-group=video

    local guest=(setpriv --reuid "$GUEST" --regid "$GUEST" --init-groups)
    on client env WAYLAND_DISPLAY=wayland-7 "${guest[@]}" sh -c "become --reuid 0 --regid 0 \
        --clear-groups env -u WAYLAND_DISPLAY SUDO_UID=$GUEST dtlsvpn portal --control client.sock
        exit" >out.log
    expect logged out "^$GUEST $GUEST 44 /home/guest wayland-7 clean CapEff:\s0+$"
    expect logged out '^http://192.0.2.1/: please log in'
    expect test ! -e "$(dirname "$(sed -n 's/^profile //p' out.log)")"

    on wifi nft flush table inet portal
    close_portal drop dns
    forget_mappings wifi
    expect prints '^http://portal.test/: please log in' \
        on client "${guest[@]}" dtlsvpn portal --control client.sock --interface wlan0
    expect refuses 2 'must not run as root' dtlsvpn portal --control client.sock
}

test_exit_status_is_the_programs_and_mistakes_are_named() {
    nat_network
    tunnel_up
    local command=(ip netns exec client dtlsvpn portal)
    expect refuses 7 '^out$' "${command[@]}" --control client.sock -- sh -c 'echo out >&2; exit 7'
    expect refuses 127 'cannot run ./absent' "${command[@]}" --control client.sock -- ./absent
    expect refuses 2 "no link 'wlan9'" "${command[@]}" --interface wlan9 -- true
    expect refuses 2 "unexpected argument 'URL'; put --" "${command[@]}" w3m URL
    expect refuses 1 'dtlsvpn0 has no default route' "${command[@]}" --control client.sock \
        --interface dtlsvpn0 -- true
    expect refuses 1 'is a server' "${command[@]}" --control server.sock -- true
    expect refuses 1 'no daemon is running' "${command[@]}" -- true
}

unset SUDO_UID PKEXEC_UID DOAS_USER # the labs have other users
run_tests "$@"
