#!/usr/bin/env bash
# dtlsvpn-trace as its users run it, on the real daemons' traffic.
. "$(dirname "$0")/capture.sh"

readonly ONE_MOVE_EACH='count("summary") == 1 and
    ([the("move") | [.sender, .from.path, .to.path]] == [["client", 1, 2], ["server", 1, 2]])'
readonly WHOLE_STORY="$ONE_MOVE_EACH"' and
    (the("handshake") | .version == "DTLS 1.2" and (.suite | startswith("ECDHE-ECDSA-")))'

# Traffic from two ports, one after the other.
rebind_once() {
    wait_for reaches client "$TUNNEL_SERVER"
    rebind router
    wait_for reaches client "$TUNNEL_SERVER"
    wait_for reaches client "$TUNNEL_SERVER" # the first reply may share a GSO batch with the challenge
}

# record_handovers [TCPDUMP OPTION...]: into handovers.pcap, with its secrets in `keys`.
record_handovers() {
    nat_network
    capture handovers server eth0 "$@"
    tunnel_up --keylog keys
    rebind_once
    end_captures handovers
}

# exits_with STATUS REGEX COMMAND...: with such a message. Its output is in `output`.
exits_with() {
    local status=0
    "${@:3}" >output 2>message.log || status=$?
    ((status == $1)) && grep -Eq -- "$2" message.log
}

read_every_link_type() {
    needs editcap
    nat_network delay=1
    capture ethernet server eth0
    capture cooked server any -y LINUX_SLL
    capture cooked2 server any -y LINUX_SLL2
    capture raw internet to-router
    expect logged raw-capture 'link-type RAW'
    tunnel_init --endpoint "$1"
    tunnel_add client
    tunnel_start server
    tunnel_start client
    rebind_once
    end_captures ethernet cooked cooked2 raw

    local name
    for name in ethernet cooked cooked2 raw; do
        editcap -F pcapng "$name.pcap" "$name.pcapng"
        expect shows "$name.pcap" "$WHOLE_STORY and the(\"hello\").server == \"$1:4433\""
        expect cmp timeline.log <(dtlsvpn-trace -r "$name.pcapng")
        expect cmp timeline.log <(dtlsvpn-trace -r - < <(cat "$name.pcapng"))
    done
}

test_every_link_type_and_format_gives_the_timeline_over_ipv4() {
    read_every_link_type "$SERVER"
}

test_every_link_type_and_format_gives_the_timeline_over_ipv6() {
    read_every_link_type "[$SERVER6]"
}

test_an_imperfect_capture_gives_what_it_holds() {
    needs editcap mergecap
    record_handovers

    editcap -s 96 handovers.pcap short.pcap
    expect shows short.pcap "$ONE_MOVE_EACH"' and count("handshake") == 1 and the("capture").cut > 0'

    tcpdump -Z root -r handovers.pcap -w late.pcap 'udp[8] = 25' # only records with a CID
    expect shows late.pcap "$ONE_MOVE_EACH"' and count("under-way") == 1'

    mergecap -F pcap -w twice.pcap handovers.pcap handovers.pcap
    local events='map(.event)'
    expect test "$(told twice.pcap "$events" --keylog keys)" = \
        "$(told handovers.pcap "$events" --keylog keys)"

    local format
    for format in pcap pcapng; do
        editcap -F "$format" handovers.pcap - | head -c -7 >cut-off
        expect exits_with 0 'warning: cut-off is cut off' dtlsvpn-trace -r cut-off
        expect shows cut-off "$WHOLE_STORY"
    done

    { cat handovers.pcap && printf 'x%.0s' {1..100}; } >damaged
    expect exits_with 2 'damaged cannot be read to its end' dtlsvpn-trace -r damaged
    expect grep -q 'server follows from path 1 to path 2' output

    local seed
    for seed in {1..10}; do
        editcap -E 0.02 --seed "$seed" handovers.pcap noisy.pcap
        expect shows noisy.pcap 'count("capture") == 1' --keylog keys
        expect not grep -q '[^[:print:]]' timeline.log
    done

    expect exits_with 0 'nothing went to or from UDP port 443;' dtlsvpn-trace -r handovers.pcap --port 443
    expect exits_with 1 'cannot write' sh -c 'dtlsvpn-trace -r handovers.pcap >/dev/full'
}

test_a_live_capture_follows_a_growing_key_log_and_ends_at_ctrl_c() {
    direct_network
    tunnel_init --endpoint "$SERVER:5000"
    tunnel_add client
    tunnel_start server
    touch keys
    spawn live server dtlsvpn-trace -i any --port 5000 --keylog keys
    wait_for logged live 'listening on any'
    expect grep -Eq '^CapEff:\s0+$' "/proc/${PID[live]}/status"

    tunnel_start client --keylog keys --set renew-keys=1s
    wait_for logged live "#1 .* client's heartbeat: answered in [0-9.]+ ms"
    wait_for logged live "#1 .* server's MTU probe of 1500 bytes: answered"
    wait_for logged live '#1 +keys renewed'
    stop client
    signal live INT
    finish live
    expect logged live '#1 +client closes the connection: close notify'
    expect logged live '#1 +summary: .*, 1 path, closed'
    expect logged live 'on UDP port 5000, 1 connection$'
}

test_a_pipe_that_stays_open_is_told_as_it_comes_and_ends_at_ctrl_c() {
    record_handovers
    mkfifo pipe
    exec 3<>pipe
    spawn reader - sh -c 'exec dtlsvpn-trace -r - <pipe'
    cat handovers.pcap >&3
    wait_for logged reader 'server follows'
    signal reader INT
    finish reader
    expect logged reader '#1 +summary'
}

test_renewals_are_told_with_the_key_log_and_under_traffic_also_without() {
    nat_network delay=10
    capture renewals server eth0
    tunnel_up --keylog keys --set renew-keys=1s
    start stream - lab-stream client "$TUNNEL_CLIENT" server "$TUNNEL_SERVER"
    wait_for logged stream flowing
    local count protection
    count=$(status client '.peers[0].handshakes')
    wait_for status_is server ".peers[0].handshakes >= $count + 2"
    protection=$(status client '.peers[0].post_quantum')
    end_captures renewals
    expect shows renewals.pcap 'count("summary") == 1 and count("renewal") >= 2 and
        all(the("handshake"), the("renewal"); .keys and .post_quantum == "'"$protection"'") and
        (the("summary") | .forged == 0 and .up.sealed == 0 and .up.packets > 0)' --keylog keys
    expect logged timeline "post-quantum protection: $protection"
    expect shows renewals.pcap 'count("renewal") >= 1 and all(.post_quantum == null)'
}

test_a_refused_key_shows_as_the_alert_that_ends_the_handshake() {
    direct_network
    capture refusal server eth0
    tunnel_init
    tunnel_add client
    dtlsvpn revoke client --dir server
    tunnel_start server
    tunnel_start client --keylog keys
    wait_for logged server 'has been revoked'
    end_captures refusal
    local refused='count("handshake") == 0 and any(the("alert"); .sender == "server")'
    expect shows refusal.pcap "$refused" --keylog keys
    expect grep -Eq 'server ends the handshake: [a-zA-Z ]+ \(alert [0-9]+\)' timeline.log
    expect shows refusal.pcap "$refused"
    expect grep -q 'server ends the handshake: an encrypted alert' timeline.log
}

# layered_tunnel INIT-OPTION...: captured into layers.pcap, with the client's secrets in `keys`.
layered_tunnel() {
    capture layers server eth0
    tunnel_init "$@"
    tunnel_add client
    tunnel_start server
    tunnel_start client --keylog keys
    wait_for status_is client '.peers[0].state == "up"'
}

# peel_all_and_all_but_each LAYERS [INIT-OPTION...]
peel_all_and_all_but_each() {
    local layers=$1 missing suites
    nat_network
    layered_tunnel --layers "$@"
    rebind_once
    suites=$(status client '.peers[0].layers | map(.suite)')
    end_captures layers
    expect test "$(grep -c ^CLIENT_RANDOM keys)" = "$layers"

    local seen='[the("handshake"), the("layer")]' handovers="$ONE_MOVE_EACH"' and count("renewal") == 0'
    expect shows layers.pcap "$handovers and ($seen | map(.suite) == $suites and all(.keys)) and
        (the(\"summary\") | .layers == $layers and .layers_opened == $layers and .forged == 0 and
            all(.up, .down; .packets >= 2 and .settings >= 2 and .sealed == 0))" --keylog keys
    expect grep -q "layers: $layers, of which the keys open $layers" timeline.log

    for ((missing = 1; missing <= layers; missing++)); do
        sed "$((1 + missing))d" keys >fewer # the first line is for the key exchange
        expect shows layers.pcap "$handovers and ($seen | map(.suite) == ${suites}[:$missing] and
                (map(.keys) | index(false)) == $missing - 1) and
            (the(\"summary\") | .layers == $layers and .layers_opened == $missing - 1 and
                all(.up, .down; .packets + .settings == 0 and (.sealed > 0) == ($missing > 1)))" \
            --keylog fewer
        expect grep -q 'no keys for it' timeline.log
    done
}

test_two_layers_with_cbc_outermost_are_peeled_as_far_as_the_keys_reach() {
    peel_all_and_all_but_each 2 --suites ECDHE-ECDSA-AES256-SHA384,ECDHE-ECDSA-AES128-CCM8
}

test_four_layers_are_peeled_as_far_as_the_keys_reach() {
    peel_all_and_all_but_each 4
}

test_packets_in_pieces_are_put_together_and_peeled() {
    nat_network delay=1 mtu=1000
    layered_tunnel --layers 2 --suites ECDHE-ECDSA-AES128-CCM,ECDHE-PSK-CAMELLIA128-SHA256
    local i
    for ((i = 0; i < 20; i++)); do
        wait_for reaches client "$TUNNEL_SERVER" -s 1200
    done
    end_captures layers
    expect shows layers.pcap 'the("summary") | .forged == 0 and
        all(.up, .down; .pieces >= 40 and .packets >= 20)' --keylog keys
}

test_a_bond_shows_its_paths_and_copies_and_no_move() {
    three_link_network
    capture bond server eth0
    tunnel_up --keylog keys --set multipath=bond
    wait_for status_is server '[.peers[0].paths[] | select(.state == "active")] | length == 2'
    local i
    for ((i = 0; i < 10; i++)); do
        wait_for reaches client "$TUNNEL_SERVER"
    done
    end_captures bond
    expect shows bond.pcap 'count("move") == 0 and
        any(the("bond"); .paths | map(.path) | length == 2 and all) and
        (the("summary") | all(.up, .down; .copies > 0 and .capacity_probes == 0))' --keylog keys
    expect grep -Eq 'client bonds path [0-9]+, path [0-9]+ \(multipath = bond\)' timeline.log
}

test_an_inner_layers_alert_shows_once_the_layer_around_it_is_open() {
    direct_network
    capture refusal server eth0
    tunnel_init --layers 2 --suites ECDHE-ECDSA-AES128-GCM-SHA256,ECDHE-ECDSA-AES128-CCM
    tunnel_add client
    sed -i 's/AES128-CCM/AES256-CCM/' client.conf
    tunnel_start server
    tunnel_start client --keylog keys
    wait_for logged client 'layer 2: '
    end_captures refusal
    expect shows refusal.pcap 'count("alert") == 0'
    expect shows refusal.pcap 'count("layer") + count("renewal") + count("move") == 0 and
        ([the("alert") | [.sender, .layer, .code]] | unique == [["server", 2, 40]])' --keylog keys
    expect grep -q 'server ends the handshake at layer 2: handshake failure' timeline.log
}

test_a_plain_dtls_client_without_cids_is_followed_by_its_address() {
    needs openssl
    direct_network
    capture plain server eth0
    tunnel_init
    tunnel_add client
    tunnel_start server
    on client nft 'add table ip t; add chain ip t c { type filter hook input priority 0; };' \
        'add rule ip t c udp sport 4433 @th,64,8 21 counter'
    on client timeout "$PATIENCE" openssl s_client -dtls1_2 -connect "$SERVER:4433" \
        -cert client.conf -keylogfile keys </dev/null >openssl.log 2>&1
    wait_for on client sh -c 'nft list table ip t | grep -q "packets [1-9]"' # the server's alert
    end_captures plain
    expect shows plain.pcap 'count("summary") == 1 and
        [the("close").sender] == ["client", "server"] and
        (the("handshake") | .keys and .server_cid == "" and .client_cid == "")' --keylog keys
}

test_capturing_without_the_privilege_says_which_is_missing() {
    expect exits_with 1 'needs the capability CAP_NET_RAW' \
        setpriv --bounding-set -net_raw --inh-caps -net_raw dtlsvpn-trace -i lo
}

test_wrong_usage_and_bad_files_get_a_clear_error() {
    expect exits_with 2 'name a file with -r' dtlsvpn-trace
    expect exits_with 2 'one -r or one -i' dtlsvpn-trace -r file -i lo
    expect exits_with 2 'unknown option --colour' dtlsvpn-trace --colour
    expect exits_with 2 'a value is missing after -r' dtlsvpn-trace -r
    expect exits_with 2 'from 1 to 65535' dtlsvpn-trace -i lo --port 65536
    expect exits_with 2 'there is no interface eth9' dtlsvpn-trace -i eth9
    expect exits_with 2 'cannot read the key log absent' dtlsvpn-trace -i lo --keylog absent
    expect exits_with 2 'the key log /dev/zero is not a file' dtlsvpn-trace -i lo --keylog /dev/zero
    expect exits_with 2 'cannot read a\\x1b\[2Jb: No such file' dtlsvpn-trace -r $'a\e[2Jb'

    seq 1000 >garbage
    touch empty
    expect exits_with 2 'garbage is not a pcap or pcapng capture' dtlsvpn-trace -r garbage
    expect exits_with 2 'empty is not a pcap or pcapng capture' dtlsvpn-trace -r empty
    printf '\xd4\xc3\xb2\xa1\2\0\4\0\0\0\0\0\0\0\0\0\0\0\4\0\x69\0\0\0' >radio
    expect exits_with 2 'radio has the link type 802.11' dtlsvpn-trace -r radio
}

test_a_handshake_of_dtls_1_0_is_named() {
    needs gnutls-serv gnutls-cli
    direct_network
    tunnel_init
    capture old server eth0
    local options=(--udp --port 4433 --priority NORMAL:-VERS-ALL:+VERS-DTLS1.0)
    spawn old server gnutls-serv "${options[@]}" --echo --x509certfile server/server.conf \
        --x509keyfile server/server.conf
    wait_for logged old "IPv6.*done"
    on client gnutls-cli "${options[@]}" --insecure "$SERVER" </dev/null >>setup.log
    end_captures old
    expect shows old.pcap 'count("handshake") == 1 and the("handshake").version == "DTLS 1.0"'
    expect logged timeline 'handshake done in .*: DTLS 1.0'
    expect not logged timeline 'not completed'
}

test_help_has_examples_and_version_has_a_number() {
    expect grep -q '^Examples:' <(dtlsvpn-trace --help)
    expect grep -Eq '^dtlsvpn-trace [0-9]' <(dtlsvpn-trace --version)
}

run_tests "$@"
