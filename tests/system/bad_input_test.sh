#!/usr/bin/env bash
# Mistakes and rubbish: each gets a message that names the remedy, or a counted drop.
. "$(dirname "$0")/common.sh"

# expect_drop COUNTER HEX: a stranger sends the server that datagram.
expect_drop() {
    local before
    before=$(status server ".drops.$1")
    basenc --base16 --decode <<<"${2^^}" >datagram
    on internet socat -u OPEN:datagram "UDP4-SENDTO:$SERVER:4433"
    wait_for status_is server ".drops.$1 == $before + 1"
}

test_rubbish_is_counted_and_gets_no_reply() {
    needs socat
    local version=fefd first=0000000000000000 later=0001000000000001 filler
    filler=$(printf '%064d' 0)
    nat_network
    count replies server output ip daddr 203.0.113.254
    tunnel_up
    stream_start

    expect_drop malformed 16
    expect_drop malformed "$(echo 'GET / HTTP/1.1' | basenc --base16)"
    expect_drop malformed "16$version${first}ffff$filler" # longer than the datagram
    expect_drop malformed "18$version${first}0003014000"  # a heartbeat in clear
    expect_drop unknown_connection "16$version${first}000401000040" # a hello that is cut short
    expect_drop unknown_connection "17$version${later}0020$filler"
    expect_drop unknown_connection "19$version${later}01020304050607080020$filler"

    expect_whole_stream
    expect not has_counted replies server
    expect_one_handshake
}

test_bad_file_is_reported_with_its_line() {
    direct_network
    tunnel_files
    sed '3i keepalvie = 5s' client.conf | install -m 600 /dev/stdin typo.conf
    expect refuses 2 'typo\.conf:3: .*keepalvie.*keepalive' dtlsvpnd typo.conf
    expect refuses 2 'typo\.conf:3: ' dtlsvpnd --check typo.conf
    expect refuses 2 'absent\.conf.*No such file' dtlsvpnd absent.conf
    expect refuses 2 'keepalive.*soon' dtlsvpnd --set keepalive=soon client.conf
    sed -i '2i address = nowhere' server/clients/client.conf
    expect refuses 2 'clients/client\.conf:2: .*nowhere' dtlsvpnd server/server.conf
}

test_command_line_explains_itself() {
    direct_network
    tunnel_files
    expect prints '^Examples:' dtlsvpnd --help
    expect prints '^dtlsvpnd [0-9]+\.[0-9]' dtlsvpnd --version
    expect prints 'valid client profile' dtlsvpnd --check client.conf
    expect prints 'valid server file, with 1 client\.' dtlsvpnd --check server/server.conf
    expect refuses 2 'unknown option --fast; see .dtlsvpnd --help' dtlsvpnd --fast
    expect refuses 2 'a value is missing after --set' dtlsvpnd --set
    expect refuses 2 'one too many' dtlsvpnd client.conf server/server.conf
}

test_missing_privilege_names_the_remedy() {
    direct_network
    tunnel_files
    expect refuses 1 'sudo.*CAP_NET_ADMIN' \
        setpriv --bounding-set=-all --inh-caps=-all dtlsvpnd --control client.sock client.conf
}

test_missing_tun_device_names_the_remedy() {
    direct_network
    tunnel_files
    mount -t tmpfs empty /dev/net
    expect refuses 1 '/dev/net/tun.*modprobe tun' dtlsvpnd --control client.sock client.conf
}

test_second_daemon_names_what_is_in_use_and_disturbs_nothing() {
    local second=(ip netns exec server dtlsvpnd server/server.conf)
    direct_network
    tunnel_up
    stream_start
    expect refuses 1 'port 4433 is in use; stop .* another port' "${second[@]}" --control other.sock
    expect refuses 1 'another daemon runs at .*--control' "${second[@]}" --control server.sock
    expect refuses 1 'dtlsvpn0 exists already; .* another name' "${second[@]}" \
        --control other.sock --set interface=dtlsvpn0
    expect_whole_stream
    expect_one_handshake
    expect test ! -e other.sock
}

test_both_ends_say_that_the_client_key_is_unknown() {
    direct_network
    tunnel_files
    rm server/clients/client.conf
    tunnel_start server
    tunnel_start client
    wait_for logged server 'its key sha256:[0-9a-f]{64} is not registered; .dtlsvpn add'
    wait_for logged client "refuses this client's key.*dtlsvpn add"
    expect peer_is client '.handshakes == 0 and (.problem | test("unknown or revoked"))'
}

test_both_ends_say_that_the_server_key_is_not_the_pinned_one() {
    direct_network
    tunnel_files
    tunnel_start server
    tunnel_start client --set "server-key=sha256:$(printf '%064d' 1)"
    wait_for logged client "has the key $(grep -Eo 'sha256:[0-9a-f]{64}' client.conf), not .*dtlsvpn add"
    wait_for logged server "refuses this server's key.*dtlsvpn add"
    expect peer_is client '.handshakes == 0 and (.problem | test("server-key"))'
    expect peer_is server '.state == "down"'
}

test_client_tells_a_closed_port_from_silence() {
    direct_network
    tunnel_files
    tunnel_start client
    wait_for peer_is client '.problem | test("port is closed.*is dtlsvpnd running")'
    on server nft 'add table inet wall' \
        '; add chain inet wall input { type filter hook input priority 0; policy drop; }'
    stop client
    tunnel_start client
    wait_for peer_is client '.problem | test("no answer.*firewalls")'
}

run_tests "$@"
