#!/usr/bin/env bash
# What a server lets each client reach, and until when.
#
#     client ---- router ---- internet ---- server lan ---- server-site
#                             $INTERNET            .1       $GIVEN in the client's route
#                                                           $OFFICE outside it
. "$(dirname "$0")/common.sh"

readonly GIVEN=(10.2.0.2 fd02::2) OFFICE=(10.3.0.2 fd03::2) INTERNET=(203.0.113.254 2001:db8::fe)
readonly OWN=("$TUNNEL_CLIENT" "$TUNNEL_CLIENT6") SERVER_LAN=(10.3.0.1 fd03::1)

# office [OPTION OF ADD...]: the client sends everything into the tunnel, whatever it was given.
office() {
    nat_network
    add_site server 10.2.0
    add_address server lan 10.3.0.1/24 fd02::1/64 fd03::1/64
    add_address server-site eth0 10.3.0.2/24 fd02::2/64
    ip -n server-site address add fd03::2/64 dev eth0 preferred_lft 0 # no source of answers
    add_gateway server-site fd02::1
    ip -n internet route add 10.77.0.0/16 via "$SERVER"
    ip -n internet route add fd77::/64 via "$SERVER6"
    tunnel_init
    tunnel_add client --route 10.2.0.0/24,fd02::/64 "$@"
    tunnel_start server
    tunnel_start client --set full-tunnel=on
    wait_for peer_is client '.state == "up"'
}

# set_in_file KEY VALUE: in the server's file of the client.
set_in_file() {
    sed -i -e "1i $1 = $2" -e "/^$1 =/d" server/clients/client.conf
}

refusals() {
    status server '.peers[0].refused'
}

# is_refused COMMAND...: whether the server counts a refusal for that attempt of the client's.
is_refused() {
    local before
    before=$(refusals)
    on client "$@" </dev/null >/dev/null 2>&1 || true
    within 2 peer_is server ".refused > $before"
}

ping_is_refused() {
    is_refused ping -c 1 -W 0.1 "$1"
}

# echo_service HOST tcp|udp PORT: on each of its addresses.
echo_service() {
    local listen=TCP6-LISTEN
    [[ $2 == tcp ]] || listen=UDP6-LISTEN
    spawn "$1-$2-$3" "$1" socat "$listen:$3,fork,reuseaddr,ipv6only=0" PIPE
}

socat_address() {
    if [[ $2 == *:* ]]; then echo "${1^^}6:[$2]:$3"; else echo "${1^^}4:$2:$3"; fi
}

# echoes HOST tcp|udp ADDRESS PORT [BYTES]
echoes() {
    head -c "${5:-10}" /dev/urandom >sent
    on "$1" timeout 2 socat -t 0.3 - "$(socat_address "${@:2:3}")" <sent >echoed &&
        cmp -s sent echoed
}

# call_is_refused tcp|udp ADDRESS PORT [BYTES]
call_is_refused() {
    is_refused timeout 0.5 socat -u "OPEN:/dev/zero,readbytes=${4:-10}" "$(socat_address "${@:1:3}")"
}

test_a_client_reaches_what_it_was_given_and_nothing_else() {
    local address
    office
    count strays server prerouting iifname dtlsvpn0 meta nfproto ipv4 ip daddr != "{ 10.77.0.1, 10.2.0.0/24 }"
    for address in "$TUNNEL_SERVER" "$TUNNEL_SERVER6" "${GIVEN[@]}"; do
        wait_for reaches client "$address"
    done
    for address in "${OFFICE[@]}" "${INTERNET[@]}" "${SERVER_LAN[@]}" "$SERVER" "$SERVER6"; do
        expect not reaches client "$address" -W 0.2
        expect ping_is_refused "$address"
    done
    expect not has_counted strays server
    expect logged server "client: refused a packet to 10.3.0.2, which the 'allow' in its client file"
    expect status_is server '.drops.not_allowed == .peers[0].refused'
    expect prints 'refused +[0-9]+ packets' control server status
    expect prints 'peer_refused_packets_total\{peer="client"\} [1-9]' control server metrics
}

test_a_full_tunnel_reaches_the_internet_but_not_the_office() {
    local i
    office --full-tunnel
    for i in 0 1; do
        wait_for reaches client "${INTERNET[i]}"
        wait_for reaches client "${GIVEN[i]}"
        expect ping_is_refused "${OFFICE[i]}"
    done
}

test_a_file_without_allow_reaches_everything_and_is_listed_so() {
    local address
    office
    expect not prints unrestricted dtlsvpn list --dir server
    sed -i '/^allow/d' server/clients/client.conf
    for address in "${OFFICE[@]}" "${INTERNET[@]}"; do
        wait_for reaches client "$address"
    done
    expect prints '^client .* any \(unrestricted\)' dtlsvpn list --dir server
}

test_ports_hold_for_fragments_and_errors_too() {
    needs socat
    local address
    office --allow 10.2.0.2:7/tcp,10.2.0.0/24:8-9/udp --allow '[fd02::2]:7/tcp,fd02::/64:8-9/udp'
    echo_service server-site tcp 7
    echo_service server-site udp 8
    for address in "${GIVEN[@]}"; do
        wait_for echoes client tcp "$address" 7
        wait_for echoes client udp "$address" 8 5000
    done
    count arrivals server prerouting iifname dtlsvpn0 meta l4proto != tcp
    for address in "${GIVEN[@]}"; do
        expect call_is_refused tcp "$address" 8
        expect call_is_refused udp "$address" 7 5000
        expect ping_is_refused "$address"
    done
    expect ping_is_refused "$TUNNEL_SERVER"
    expect not has_counted arrivals server
}

# port_is_closed ADDRESS: whether the client's ICMP error reaches the host in the office.
port_is_closed() {
    { on server-site socat -t 0.3 - "$(socat_address udp "$1" 9)" <<<x 2>&1 || true; } | grep refused
}

test_the_servers_side_gets_answers_from_a_client_that_may_reach_nothing() {
    needs socat
    local address
    office --allow none
    echo_service client tcp 7
    echo_service client udp 8
    for address in "${OWN[@]}"; do
        wait_for reaches server-site "$address" -s 4000
        wait_for echoes server-site tcp "$address" 7
        wait_for echoes server-site udp "$address" 8 5000
        wait_for port_is_closed "$address"
        expect transfers server client "$address"
    done
    expect ping_is_refused "${GIVEN[0]}"
    expect ping_is_refused "$TUNNEL_SERVER6"
}

# answers_in_session WORD: whether the open connection of `session` still carries a line and back.
answers_in_session() {
    echo "$1" >&"$SESSION"
    within "$PATIENCE" logged session "^$1"
}

test_a_session_toward_the_client_outlasts_a_change_and_a_restart() {
    needs socat
    office --allow any
    echo_service client tcp 22
    wait_for echoes server-site tcp "$TUNNEL_CLIENT" 22
    mkfifo input
    exec {SESSION}<>input
    spawn session server-site socat "OPEN:$LAB_DIR/input!!STDOUT" "TCP4:$TUNNEL_CLIENT:22"
    expect answers_in_session first
    set_in_file allow none
    wait_for ping_is_refused "${GIVEN[0]}"
    expect answers_in_session second
    stop server
    tunnel_start server
    expect answers_in_session third
}

test_multicast_is_dropped_without_an_alarm() {
    local group before
    office
    wait_for reaches client "${GIVEN[0]}"
    for group in 224.0.0.22 239.255.255.250 255.255.255.255 ff05::c; do
        before=$(status server '.drops.not_allowed // 0')
        on client ping -b -I dtlsvpn0 -c 1 -W 0.1 "$group" >/dev/null 2>&1 || true
        wait_for status_is server ".drops.not_allowed > $before"
    done
    expect peer_is server '.refused == 0'
    expect not logged server refused
}

test_a_change_cuts_open_connections_even_while_reloads_are_refused() {
    needs socat
    office --allow any
    wait_for reaches client "${OFFICE[0]}"
    # Both go on sending, whatever arrives.
    spawn udp-peer server-site socat "UDP4-LISTEN:9,bind=${OFFICE[0]}" SYSTEM:'while echo x; do sleep 0.05; done'
    wait_for prints :9 on server-site ss -Hlun
    spawn udp client socat "UDP4:${OFFICE[0]}:9" SYSTEM:'while echo x; do sleep 0.05; done'
    spawn tcp-peer server-site socat TCP6-LISTEN:9 SYSTEM:'while echo x; do sleep 0.05; done'
    spawn tcp client socat "TCP6:[${OFFICE[1]}]:9,retry=100,interval=0.1" SYSTEM:'while echo x; do sleep 0.05; done'
    count datagrams server-site input udp dport 9
    count segments server-site input tcp dport 9
    wait_for has_counted datagrams server-site 5
    wait_for has_counted segments server-site 5

    echo 'adress = 1' >server/clients/broken.conf
    wait_for logged server 'keeping the old settings'
    set_in_file allow routes
    wait_for ping_is_refused "${OFFICE[0]}"
    count late server prerouting iifname dtlsvpn0 th dport 9
    wait_for peer_is server ".refused > $(refusals) + 30"
    expect not has_counted late server
    wait_for reaches client "${GIVEN[0]}"
    expect_one_handshake
}

test_clients_reach_each_other_only_where_allowed() {
    nat_network
    add_client guest hotel
    tunnel_files
    tunnel_add guest --allow routes,10.77.0.0/16
    tunnel_start server --set client-to-client=on
    tunnel_start client
    tunnel_start guest
    await_tunnel
    wait_for reaches guest "$TUNNEL_CLIENT"
    expect not reaches client 10.77.0.3 -W 0.2
    expect ping_is_refused 10.77.0.3
}

test_a_client_is_out_when_it_expires_and_back_when_that_is_put_off() {
    direct_network
    tunnel_init
    tunnel_add client --expires "$(date -u -d '2 days' +%F)"
    start_both
    set_in_file expires "$(date -u -d '2 seconds' +%FT%TZ)"
    wait_for logged server 'client: disconnected: its access has expired'
    expect logged server 'client: expired$'
    wait_for logged client 'handshake over .* failed: .* or has expired'
    wait_for logged server 'client: handshake with .* failed: its access has expired'
    expect peer_is server '.state == "down" and .problem == "its access has expired"'
    expect not reaches client "$TUNNEL_SERVER" -W 0.2
    expect prints '^client .* expired$' dtlsvpn list --dir server
    set_in_file expires "$(date -u -d '2 days' +%F)"
    await_tunnel
}

run_tests "$@"
