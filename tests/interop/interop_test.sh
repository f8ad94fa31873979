#!/usr/bin/env bash
# The tunnel against DTLS software that others wrote: GnuTLS, Mbed TLS, socat and Wireshark.
. "$(dirname "$0")/../lab/lab.sh"
. "$(dirname "$0")/gnutls.sh"

PATH=$BUILD_DIR/tests/interop:$PATH
readonly PEER=(client.conf "$SERVER" 4433 "$TUNNEL_CLIENT" "$TUNNEL_SERVER")

# serve [OPTION...]: our server, with a profile for a client that is not ours.
serve() {
    direct_network
    tunnel_init
    tunnel_add client
    tunnel_start server "$@"
}

# serve_suite SUITE: the same with that suite alone.
serve_suite() {
    direct_network
    tunnel_init --suites "$1"
    tunnel_add client
    tunnel_start server
}

# steps_are FILTER: whether a jq condition holds for the array of the peer's lines.
steps_are() {
    [[ $(log_json peer "$1") == true ]]
}

test_gnutls_and_our_server_answer_each_others_heartbeats() {
    needs gnutls-peer
    serve --set keepalive=1s
    spawn peer client gnutls-peer "${PEER[@]}"
    wait_for logged peer echoed
    expect steps_are 'map(select(.step == "pinged").size) == [17, 100, 1200]'

    # The first request measures the path. The later ones are keep-alives.
    wait_for steps_are 'map(select(.step == "answered")) | length >= 3'
    expect status_is server '.peers[0] | .state == "up" and .handshakes == 1 and
        .paths[0].rtt_ms > 0'
    stop server
    finish peer # it has understood our close_notify
}

test_our_client_measures_the_round_trip_to_gnutls() {
    nat_network delay=10
    tunnel_init
    tunnel_add client
    sed -i /^post-quantum-secret/d client.conf # with one, it insists on our key exchange
    gnutls_start server/server.conf server/server.conf --heartbeat
    tunnel_start client
    wait_for status_is client '.peers[0] | .state == "up" and .paths[0].rtt_ms >= 20'
}

# change_port_with_mbedtls ITS-NAME-OF-THE-SUITE OURS [OPTION OF THE SERVER...]
change_port_with_mbedtls() {
    command -v mbedtls-peer >/dev/null || skip "no Mbed TLS 3.6: configure --with-mbedtls=PREFIX"
    serve "${@:3}"
    start peer client mbedtls-peer "${PEER[@]}" "$1"
    wait_for result_is peer '.echoes == 6'
    expect result_is peer '.cid_records >= 6 and .second.received > 0'
    expect status_is server ".peers[0] | .handshakes == 1 and .layers[0].suite == \"$2\""

    # Without RFC 9853 the new port cannot be verified. So the first gets everything, and the second
    # no more than three times what came from it.
    on server ping -nq -c 20 -l 20 -s 200 -W 0.01 "$TUNNEL_CLIENT" >/dev/null || true
    wait_for result_is peer '.first.received > 20 * 200'
    stop peer
    expect result_is peer '.second | .received > 2 * .sent and .received <= 3 * .sent'
    expect status_is server '.peers[0].handovers == 0'
}

test_mbedtls_changes_its_port_within_one_connection_under_aes() {
    change_port_with_mbedtls TLS-ECDHE-ECDSA-WITH-AES-128-GCM-SHA256 ECDHE-ECDSA-AES128-GCM-SHA256
}

test_mbedtls_changes_its_port_within_one_connection_under_chacha20_on_one_of_two_workers() {
    change_port_with_mbedtls TLS-ECDHE-ECDSA-WITH-CHACHA20-POLY1305-SHA256 \
        ECDHE-ECDSA-CHACHA20-POLY1305 --set workers=2
}

# Our server's side of CBC with CIDs. Mbed TLS pads such records.
test_mbedtls_pings_through_the_tunnel_under_cbc() {
    command -v mbedtls-peer >/dev/null || skip "no Mbed TLS 3.6: configure --with-mbedtls=PREFIX"
    serve_suite ECDHE-ECDSA-CAMELLIA256-SHA384
    start peer client mbedtls-peer "${PEER[@]}" TLS-ECDHE-ECDSA-WITH-CAMELLIA-256-CBC-SHA384
    wait_for result_is peer '.echoes == 6 and .cid_records >= 6'
}

test_socat_pings_through_the_tunnel_with_a_profile_as_its_pem_file() {
    needs socat
    serve
    spawn socat client socat "OPENSSL-DTLS-CLIENT:$SERVER:4433,cert=client.conf,verify=0" \
        "TUN:$TUNNEL_CLIENT/16,iff-no-pi,iff-up"
    wait_for reaches client "$TUNNEL_SERVER"
    wait_for reaches server "$TUNNEL_CLIENT" -s 1000
    expect status_is server '.peers[0] | .state == "up" and .handshakes == 1'
}

test_plain_clients_of_two_workers_take_turns_at_one_port() {
    local name address
    needs socat
    serve --set workers=2
    tunnel_add second
    control server reload >/dev/null
    for name in client second client; do
        address=$(status server ".peers[] | select(.name == \"$name\").addresses[0]")
        spawn socat client socat "OPENSSL-DTLS-CLIENT:$SERVER:4433,cert=$name.conf,verify=0,bind=:5000" \
            "TUN:$address/16,iff-no-pi,iff-up"
        wait_for reaches client "$TUNNEL_SERVER"
        expect status_is server "[.peers[] | select(.state == \"up\").name] == [\"$name\"]"
        crash socat
    done
}

# decode [OPTION...]: one line for each datagram of the capture that has a CID record.
decode() {
    tshark -n -r wire.pcapng -d udp.port==4433,dtls -Y 'dtls.record.special_type == 25' -T fields \
        -E separator=' ' -e ip.src -e dtls.heartbeat_message.type -e data.data "$@" \
        >decoded 2>/dev/null
}

# Whether both ends' heartbeats and packets can be read in the capture so far.
decrypts() {
    local source
    decode -o "tls.keylog_file:$LAB_DIR/keys" || true # its last packet may be half written
    for source in "$(public_address router)" "$SERVER"; do
        grep -Eq "^$source 1" decoded && grep -Eq "^$source 2" decoded &&
            grep -Eq "^$source .*45.*(c0ffee){4}" decoded || return 1
    done
}

test_tshark_decrypts_cid_and_heartbeat_records_with_the_key_log() {
    needs tshark dumpcap
    nat_network delay=1 # unlike a veth pair, it carries each datagram of a GSO batch by itself
    start capture router dumpcap -q -i wan -f 'udp port 4433' -w wire.pcapng
    wait_for logged capture '^File:'
    tunnel_init
    tunnel_add client
    tunnel_start server --set cipher=aes # tshark cannot decrypt ChaCha20 in CID records
    tunnel_start client --set cipher=aes --keylog "$LAB_DIR/keys"
    wait_for reaches client "$TUNNEL_SERVER" -p c0ffee
    wait_for decrypts
    expect status_is client '.peers[0].post_quantum != null' # so the traffic has keys of its own

    stop capture
    decode
    expect test -s decoded
    expect not grep -q c0ffee decoded
}

# gnutls_connects [OPTION...]: whether GnuTLS's own client completes a handshake.
gnutls_connects() {
    on client gnutls-cli --udp --insecure --port 4433 "$@" "$SERVER" </dev/null >peer.log 2>&1
}

test_a_client_without_the_extended_master_secret_is_refused() {
    local identity=(--x509certfile client.conf --x509keyfile client.conf)
    needs gnutls-cli
    serve
    expect gnutls_connects "${identity[@]}"
    expect not gnutls_connects "${identity[@]}" --priority 'NORMAL:%NO_SESSION_HASH'
    expect logged peer 'Received alert \[40\]'
    wait_for logged server 'extended master secret'
}

test_a_client_that_offers_cbc_without_encrypt_then_mac_is_refused() {
    local options=(--x509certfile client.conf --x509keyfile client.conf --priority)
    needs gnutls-cli
    serve_suite ECDHE-ECDSA-AES128-SHA256
    expect gnutls_connects "${options[@]}" NORMAL:+SHA256
    expect not gnutls_connects "${options[@]}" NORMAL:+SHA256:%NO_ETM
    expect logged peer 'Received alert \[40\]'
    wait_for logged server 'lacks encrypt-then-MAC'
}

test_a_client_without_a_certificate_is_refused() {
    needs gnutls-cli
    serve
    expect not gnutls_connects
    expect logged peer 'Received alert \[40\]'
    wait_for logged server 'did not return a certificate'
}

test_the_suites_that_only_the_probe_knows_are_refused() {
    needs gnutls-cli
    serve
    expect not gnutls_connects --x509certfile client.conf --x509keyfile client.conf \
        --priority NORMAL:-CIPHER-ALL:+AES-256-GCM
    wait_for logged server 'does not offer any of the default suites'
}

run_tests "$@"
