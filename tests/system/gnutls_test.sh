#!/usr/bin/env bash
# Layers on GnuTLS between the real daemons, in the worker's sandbox. tests/sim/gnutls_test has each
# suite, and the links that misbehave.
. "$(dirname "$0")/authority.sh"

readonly CAMELLIA=ECDHE-ECDSA-CAMELLIA256-GCM-SHA384

# libraries_are HOST LIST: as a jq array.
libraries_are() {
    peer_is "$1" "[.layers[].library] == $2"
}

# has_loaded HOST LIBRARY: in either of the daemon's processes.
has_loaded() {
    grep -q "/$2\.so" "/proc/${PID[$1]}/maps" "/proc/$(worker_of "$1")/maps"
}

# refused REGEX COMMAND...
refused() {
    local status=0
    "${@:2}" >refusal 2>&1 || status=$?
    cat refusal >&2
    ((status == 2)) && grep -Eq -- "$1" refusal
}

test_ends_choose_their_libraries_apart_and_follow_a_rotation() {
    direct_network
    tunnel_files --suites "gnutls:$AES,gnutls:$SHARED,gnutls:$CAMELLIA"
    expect grep -qx "suites = gnutls:$AES, gnutls:$SHARED, gnutls:$CAMELLIA" client.conf
    sed -i "s/gnutls:$AES/$AES/" client.conf
    start_both
    expect libraries_are server '["gnutls", "gnutls", "gnutls"]'
    expect libraries_are client '["openssl", "gnutls", "gnutls"]'
    expect prints "layer 2  gnutls:$SHARED" control client status

    quietly control server rotate --dir server
    wait_for status_is client '.rotation | .next_keys and .stored'
    wait_for quietly control server rotate --dir server --finish
    wait_for logged client 'has shown its new keys'
    expect reaches client "$TUNNEL_SERVER"
    expect on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile client.conf
    stop client
    expect on client dtlsvpn doctor client.conf
}

test_a_tunnel_on_openssl_loads_neither_library() {
    direct_network
    tunnel_files --suites "$AES,gnutls:$CHACHA"
    sed -i 's/gnutls://' client.conf
    start_both
    expect has_loaded server libgnutls
    expect not has_loaded client libgnutls
    expect not grep -q /libgcrypt "/proc/$(worker_of client)/maps"
}

# try CLIENT'S-REGEX SERVER'S-REGEX [OPTION...]: the client is refused, or refuses.
try() {
    tunnel_start client "${@:3}"
    wait_for problem_is client "$1"
    wait_for logged server "$2"
    expect peer_is client '.handshakes == 0'
    stop client
}

# with_certificate CA PURPOSE CLIENT'S-REGEX SERVER'S-REGEX [OPTION OF openssl ca...]: for its key.
with_certificate() {
    sign "$1" "$2" client "${@:5}"
    sed -e '/^-----BEGIN CERTIFICATE/,/^-----END CERTIFICATE/d' own.conf | cat - client.crt >client.conf
    try "$3" "$4"
}

test_gnutls_checks_certificates_and_crls_at_both_ends() {
    direct_network
    new_ca site
    new_ca foreign
    site_init --suites "gnutls:$AES"
    request client --suites "gnutls:$AES"
    sign site client client
    answer client
    accept client --cert client.crt
    start_both
    expect libraries_are client '["gnutls"]'
    expect peer_is server '.name == "client" and .certificate_expires > now'
    stop client

    try 'hostname mismatch' "refuses this server's certificate" --set server-name=other.test
    cp client.crt good.crt
    cp client.conf own.conf
    with_certificate foreign client 'does not trust that CA' 'unable to get local issuer.*name "client"'
    with_certificate site server 'refuses' 'unsuitable certificate purpose'
    with_certificate site client 'which has expired' 'certificate has expired on 2020-01-02' \
        -startdate 20200101000000Z -enddate 20200102000000Z

    cp own.conf client.conf
    tunnel_start client
    await_tunnel
    revoke_certificate site good
    wait_for problem_is client 'has been revoked'
    wait_for logged server 'check against the CA: certificate revoked'
}

test_what_a_library_lacks_is_refused_with_the_remedy() {
    local init=(dtlsvpn init --dir etc --endpoint a.example --suites)
    expect refused "only a layer on GnuTLS has this suite; write gnutls:$CAMELLIA" "${init[@]}" "$CAMELLIA"
    expect refused 'only a layer on OpenSSL has' "${init[@]}" gnutls:ECDHE-ECDSA-ARIA256-GCM-SHA384
    expect refused 'must be gnutls: or openssl:' "${init[@]}" "wolfssl:$AES"
    expect refused "the nearest is gnutls:$AES" "${init[@]}" gnutls:ECDHE-ECDSA-AES128-GCM
    expect refused 'layer 2 repeats the suite' "${init[@]}" "$AES,gnutls:$AES"
    expect refused 'tpm needs layer 1 on OpenSSL' dtlsvpn request a --dir a --tpm --suites "gnutls:$AES"
    quietly "${init[@]}" "gnutls:$AES"
    expect refused 'must be one of: X25519 X448 P-256 P-384 P-521$' \
        dtlsvpnd --check --set group=brainpoolP256r1 etc/server.conf
}

test_a_build_without_gnutls_says_so_and_keeps_to_openssl() {
    local small=("$BUILD_DIR/tests/system/dtlsvpn-without-gnutls" init --dir etc --endpoint a.example)
    expect refused 'built without GnuTLS' "${small[@]}" --suites "$AES,gnutls:$CHACHA"
    "${small[@]}" --layers 3 >small.log 2>&1
    expect logged small 'lacks GnuTLS, so layer 2 gets'
    expect logged small 'all layers run on OpenSSL'
    expect not grep gnutls etc/server.conf
}

lab_main report_tests "$@"
