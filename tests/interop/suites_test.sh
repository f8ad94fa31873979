#!/usr/bin/env bash
# Our suites exchange application data with GnuTLS and Mbed TLS, on the lab's loopback.
. "$(dirname "$0")/../lab/lab.sh"
. "$(dirname "$0")/../lab/suites.sh"

PATH=$BUILD_DIR/tests/interop:$PATH
readonly SECRET=thirty-two-characters-of-secret.
if host_has_dhe; then
    readonly ALL_BUT_DSA='^(ECDHE|DHE-RSA|DHE-PSK|PSK|AES|ARIA|CAMELLIA)' THEIR_NUMBER=78
else
    readonly ALL_BUT_DSA='^(ECDHE|PSK|AES|ARIA|CAMELLIA)' THEIR_NUMBER=52
fi
readonly GNUTLS_ALL=NORMAL:+RSA:+ECDHE-PSK:+PSK:+SHA256:+SHA384:+AES-128-CCM-8:+AES-256-CCM-8:\
+CAMELLIA-128-CBC:+CAMELLIA-256-CBC

# make_key NAME OPTION...: NAME.pem, with a key and its certificate.
make_key() {
    openssl req -x509 -nodes -subj /CN=echo -keyout - -newkey "${@:2}" >"$1.pem" 2>>setup.log
}

make_keys() {
    needs openssl ss
    make_key ecdsa ec -pkeyopt ec_paramgen_curve:P-256
    make_key rsa rsa:2048
}

listens() {
    [[ -n $(ss -Hlun 'sport = :4433') ]]
}

# serve_mbedtls [SETTING...]
serve_mbedtls() {
    command -v mbedtls-echo >/dev/null || skip "no Mbed TLS 3.6: configure --with-mbedtls=PREFIX"
    make_keys
    spawn echo - mbedtls-echo "$SECRET" "$@"
    wait_for listens
}

# serve_gnutls PRIORITIES
serve_gnutls() {
    needs gnutls-serv
    make_keys
    echo "dtlsvpn:$(printf %s "$SECRET" | od -An -tx1 | tr -d ' \n')" >secrets
    spawn echo - gnutls-serv --udp --echo --port 4433 --disable-client-cert --pskpasswd secrets \
        --priority "$1" --x509certfile ecdsa.pem --x509keyfile ecdsa.pem \
        --x509certfile rsa.pem --x509keyfile rsa.pem
    wait_for listens
}

# exchange STATUS REGEX [SETTING...]: runs our client, and expects that status.
exchange() {
    spawn client - suite-client "$SECRET" "${@:2}"
    finish client "$1"
}

# covered SUITES CIPHERS CID-RECORDS: so many suites have echoed all, with so many kinds of record.
covered() {
    [[ $(log_json client "length == $1 and (unique_by([.cipher, .tag]) | length) == $2 and
        all(.echoes == 49 and .cid_records == $3)") == true ]]
}

test_mbedtls_echoes_under_every_suite_but_those_with_dsa() {
    serve_mbedtls cid=0
    exchange 0 "$ALL_BUT_DSA"
    expect covered "$THEIR_NUMBER" 15 0
}

test_mbedtls_echoes_cid_records_under_every_suite_but_those_with_dsa() {
    serve_mbedtls
    exchange 0 "$ALL_BUT_DSA"
    expect covered "$THEIR_NUMBER" 15 49
}

# GnuTLS has no ARIA, a system's policy may deny it DHE, and its server echoes only short records.
test_gnutls_echoes_under_every_suite_but_those_with_aria_or_dhe() {
    serve_gnutls "$GNUTLS_ALL"
    exchange 0 '^(ECDHE-(ECDSA|RSA|PSK)-|PSK-)?(AES|CAMELLIA|CHACHA20)' largest=250
    expect covered 44 13 0
}

test_mbedtls_is_refused_cbc_without_encrypt_then_mac() {
    serve_mbedtls encrypt-then-mac=0
    exchange 1 '^ECDHE-ECDSA-CAMELLIA256-SHA384$'
    expect logged client 'the peer lacks encrypt-then-MAC'
    expect result_is client '.echoes == 0'
}

test_gnutls_is_refused_cbc_without_encrypt_then_mac_but_not_gcm() {
    serve_gnutls "$GNUTLS_ALL:%NO_ETM"
    exchange 1 '^ECDHE-ECDSA-AES128-(GCM-)?SHA256$' largest=250
    expect logged client 'the peer lacks encrypt-then-MAC'
    expect test "$(log_json client 'map(.echoes)')" = '[49,0]'
}

run_tests "$@"
