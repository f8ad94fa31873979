#!/usr/bin/env bash
# Connections that come in on an uplink: those that were open already, and `inbound`.
. "$(dirname "$0")/client_host.sh"

# Each router has a second pair of addresses beyond its link, from which an administrator calls.
readonly ADMIN=198.18.1.2 ADMIN6=2001:db8:1::2 WIFI_ADMIN=198.18.2.2 WIFI_ADMIN6=2001:db8:2::2

administered_network() {
    wide_network
    echo_server client 22
    tunnel_init "$@"
}

test_open_sessions_outlive_the_start_a_crash_and_a_restart_and_new_ones_are_refused() {
    administered_network
    tunnel_add client --full-tunnel
    open_session ssh cable "TCP:192.168.1.2:22,bind=$ADMIN"
    open_session ssh6 cable "TCP:[fd00:1::2]:22,bind=[$ADMIN6]"
    start_both
    watch_for_leaks 'tcp sport 22 tcp flags & syn == 0'
    expect logged client "connection from .* to port 22 stays open.*'inbound = 22/tcp'"
    expect_echo ssh
    expect_echo ssh6
    expect not echoes cable "TCP:192.168.1.2:22,bind=$ADMIN" 0.3
    crash_daemon client
    expect_echo ssh
    tunnel_start client
    await_tunnel
    expect_echo ssh
    expect_echo ssh6
    try_to_leak
    expect not has_leaked
}

test_connection_that_this_host_has_opened_ends_even_from_a_listening_port() {
    administered_network
    tunnel_add client --full-tunnel
    echo_server internet 80
    open_session web client "TCP:$FAR:80"
    open_session peer client "TCP:$FAR:80,bind=192.168.1.2:22,reuseaddr,reuseport"
    start_both
    watch_for_leaks
    echo secret | tee -a web.in >>peer.in
    wait_for not running web
    wait_for not running peer
    expect not has_leaked
}

test_profile_with_a_mistake_locks_nobody_out() {
    administered_network
    echo_server client 23
    tunnel_add client --full-tunnel
    sed -i '1i inbound = nonsense, 22/tcp # ssh\nbypass = 192.168.2.0/24' client.conf
    open_session telnet cable "TCP:192.168.1.2:23,bind=$ADMIN"
    expect refuses 2 'kill switch blocks' ip netns exec client dtlsvpnd client.conf
    watch_for_leaks 'tcp sport { 22, 23 }' 'ip daddr 192.168.2.1'
    expect_echo telnet
    expect echoes cable "TCP:192.168.1.2:22,bind=$ADMIN"
    expect not echoes cable "TCP:192.168.1.2:23,bind=$ADMIN" 0.3
    expect reaches client 192.168.2.1
    expect is_stopped client "$FAR"
    expect not has_leaked
}

test_inbound_ports_are_answered_on_the_link_that_was_called() {
    administered_network
    echo_server client 23
    tunnel_add client --full-tunnel
    remember_client
    start_both
    watch_for_leaks 'ip saddr . tcp sport { 192.168.1.2 . 22, 192.168.2.2 . 22 }' \
        'ip6 saddr . tcp sport { fd00:1::2 . 22, fd00:2::2 . 22 }' 'udp sport 60001'
    sed -i '1i inbound = 22/tcp, 60000-61000/udp' client.conf
    control client reload
    wait_for echoes cable "TCP:192.168.1.2:22,bind=$ADMIN"
    expect echoes cable "TCP:192.168.1.2:22"
    expect echoes cable "TCP:[fd00:1::2]:22,bind=[$ADMIN6]"
    # Not the default link, so the reverse-path filter would refuse it even without a tunnel.
    wait_for echoes wifi "TCP:192.168.2.2:22,bind=$WIFI_ADMIN"
    expect echoes wifi "TCP:[fd00:2::2]:22,bind=[$WIFI_ADMIN6]"
    spawn mosh client socat UDP-LISTEN:60001,bind=192.168.1.2 PIPE
    wait_for listens client 60001
    open_session roaming cable "UDP:192.168.1.2:60001,bind=$ADMIN"
    expect echoes server "TCP:$TUNNEL_CLIENT:22"
    expect prints '^inbound: 22/tcp, 60000-61000/udp$' control client status

    # The port is for answers only.
    expect not echoes cable "TCP:192.168.1.2:23,bind=$ADMIN" 0.3
    count calls cable prerouting udp dport 9
    echo secret | on client socat -u - "UDP:$FAR:9,bind=192.168.1.2:60002" 2>/dev/null || true
    expect not has_counted calls cable
    expect not has_leaked
    stop client
    expect is_restored client
}

test_published_port_of_a_container_needs_inbound() {
    administered_network
    set_sysctl client net.ipv4.conf.all.src_valid_mark=1
    add_container
    echo_server container 80
    tunnel_add client --full-tunnel
    start_both
    watch_for_leaks
    expect not echoes cable "TCP:192.168.1.2:8080,bind=$ADMIN" 0.3
    expect not has_leaked
    on cable nft insert rule inet leaks watch tcp sport 8080 accept
    sed -i '1i inbound = 8080' client.conf
    control client reload
    wait_for echoes cable "TCP:192.168.1.2:8080,bind=$ADMIN"
    expect not has_leaked
}

test_split_tunnel_spares_callers_from_a_network_that_it_takes() {
    administered_network --route 198.18.1.0/24
    echo_server client 23
    tunnel_add client
    open_session telnet cable "TCP:192.168.1.2:23,bind=$ADMIN"
    tunnel_start server
    tunnel_start client --set inbound=22
    await_tunnel
    expect_echo telnet
    expect echoes cable "TCP:192.168.1.2:22,bind=$ADMIN"
    expect prints 'dev dtlsvpn0' ip -n client route get "$ADMIN"
}

# As when the daemon logs to the administrator's terminal.
test_sessions_on_a_lan_and_to_a_link_local_address_outlive_the_start_if_this_host_speaks_first() {
    wide_network
    add_site client "${CLIENT_SITE%.*}"
    add_address client eth0 fe80::2/64
    echo before >terminal
    spawn sshd client socat -U TCP6-LISTEN:22,fork OPEN:terminal,ignoreeof
    wait_for listens client 22
    spawn lan client-site socat -u TCP:10.1.0.1:22 STDOUT
    spawn neighbour cable socat -u 'TCP6:[fe80::2%lan]:22,retry=30' STDOUT
    wait_for logged lan before
    wait_for logged neighbour before
    full_tunnel_up
    echo after >>terminal
    wait_for logged lan after
    wait_for logged neighbour after
}

test_inbound_does_not_spare_a_connection_that_this_host_has_opened_from_such_a_port() {
    wide_network
    echo before >news
    spawn site internet socat -u OPEN:news,ignoreeof TCP-LISTEN:80
    wait_for listens internet 80
    spawn reader client socat -u "TCP:$FAR:80,sourceport=60001" STDOUT
    wait_for logged reader before
    full_tunnel_up --set inbound=60000-61000
    watch_for_leaks
    echo after >>news
    wait_for not running reader
    expect not has_leaked
}

test_kill_switch_answers_nobody_on_an_uplink_that_was_down_when_it_was_set() {
    administered_network
    tunnel_add client --full-tunnel
    ip -n client route add default metric 5 nexthop via "$GATEWAY" nexthop via 192.168.2.1
    ip -n client link set eth0 down
    tunnel_start server
    tunnel_start client --set inbound=23
    await_tunnel
    crash_daemon client
    ip -n client link set eth0 up
    ip -n client route add default via "$GATEWAY"
    watch_for_leaks
    expect not echoes cable "TCP:192.168.1.2:22,bind=$ADMIN" 0.3
    expect not echoes cable TCP:192.168.1.2:22 0.3
    expect not has_leaked
}

run_tests "$@"
