#!/usr/bin/env bash
# dtlsvpn-ping against GnuTLS's server.
. "$(dirname "$0")/../lab/lab.sh"
. "$(dirname "$0")/gnutls.sh"
. "$(dirname "$0")/ping.sh"

# certify NAME ISSUER KEY [OPTION...]: makes NAME.pem and NAME.key. KEY is rsa or a curve.
certify() {
    local key=(ec -pkeyopt "ec_paramgen_curve:$3") issuer=(-CA "$2.pem" -CAkey "$2.key")
    needs openssl
    [[ $3 != rsa ]] || key=(rsa:2048)
    [[ $2 != "$1" ]] || issuer=()
    openssl req -x509 -newkey "${key[@]}" -noenc -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" \
        "${issuer[@]}" "${@:4}" 2>>setup.log
}

# gnutls_serves [OPTION...]: with a self-signed certificate.
gnutls_serves() {
    certify own own P-256
    gnutls_start own.pem own.key "$@"
}

test_it_tells_that_heartbeats_are_not_offered() {
    direct_network
    gnutls_serves
    fails_with no_heartbeat 'does not offer heartbeats' --insecure "$SERVER"
    expect result_is ping '.handshake_ms > 0'
}

test_it_speaks_each_common_suite_with_gnutls() {
    local key cipher
    direct_network
    certify ECDSA ECDSA P-384
    certify RSA RSA rsa
    for key in ECDSA RSA; do
        for cipher in AES-128-GCM AES-256-GCM CHACHA20-POLY1305; do
            gnutls_start "$key.pem" "$key.key" --heartbeat --priority "NORMAL:-CIPHER-ALL:+$cipher"
            answers --insecure "$SERVER"
            expect result_is ping ".suite | startswith(\"ECDHE-$key-${cipher/AES-/AES}\")"
            crash gnutls
        done
    done
}

test_it_accepts_a_server_without_the_extended_master_secret() {
    direct_network
    gnutls_serves --heartbeat --priority 'NORMAL:%NO_SESSION_HASH:%DISABLE_SAFE_RENEGOTIATION'
    answers --insecure "$SERVER"
}

# untrusted REGEX ARGUMENT...: against a fresh server, since a failed handshake can hold it up.
untrusted() {
    crash gnutls
    gnutls_start leaf.pem leaf.key --heartbeat
    fails_with untrusted "$@"
}

test_an_authority_must_vouch_for_the_name_or_address() {
    direct_network
    hosts_file "$SERVER right.test wrong.test"
    certify ca ca P-256
    certify other other P-256
    certify leaf ca rsa -addext "subjectAltName=DNS:right.test,IP:$SERVER"
    gnutls_start leaf.pem leaf.key --heartbeat --debug 4
    answers --ca ca.pem "$SERVER"
    expect not logged gnutls 'Parsing extension .Server Name'
    answers --ca ca.pem right.test
    expect logged gnutls 'Parsing extension .Server Name'
    SSL_CERT_FILE=ca.pem answers right.test

    untrusted 'hostname mismatch' --ca ca.pem wrong.test
    untrusted 'IP address mismatch' --ca ca.pem "$SERVER6"
    untrusted 'unable to get local issuer' --ca other.pem right.test
    untrusted 'unable to get local issuer' right.test
}

test_a_fingerprint_is_that_of_the_key_or_of_the_certificate() {
    local pin certificate
    direct_network
    gnutls_serves --heartbeat
    pin=$(openssl pkey -in own.key -pubout -outform DER | sha256sum | cut -d ' ' -f 1)
    certificate=$(openssl x509 -in own.pem -noout -fingerprint -sha256)
    # It serves one client at a time, so each run also shows that the last has said goodbye.
    probe 0 -c 1 --insecure "$SERVER"
    expect logged ping "unchecked: sha256:$pin"
    answers --fingerprint "sha256:$pin" "$SERVER"
    answers --fingerprint "${certificate#*=}" "$SERVER"
    fails_with wrong_key "has the key sha256:$pin, not the pinned" --fingerprint "${pin//?/0}" "$SERVER"
}

test_gnutls_gets_one_heartbeat_at_a_time() {
    nat_network delay=50
    gnutls_serves --heartbeat
    probe 0 -c 5 "${QUICK[@]}" --insecure "$SERVER"
    expect test "$(sed -n 's/.* loss, time \(.*\) ms/\1/p' ping.log)" -ge $((5 * 100))
}

test_it_finds_a_silent_size_limit_toward_gnutls() {
    nat_network up-mtu=1499 # each lost size costs a second, and this limit the fewest
    gnutls_serves --heartbeat
    finds_mtu 1499 --insecure "$SERVER"
}

run_tests "$@"
