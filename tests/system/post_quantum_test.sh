#!/usr/bin/env bash
# What is mixed into the traffic keys, with this host's OpenSSL and with one that has ML-KEM.
. "$(dirname "$0")/authority.sh"

readonly NEW_OPENSSL=${NEW_OPENSSL:-$LAB_SOURCE/../../build/openssl}

has_ml_kem() {
    openssl list -kem-algorithms | grep -q X25519MLKEM768
}

# From now on, every program has an OpenSSL with ML-KEM.
use_new_openssl() {
    has_ml_kem && return
    [[ -e $NEW_OPENSSL/lib/libcrypto.so.3 ]] || skip "no OpenSSL 3.5: set NEW_OPENSSL to its prefix"
    export LD_LIBRARY_PATH=$NEW_OPENSSL/lib
}

needs_old_openssl() {
    ! has_ml_kem || skip "this host's OpenSSL has ML-KEM"
}

# both_say JSON
both_say() {
    await_tunnel
    expect peer_is client ".post_quantum == $1"
    expect peer_is server ".post_quantum == $1"
}

# client_is_refused CLIENT'S-REGEX SERVER'S-REGEX [CLIENT'S OPTION...]
client_is_refused() {
    tunnel_start client "${@:3}"
    wait_for problem_is client "$1"
    wait_for logged server "client: handshake with .* failed: .*$2"
    expect not reaches client "$TUNNEL_SERVER" -W 0.2
    stop client
}

test_a_stored_secret_is_used_by_default_and_each_end_must_have_the_same() {
    needs_old_openssl
    direct_network
    tunnel_files
    start_both
    both_say '"psk"'
    expect logged server 'connected over .*, post-quantum by psk$'
    expect grep 'post-quantum, by a stored secret' <(control client status)
    expect on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile client.conf
    stop client

    client_is_refused "has another 'post-quantum-secret'" 'is not the one in its file' \
        --set "post-quantum-secret=$(openssl rand -hex 32)"
    cp client.conf kept.conf
    sed -i /^post-quantum-secret/d client.conf
    tunnel_start client
    both_say null
    expect not control server doctor >doctor.log
    expect logged doctor '^post-quantum: .* the tunnel to client$'
    stop client
    mv kept.conf client.conf
    sed -i /^post-quantum-secret/d server/clients/client.conf
    control server reload
    client_is_refused "has no 'post-quantum-secret'" 'its file here has none'
    expect not grep -F "$(sed -n 's/^post-quantum-secret = //p' client.conf)" ./*.log
    expect refuses 2 'OpenSSL lacks ML-KEM' dtlsvpnd --check --set post-quantum=required client.conf
}

test_the_answer_to_a_request_has_no_secret_and_a_replacement_has_a_new_one() {
    direct_network
    tunnel_files
    local old
    old=$(grep ^post-quantum-secret client.conf)
    rm client.conf
    tunnel_add client --replace
    expect not grep -rF "$old" client.conf server
    expect grep -Fx "$(grep ^post-quantum-secret client.conf)" server/clients/client.conf

    rm client.conf
    request client
    quietly dtlsvpn add client --replace --dir server --request client.csr
    expect not grep ^post-quantum-secret client.answer server/clients/client.conf
    accept client
    expect grep -x 'old-server = off' client.conf
    start_both
}

test_ml_kem_protects_each_connection_and_renewal_even_without_a_secret() {
    use_new_openssl
    nat_network delay=1 mtu=600
    tunnel_files --layers 2
    tunnel_start server --set post-quantum=required
    tunnel_start client --set post-quantum=required --set renew-keys=1s
    both_say '"ml-kem-768"'
    stream_start
    wait_for peer_is client '.handshakes >= 3'
    expect_whole_stream
    both_say '"ml-kem-768"'
    expect grep 'post-quantum, by ML-KEM-768' <(control client status)
    stop client
    sed -i /^post-quantum-secret/d client.conf
    tunnel_start client
    both_say '"ml-kem-768"'
}

test_off_at_either_end_mixes_nothing_in_and_required_refuses_that() {
    use_new_openssl
    direct_network
    tunnel_files
    tunnel_start server --set post-quantum=off
    tunnel_start client
    both_say null
    stop client
    client_is_refused 'required here, but the server does not use ML-KEM' 'it requires ML-KEM' \
        --set post-quantum=required
    stop server

    tunnel_start server --set post-quantum=required
    client_is_refused 'the server requires ML-KEM' 'required here, but the client does not' \
        --set post-quantum=off
    on client timeout "$PATIENCE" openssl s_client -dtls1_2 -connect "$SERVER:4433" \
        -cert client.conf </dev/null >plain.log 2>&1 || true
    expect logged plain 'insufficient security'
    stop server
    tunnel_start server
    tunnel_start client --set post-quantum=off
    both_say null
}

test_where_one_end_lacks_ml_kem_the_stored_secret_is_used() {
    needs_old_openssl
    use_new_openssl
    direct_network
    tunnel_files
    LD_LIBRARY_PATH='' tunnel_start server
    tunnel_start client
    both_say '"psk"'
    stop_both
    tunnel_start server
    LD_LIBRARY_PATH='' tunnel_start client
    both_say '"psk"'
}

run_tests "$@"
