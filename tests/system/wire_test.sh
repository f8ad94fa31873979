#!/usr/bin/env bash
# What the daemons claim, proved from captures of their traffic. Each proof is followed by a
# capture on which it must fail.
. "$(dirname "$0")/capture.sh"

# Every address that got data, but for the handshake's own, had answered a challenge before.
readonly CHALLENGED_FIRST='[the("summary").paths[] | select(.down.first_data and (.handshake | not))]
    | length >= 2 and all(.challenged and .verified and
        .challenged <= .verified and .verified <= .down.first_data)'

readonly NO_FRAGMENTS='the("capture") | .datagrams > 0 and .fragmented + .later_fragments == 0'
readonly DONT_FRAGMENT='the("capture") | .datagrams > 0 and .may_fragment == 0'

# The client's answers to challenges, by their size over IPv4 under either suite.
readonly ANSWERS='udp dst port 4433 and (ip[2:2] = 75 or ip[2:2] = 83)'

# Under a stream of datagrams: from the cable to Wi-Fi, whose NAT then picks another port.
hand_over() {
    start stream - lab-stream client "$TUNNEL_CLIENT" server "$TUNNEL_SERVER"
    wait_for logged stream flowing
    unplug cable
    wait_for moved_to "$(public_address wifi):"
    wait_for reaches client "$TUNNEL_SERVER"
    rebind wifi
    wait_for moved_to "$(public_address wifi):101"
    stop stream
    plug cable
}

three_links_up() {
    three_link_network
    capture server server eth0
    tunnel_up --keylog keys
    wait_for path_is eth0 active
    wait_for path_is wlan0 standby
}

test_an_address_answers_a_challenge_before_it_gets_data() {
    needs editcap mergecap
    three_links_up
    hand_over
    end_captures server
    expect shows server.pcap "$CHALLENGED_FIRST" --keylog keys

    tcpdump -Z root -r server.pcap -w unanswered.pcap "not ($ANSWERS)"
    expect not shows unanswered.pcap "$CHALLENGED_FIRST" --keylog keys

    tcpdump -Z root -r server.pcap -w - "$ANSWERS" | editcap -t 1 - answers.pcap
    mergecap -F pcap -w answered-late.pcap unanswered.pcap answers.pcap
    expect shows answered-late.pcap 'any(the("verification"); .rtt_ms > 1000)' --keylog keys
    expect not shows answered-late.pcap "$CHALLENGED_FIRST" --keylog keys
}

test_a_handover_takes_no_handshake() {
    three_links_up
    local since="map(select(.time > $EPOCHREALTIME))"
    local no_handshake="$since | count(\"move\") >= 4 and count(\"hello\") == 0"
    hand_over
    end_captures server
    expect shows server.pcap "$no_handshake" --keylog keys
    expect shows server.pcap 'count("summary") == 1' --keylog keys

    # A client that is started anew does shake hands.
    capture restart server eth0
    stop client
    tunnel_start client
    wait_for reaches client "$TUNNEL_SERVER"
    end_captures restart
    { cat server.pcap && tail -c +25 restart.pcap; } >both.pcap # without the file's header
    expect not shows both.pcap "$no_handshake" --keylog keys
}

# marks_of TCPDUMP-FILTER: the CIDs and the slices of record numbers that an observer without keys
# reads there. Slice 0 is left out, since every handshake has it.
marks_of() {
    tcpdump -Z root -r server.pcap -w part.pcap "$1"
    expect shows part.pcap '[the("summary").spaces[].sender] | unique == ["client", "server"]'
    told part.pcap '[the("summary").spaces[] | .cid, "\(.sender) \((.lowest, .highest) /
        pow(2; 40) | floor | select(. > 0))"] | unique[]'
}

# share_nothing TCPDUMP-FILTER...
share_nothing() {
    local filter
    for filter; do
        marks_of "$filter"
    done >marks
    [[ -z $(sort marks | uniq -d) ]]
}

test_paths_share_no_cid_and_no_range_of_record_numbers() {
    three_links_up
    wait_for path_is wwan0 standby
    hand_over
    end_captures server
    local wifi
    wifi="host $(public_address wifi)"
    expect share_nothing "host $(public_address cable)" "$wifi" "host $(public_address cell)"
    expect test "$(grep -Ec '^(client|server) ' marks)" -ge 4
    expect shows server.pcap 'count("under-way") == 0 and (the("summary") |
        all(.up, .down; .packets > 0 and .acks > 0) and .up.retransmitted + .down.retransmitted > 0)' \
        --keylog keys

    # A NAT's new port is not a new path to the client, which keeps its CID.
    expect not share_nothing "$wifi and portrange 10100-10199" "$wifi and not portrange 10100-10199"
}

# narrow_tunnel_up ENDPOINT: over a hop of 1300 bytes whose routers cut up all that they may.
narrow_tunnel_up() {
    nat_network
    ip -n router link set wan mtu 1300
    ip -n internet link set to-router mtu 1300
    capture server server eth0
    capture client client eth0
    tunnel_init --endpoint "$1"
    tunnel_add client
    tunnel_start server
    tunnel_start client --keylog keys
}

send_full_size_packets() {
    wait_for reaches client "$TUNNEL_SERVER" -M "do" -s $((1400 - 28))
    lab-transfer client server "$TUNNEL_SERVER" bytes=500000
    lab-transfer server client "$TUNNEL_CLIENT" bytes=500000
}

expect_no_fragments_over() {
    local host
    narrow_tunnel_up "$1"
    for host in client server; do
        wait_for logged "$host" 'MTU .* is 1300'
    done
    send_full_size_packets
    end_captures server client
    for host in client server; do
        expect shows "$host.pcap" "$NO_FRAGMENTS"
        expect shows "$host.pcap" "$DONT_FRAGMENT"
        expect shows "$host.pcap" 'the("summary") | .up.pieces > 0 and .down.pieces > 0 and
            .paths[0].up.mtu == 1300 and .paths[0].down.mtu == 1300' --keylog keys
    done
}

# expect_fragments_from_ordinary_socket ADDRESS: it cuts up a large datagram, and the tracer says so.
expect_fragments_from_ordinary_socket() {
    capture ordinary client eth0
    on client bash -c "head -c 3000 /dev/zero >/dev/udp/$1/4433"
    end_captures ordinary
    expect not shows ordinary.pcap "$NO_FRAGMENTS"
    expect shows ordinary.pcap 'count("fragment") == 1 and the("fragment").size > 3000'
}

test_full_size_packets_cross_a_narrow_ipv4_path_without_fragments() {
    expect_no_fragments_over "$SERVER"
    expect_fragments_from_ordinary_socket "$SERVER"
    expect not shows ordinary.pcap "$DONT_FRAGMENT"
}

test_full_size_packets_cross_a_narrow_ipv6_path_without_fragments() {
    expect_no_fragments_over "[$SERVER6]"
    expect_fragments_from_ordinary_socket "$SERVER6"
}

run_tests "$@"
