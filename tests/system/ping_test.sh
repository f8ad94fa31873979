#!/usr/bin/env bash
# dtlsvpn-ping against dtlsvpnd, and against servers that fail in each way.
. "$(dirname "$0")/../lab/lab.sh"
. "$(dirname "$0")/../interop/gnutls.sh"
. "$(dirname "$0")/../interop/ping.sh"

readonly PROFILE=(--profile client.conf)

serve() {
    tunnel_init "$@"
    tunnel_add client
    tunnel_start server
}

# refuses REGEX ARGUMENT...
refuses() {
    probe 2 -c 1 "${@:2}"
    expect logged ping "$1"
}

# Waits for twenty more answers, and forgets what was printed before.
answers_go_on() {
    : >ping.log
    wait_for awk '/time=/ { n++ } END { exit n < 20 }' ping.log
}

## Against dtlsvpnd

test_it_prints_the_handshake_a_line_for_each_heartbeat_and_a_summary() {
    nat_network delay=10
    serve
    probe 0 "${PROFILE[@]}" -c 3 "${QUICK[@]}"
    expect logged ping '^handshake in [0-9.]+ ms: ECDHE-ECDSA-.*, X25519$'
    expect logged ping "^[0-9]+ bytes to $SERVER:4433: seq=3 time=[0-9.]+ ms$"
    expect logged ping '^3 heartbeats transmitted, 3 received, 0% loss'
    expect logged ping '^rtt min/avg/max/mdev = ([0-9.]+/){3}[0-9.]+ ms$'

    probe 0 "${PROFILE[@]}" -c 1 -q
    expect not logged ping seq=
    expect logged ping '1 received'

    answers "${PROFILE[@]}"
    expect test "$(wc -l <ping.log)" = 1
    expect result_is ping '.handshake_ms >= 60 and (has("pmtu") | not) and
        (.rtt_ms | 20 <= .min and .min <= .avg and .avg <= .max and .mdev <= .max - .min)'
}

test_it_counts_losses_and_sums_up_on_ctrl_c() {
    nat_network
    serve
    spawn ping client dtlsvpn-ping "${PROFILE[@]}" -i 0.02 -W 1
    wait_for logged ping time=
    black_hole router
    wait_for logged ping 'seq=[0-9]+ no answer'
    mend router
    answers_go_on
    signal ping INT
    finish ping
    expect logged ping 'received, [1-9][0-9.]*% loss'
}

test_it_leaves_a_running_tunnel_with_the_same_profile_alone() {
    local counts='.peers[0] | [.state, .handshakes, .handovers, .paths[0].local, .paths[0].remote]'
    local before
    nat_network
    tunnel_up
    before=$(status client "$counts" && status server "$counts")
    spawn probing client dtlsvpn-ping "${PROFILE[@]}" -i 0.01
    wait_for logged probing time=
    spawn traffic client ping -nq -c 100 -i 0.01 -W 20 "$TUNNEL_SERVER"
    for _ in {1..3}; do
        answers "${PROFILE[@]}"
    done
    finds_mtu 1500 "${PROFILE[@]}"
    finish traffic
    stop probing
    expect not logged probing closed
    expect logged traffic '^100 packets transmitted, 100 received'
    expect reaches server "$TUNNEL_CLIENT"
    expect test "$before" = "$(status client "$counts" && status server "$counts")"
}

test_the_server_follows_it_to_a_new_port_and_can_close_the_connection_there() {
    nat_network
    serve
    spawn ping client dtlsvpn-ping "${PROFILE[@]}" "${QUICK[@]}"
    wait_for logged ping time=
    rebind router
    answers_go_on
    stop server
    finish ping
    expect logged ping 'has closed the connection'
}

test_it_answers_keepalives_between_rare_heartbeats() {
    direct_network
    tunnel_init
    tunnel_add client
    tunnel_start server --set keepalive=1s --set peer-timeout=4s
    probe 0 "${PROFILE[@]}" -c 2 -i 4.5 --json
    expect result_is ping '.received == 2'
}

test_it_finds_a_silent_size_limit_to_the_byte() {
    nat_network delay=1
    serve
    set_link router up-mtu=1337
    finds_mtu 1337 "${PROFILE[@]}"
    expect logged ping '^trying 1337 bytes: time='
    expect logged ping '^trying 1338 bytes: no answer'
    probe 0 --pmtu --json "${PROFILE[@]}" "$SERVER6"
    expect result_is ping '.pmtu == 1337 and .sent == 3 and .loss == 0'
}

test_it_finds_a_limit_that_icmp_announces() {
    nat_network
    serve
    ip -n router link set wan mtu 1400
    finds_mtu 1400 "${PROFILE[@]}"
    expect logged ping 'over 1400 bytes are too big'
    ip -n router link set wan mtu 1500 # the client's kernel still remembers the old limit
    finds_mtu 1500 "${PROFILE[@]}"
}

test_the_search_gives_up_when_only_small_packets_pass() {
    nat_network
    serve
    # CID records, by their type. That of the handshake shares a datagram with records in clear.
    black_hole router meta l4proto udp meta length gt 500 @th,64,8 25
    probe 1 --pmtu --json "${PROFILE[@]}"
    expect result_is ping '.error == "search_failed" and .pmtu == null and .received == 3'
}

test_size_is_that_of_the_whole_ip_packet() {
    nat_network mtu=1300
    serve
    answers "${PROFILE[@]}" -s 1300
    fails_with no_reply 'no heartbeat of that size' "${PROFILE[@]}" -s 1301 -W 1.5
    refuses 'takes at least [0-9]+ bytes' "${PROFILE[@]}" -s 50
    refuses 'the MTU of eth0 is 1500' "${PROFILE[@]}" -s 1501
}

test_it_uses_the_link_that_is_named() {
    three_link_network
    set_sysctl client net.ipv4.conf.all.rp_filter=2
    serve
    answers "${PROFILE[@]}" -I wwan0
    expect result_is ping '.rtt_ms.min >= 100'
    expect test "$(on cable conntrack --count)" = 0
    refuses 'no such interface' "${PROFILE[@]}" -I eth9
    unlease wifi
    refuses "no route to $SERVER through wlan0" "${PROFILE[@]}" -I wlan0

    set_sysctl client net.ipv4.conf.all.rp_filter=1
    fails_with no_answer rp_filter "${PROFILE[@]}" -I wwan0 -W 0.3
}

test_it_chooses_among_addresses_and_endpoints() {
    direct_network
    hosts_file "$SERVER vpn.test" "$SERVER6 vpn.test"
    serve --endpoint "$SERVER:9" --endpoint vpn.test --listen 4433
    answers "${PROFILE[@]}" -4
    expect logged ping "the port is closed at $SERVER:9"
    expect result_is ping ".server == \"$SERVER:4433\""
    answers "${PROFILE[@]}" -6
    expect result_is ping ".server == \"[$SERVER6]:4433\""
    refuses 'has no IPv6 address' "${PROFILE[@]}" -6 "$SERVER"
}

## The failures

test_it_tells_no_answer_from_a_closed_port() {
    nat_network
    fails_with port_closed "the port is closed at $SERVER:4433" --insecure "$SERVER"
    black_hole router
    fails_with no_answer "no answer from $SERVER:4433" --insecure -W 0.3 "$SERVER"
}

test_it_tells_a_service_that_is_not_dtls() {
    needs socat ss
    direct_network
    spawn greeter server socat UDP-RECVFROM:7001,fork SYSTEM:'echo hello; cat >/dev/null'
    spawn mirror server socat UDP-RECVFROM:7002,fork PIPE
    for port in 7001 7002; do
        wait_for listens server "$port"
        fails_with not_dtls 'answers, but not with DTLS' --insecure "$SERVER:$port"
    done
}

test_it_tells_that_our_key_is_refused() {
    direct_network
    tunnel_init
    tunnel_add client
    dtlsvpn revoke client --dir server >>setup.log 2>&1
    tunnel_start server
    fails_with key_refused "refuses this profile's key" "${PROFILE[@]}"
    fails_with key_refused 'refuses a client without a key' --insecure "$SERVER"
}

test_it_tells_that_the_servers_key_is_not_the_pinned_one() {
    direct_network
    tunnel_init
    tunnel_add client
    rm -r server
    tunnel_init
    tunnel_start server
    fails_with wrong_key 'has the key sha256:[0-9a-f]{64}, not the pinned one' "${PROFILE[@]}"
}

test_it_tells_a_handshake_that_stalls() {
    nat_network up-mtu=400 # passes a hello, but not a certificate
    serve
    fails_with handshake_stalled 'fell silent' "${PROFILE[@]}" -W 1.5 --transport udp
}

test_wrong_usage_is_explained() {
    direct_network
    tunnel_init
    refuses 'name a HOST'
    refuses 'unknown option -x' -xq "$SERVER"
    refuses 'unknown option --proxy=;' --proxy=http://ann:sesame@proxy.test:3128 "$SERVER"
    refuses 'a value is missing after --ca' "$SERVER" --ca
    refuses 'one too many' "$SERVER" "$SERVER"
    refuses 'must be a number' -c 0 "$SERVER"
    refuses 'must be from 0.002' -i nan "$SERVER"
    refuses 'only one of -4' -4 -6 "$SERVER"
    refuses 'only one of --profile' --ca a --insecure "$SERVER"
    refuses 'leave out -s' --pmtu -s 100 "$SERVER"
    refuses 'must be auto, udp, tcp or both' --transport tls "$SERVER"
    refuses 'must be a port from 1 to 65535' --tcp-port 65536 "$SERVER"
    refuses 'leave out --transport tcp' --transport TCP --pmtu "$SERVER"
    refuses '64 hexadecimal digits' --fingerprint abcd "$SERVER"
    refuses 'must be HOST or HOST:PORT' $'bad\e[2Jname'
    expect not grep -q $'\e' ping.log
    refuses 'missing.pem: No such file' --ca missing.pem "$SERVER"
    refuses 'no CERTIFICATE block' --ca setup.log "$SERVER"
    refuses "is a server's file" --profile server/server.conf
    refuses 'no route to 192.0.2.1' --insecure 192.0.2.1
    probe 0 --help
    expect logged ping '^Examples:'
}

run_tests "$@"
