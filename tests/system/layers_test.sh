#!/usr/bin/env bash
# Nested layers between the real daemons: what works through them, and whom they refuse.
. "$(dirname "$0")/mtu.sh"
. "$(dirname "$0")/../lab/suites.sh"

readonly AES=ECDHE-ECDSA-AES128-GCM-SHA256 CHACHA=ECDHE-ECDSA-CHACHA20-POLY1305
readonly MODERN="[\"$AES\", \"ECDHE-RSA-CHACHA20-POLY1305\", \"PSK-CAMELLIA256-GCM-SHA384\",
    \"ECDHE-ECDSA-AES256-CCM\"]"

## Files

# use_files PRESET: four layers, for `client`. RSA and DSA keys are slow to make, so the first test
# that needs them leaves them in $KEYS for the others.
use_files() {
    if [[ -d $KEYS/$1 ]]; then
        cp -rp "$KEYS/$1/." .
    else
        tunnel_files --layers 4 --suites "$1"
        mkdir "$KEYS/$1"
        cp -rp server client.conf "$KEYS/$1"
    fi
}

# keep_layers K FILE...: removes the layers inside the first K.
keep_layers() {
    local inner="[$(($1 + 1))-9]"
    sed -Ei -e "s/^(suites = [^,]*(,[^,]*){$(($1 - 1))}).*/\1/" -e "/^layer$inner-/d" \
        -e "/^# The keys of layer $inner/,\$d" "${@:2}"
}

# keep_server_layers K
keep_server_layers() {
    keep_layers "$1" server/server.conf server/clients/*.conf
}

# take_keys LAYER FILE: cuts that layer's blocks out of the file, and prints them.
take_keys() {
    local blocks="/^# The keys of layer $1/,/END PRIVATE KEY/"
    sed -n "${blocks}p" "$2"
    sed -i "${blocks}d" "$2"
}

## Checks

# layers_are SUITES: as a jq array, at both ends.
layers_are() {
    peer_is client "[.layers[].suite] == $1" && peer_is server "[.layers[].suite] == $1"
}

expect_transfers() {
    expect transfers client server "$TUNNEL_SERVER"
    expect transfers server client "$TUNNEL_CLIENT6"
}

ping_profile() {
    on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile "$LAB_DIR/client.conf" "$@"
}

# expect_refusal LAYER CLIENT'S-REGEX SERVER'S-REGEX: both daemons and dtlsvpn-ping name the layer.
expect_refusal() {
    tunnel_start server
    tunnel_start client
    wait_for logged client "layer $1: .*$2"
    wait_for logged server "layer $1: .*$3"
    expect peer_is client '.handshakes == 0'
    expect peer_is server '.handshakes == 0'
    stop client
    expect not ping_profile >/dev/null 2>ping.log
    expect logged ping "layer $1: "
    stop server
    rm client.log server.log
}

## What works

test_two_to_four_modern_layers_carry_a_transfer() {
    local k
    direct_network
    use_files modern
    for k in 4 3 2; do
        keep_server_layers "$k"
        keep_layers "$k" client.conf
        start_both
        expect layers_are "${MODERN}[:$k]"
        expect peer_is client '[.layers[:2][].library] == ["openssl", "gnutls"]'
        expect_transfers
        stop_both
    done
}

test_four_multitls_layers_carry_a_transfer() {
    direct_network
    use_files multitls
    start_both
    expect layers_are "[\"$CHACHA\", \"AES128-CCM8\", \"$MULTITLS_SUITE_3\",
        \"ECDHE-RSA-AES256-GCM-SHA384\"]"
    expect prints AES128-CCM8 control client status
    expect_transfers
}

test_four_layers_change_links_with_no_handshake_and_no_loss() {
    two_link_network
    use_files modern
    start_both
    await_links eth0 wlan0
    stream_start
    black_hole cable
    wait_for path_is wlan0 active
    wait_for active_path_is server ".remote | startswith(\"$(public_address wifi):\")"
    expect_whole_stream
    expect_one_handshake
}

test_four_layers_find_the_mtu_to_the_byte() {
    nat_network delay=1
    set_link router up-mtu=1300 down-mtu=1437
    watch_fragments
    use_files modern
    start_both
    await_mtu 1300 1437
    expect prints 'mtu 1299 ' on client ip link show dtlsvpn0
    expect_transfers
    expect_no_fragments
}

test_four_layers_renew_their_keys_with_no_loss() {
    nat_network delay=1
    use_files modern
    tunnel_start server
    tunnel_start client --set renew-keys=1s
    await_tunnel
    stream_start
    wait_for peer_is client ".handshakes >= $(status client '.peers[0].handshakes') + 2"
    expect_whole_stream
    expect layers_are "$MODERN"
    expect not logged client disconnected
}

test_ping_shows_four_layers() {
    direct_network
    use_files modern
    tunnel_start server
    expect prints 'layer 2: ECDHE-RSA-CHACHA20-POLY1305, P-384$' ping_profile
    ping_profile --json --pmtu >ping.log
    expect result_is ping "[.layers[].suite] == $MODERN and .received == 1 and .pmtu == 1500 and
        [.layers[].group] == [\"X25519\", \"P-384\", null, \"brainpoolP384r1\"]"
}

## What is refused

test_client_with_fewer_layers_is_told_which_is_missing() {
    direct_network
    use_files modern
    keep_layers 2 client.conf
    expect_refusal 3 'server has 4 layers and this end 2' 'client has 2 layers and this end 4'
}

test_server_with_fewer_layers_is_never_settled_for() {
    direct_network
    use_files modern
    keep_server_layers 2
    expect_refusal 3 'server has 2 layers and this end 4' 'client has 4 layers and this end 2'
}

test_disagreement_on_a_suite_names_the_layer() {
    direct_network
    use_files modern
    sed -i '/^suites/s/PSK-CAMELLIA256-GCM-SHA384/PSK-CHACHA20-POLY1305/' client.conf
    expect_refusal 3 suite suite
}

test_outer_key_with_another_clients_inner_key_is_refused() {
    direct_network
    tunnel_files --suites "$AES,ECDHE-PSK-CHACHA20-POLY1305,$CHACHA"
    tunnel_add other
    cp client.conf own.conf
    take_keys 3 client.conf >/dev/null
    take_keys 3 other.conf >>client.conf
    expect_refusal 3 refuses key

    { grep -v '^layer2-psk' own.conf && grep '^layer2-psk' other.conf; } >client.conf
    expect_refusal 2 refuses secret
}

## Authorities

# certify FILE NAME [OPTION OF openssl req...]: makes FILE.crt and FILE.key.
certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$2" \
        -out "$1.crt" -keyout "$1.key" "${@:3}" 2>>setup.log
}

# issue CA FILE NAME [OPTION OF openssl req...]
issue() {
    certify "$2" "$3" -CA "$1.crt" -CAkey "$1.key" -addext basicConstraints=CA:FALSE "${@:4}"
}

# issue_to_client CA FILE NAME [OPTION OF openssl req...]
issue_to_client() {
    issue "$@" -addext extendedKeyUsage=clientAuth
}

# issue_to_server CA NAME
issue_to_server() {
    issue "$1" server/own "$2" -addext "subjectAltName=DNS:$2" -addext extendedKeyUsage=serverAuth
}

# use_ca LAYER: of two, that one goes by the CA `site` at both ends.
use_ca() {
    needs openssl
    direct_network
    tunnel_init --suites "$AES,$CHACHA"
    certify site site
    certify foreign site
    issue_to_server site "$SERVER_NAME"
    take_keys "$1" server/server.conf >/dev/null
    printf "layer$1-%s\n" 'ca = ../site.crt' 'certificate = own.crt' 'key = own.key' \
        >>server/server.conf

    tunnel_add client
    issue_to_client site "client-layer$1" client
}

test_ca_vouches_for_both_ends_of_the_outer_layer() {
    use_ca 1
    start_both
    expect peer_is server '.name == "client"'
}

test_ca_vouches_for_both_ends_of_an_inner_layer() {
    use_ca 2
    start_both
    expect_transfers
}

test_client_with_a_wrong_name_or_a_foreign_ca_is_refused() {
    use_ca 2
    tunnel_add other
    issue_to_client site client-layer2 other
    expect_refusal 2 refuses 'name "other"'
    issue_to_client foreign client-layer2 client
    expect_refusal 2 refuses certificate
    issue site client-layer2 client
    expect_refusal 2 refuses purpose
}

test_server_with_a_wrong_name_or_a_foreign_ca_is_refused() {
    use_ca 2
    issue_to_server site other.test
    expect_refusal 2 'hostname mismatch' ''
    issue_to_server site "*.${SERVER_NAME#*.}"
    expect_refusal 2 'hostname mismatch' ''
    issue site server/own "$SERVER_NAME" -addext extendedKeyUsage=serverAuth
    expect_refusal 2 'hostname mismatch' ''
    issue_to_server foreign "$SERVER_NAME"
    expect_refusal 2 certificate ''
}

test_clients_certificate_cannot_pose_as_the_servers() {
    use_ca 2
    issue site server/own "$SERVER_NAME" -addext "subjectAltName=DNS:$SERVER_NAME"
    expect_refusal 2 purpose ''
    issue_to_client site server/own "$SERVER_NAME" -addext "subjectAltName=DNS:$SERVER_NAME"
    expect_refusal 2 purpose ''
}

report_with_keys() {
    KEYS=$(mktemp -d)
    export KEYS
    trap 'rm -rf "$KEYS"' EXIT
    report_tests "$@"
}

lab_main report_with_keys "$@"
