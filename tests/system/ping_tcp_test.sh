#!/usr/bin/env bash
# dtlsvpn-ping over TCP, directly and through a proxy, and what it says of each transport.
. "$(dirname "$0")/tcp.sh"
. "$(dirname "$0")/../interop/ping.sh"

readonly PROFILE=(--profile client.conf)
readonly PASSWORD=sesame42

serve() {
    tunnel_init "$@"
    tunnel_add client
    tunnel_start server
}

# In the profile. add_setting KEY VALUE
add_setting() {
    sed -i "/^$1 =/d" client.conf
    echo "$1 = $2" >>client.conf
}

# With ICMP, so that no test has to wait for a time-out that TCP on a loaded machine would share.
reject_udp() {
    on server nft 'add table inet t; add chain inet t c { type filter hook input priority 0; };' \
        'add rule inet t c meta l4proto udp reject'
}

# takes_tcp HOST PORT
takes_tcp() {
    [[ -n $(on "$1" ss --tcp --listening --no-header "sport = :$2") ]]
}

test_it_keeps_to_udp_where_that_works_and_takes_tcp_when_told() {
    nat_network
    tunnel_init
    sed -i 's/^tcp-port.*/tcp-port = 443/' server/server.conf
    tunnel_add client
    tunnel_start server
    count syns server input tcp dport 443
    answers "${PROFILE[@]}"
    expect result_is ping '.transport == "udp" and (.transports | keys) == ["udp"]'
    expect not has_counted syns server

    count datagrams server input udp dport 4433
    probe 0 "${PROFILE[@]}" -c 2 "${QUICK[@]}" --transport tcp
    expect logged ping "^DTLS PING $SERVER \($SERVER:443\) from 192.168.1.2 over TCP$"
    expect logged ping "^[0-9]+ bytes to $SERVER:443 \(TCP\): seq=2 time=[0-9.]+ ms$"
    add_setting transport tcp
    answers "${PROFILE[@]}" "$SERVER6"
    expect result_is ping ".transport == \"tcp\" and .server == \"[$SERVER6]:443\""
    probe 2 "${PROFILE[@]}" --pmtu
    expect logged ping 'add --transport udp'
    expect not has_counted datagrams server
    finds_mtu 1500 "${PROFILE[@]}" --transport udp
}

test_it_does_not_blame_the_server_where_udp_is_blocked() {
    nat_network
    serve
    block_udp router
    spawn ping client dtlsvpn-ping "${PROFILE[@]}" -i 0.01 -W 4
    wait_for logged ping '\(TCP\): seq=3 time='
    expect logged ping "TCP works from here, but UDP does not: no answer from $SERVER:4433.*blocks UDP"
    expect not logged ping 'that the server runs'
    signal ping INT
    finish ping
    expect logged ping 'statistics, over TCP'
}

test_the_result_is_that_of_tcp_unless_udp_was_asked_for() {
    nat_network
    serve
    reject_udp
    answers "${PROFILE[@]}"
    expect result_is ping '.transport == "tcp" and .transports.udp.error == "port_closed"'
    fails_with port_closed 'answers over TCP' "${PROFILE[@]}" --pmtu
    expect result_is ping '.pmtu == null and .transports.tcp.works'
    fails_with port_closed 'answers over TCP' "${PROFILE[@]}" -s 1000
    fails_with port_closed 'that the server runs' "${PROFILE[@]}" --transport udp
    fails_with key_refused 'answers over TCP' --insecure --tcp-port 4433 "$SERVER"

    sed -i '/^tcp-port/d' client.conf # as an earlier version has stored it
    fails_with port_closed 'that the server runs' "${PROFILE[@]}"
    expect result_is ping '(.transports | keys) == ["udp"]'
    answers "${PROFILE[@]}" --transport tcp
}

test_it_says_which_transports_work() {
    local both=("${PROFILE[@]}" --transport both -W 20)
    nat_network
    serve
    probe 0 "${both[@]}"
    expect logged ping '^UDP works, rtt [0-9.]+ ms$'
    expect logged ping '^TCP works, rtt [0-9.]+ ms$'
    probe 0 "${both[@]}" --tcp-port 9 --json
    expect result_is ping '.transport == "udp" and .error == null and .transports.udp.works and
        (.transports.tcp | .works == false and .error == "port_closed" and
            (.message | test(":9 \\(TCP\\); the server answers over UDP")))'

    reject_udp
    probe 0 "${both[@]}"
    expect logged ping '^UDP does not work: port_closed$'
    expect logged ping '^TCP works'
    expect logged ping 'blocks UDP to that port'
    black_hole router meta l4proto tcp
    probe 1 "${both[@]}" -W 0.3
    expect logged ping '^TCP does not work: no_answer$'
    expect logged ping "no answer from $SERVER:4433 \(TCP\).*that the server runs"
}

test_it_tells_other_services_from_the_server() {
    needs socat openssl
    direct_network
    serve
    spawn greeter server socat TCP-LISTEN:7001,fork SYSTEM:'echo SSH-2.0-greeter; cat >/dev/null'
    spawn web server socat OPENSSL-LISTEN:7002,fork,cert=server/server.conf,verify=0 \
        SYSTEM:'echo HTTP/1.1 400 Bad Request; cat >/dev/null'
    wait_for takes_tcp server 7001
    wait_for takes_tcp server 7002
    fails_with tls_failed "$SERVER:7001 \(TCP\) takes the connection" "${PROFILE[@]}" \
        --transport tcp "$SERVER:7001"
    fails_with not_dtls "no DTLS inside it.*another 'sni'" --insecure --transport tcp "$SERVER:7002"
}

test_it_sends_the_profiles_server_name_or_else_the_hosts() {
    needs socat
    direct_network
    hosts_file "$SERVER vpn.test"
    serve
    spawn relay server socat -r hellos TCP-LISTEN:443,fork "TCP:$SERVER:4433"
    wait_for takes_tcp server 443
    add_setting sni front.test
    answers "${PROFILE[@]}" --transport tcp --tcp-port 443
    expect grep -qa front.test hellos
    fails_with key_refused 'without a key' --insecure --transport tcp vpn.test:443
    expect grep -qa vpn.test hellos
}

test_it_tells_a_refused_key_and_a_connection_that_ends() {
    direct_network
    serve
    spawn ping client dtlsvpn-ping "${PROFILE[@]}" "${QUICK[@]}" --transport tcp
    wait_for logged ping time=
    crash_daemon server
    finish ping
    expect logged ping "the connection to $SERVER:4433 \(TCP\) has ended"

    dtlsvpn revoke client --dir server >>setup.log 2>&1
    tunnel_start server
    fails_with key_refused "\(TCP\) refuses this profile's key" "${PROFILE[@]}" --transport tcp
}

test_it_goes_through_the_proxy_and_never_shows_the_password() {
    needs tinyproxy
    local proxy=192.168.1.1:3128
    nat_network
    serve --endpoint vpn.test
    printf '%s\n' 'Port 3128' "BasicAuth ann $PASSWORD" 'ConnectPort 4433' >tinyproxy.conf
    echo "$SERVER vpn.test" >proxy.hosts # only the proxy knows the name
    spawn proxy router sh -c 'mount --bind proxy.hosts /etc/hosts && exec tinyproxy -d -c tinyproxy.conf'
    wait_for takes_tcp router 3128
    echo 'hosts: files' >nsswitch.conf
    mount --bind nsswitch.conf /etc/nsswitch.conf

    add_setting proxy "http://ann:$PASSWORD@$proxy"
    answers "${PROFILE[@]}"
    expect result_is ping ".server == \"vpn.test:4433\" and .proxy == \"$proxy\" and
        .transports.udp.error == \"not_sent\""
    probe 0 "${PROFILE[@]}" --transport both -W 20
    expect logged ping "over TCP, through the proxy $proxy$"
    expect logged ping 'cannot look up vpn.test'
    fails_with proxy_failed 'forbids a connection to port 22' "${PROFILE[@]}" --tcp-port 22
    add_setting proxy "bob:$PASSWORD@$proxy"
    fails_with proxy_failed 'refuses the user and password' "${PROFILE[@]}"
    add_setting proxy "ann:$PASSWORD@192.168.1.1:9"
    fails_with proxy_failed 'the proxy: Connection refused' "${PROFILE[@]}"
    add_setting proxy "ann:$PASSWORD@proxy.test:3128"
    probe 2 "${PROFILE[@]}" --json
    expect logged ping 'cannot look up the proxy proxy.test'
    expect not grep -q "$PASSWORD" ping*.log
}

test_only_root_passes_the_kill_switch_over_tcp() {
    nat_network
    serve
    tunnel_start client --set kill-switch=on
    await_tunnel
    stop client
    count syns router prerouting tcp dport 4433
    fails_with port_closed 'kill switch' "${PROFILE[@]}" --transport tcp -I eth0
    expect not has_counted syns router
    expect on client dtlsvpn-ping "${PROFILE[@]}" -c 1 -W 20 --transport tcp -I eth0
}

run_tests "$@"
