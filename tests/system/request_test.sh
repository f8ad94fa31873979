#!/usr/bin/env bash
# Keys that never travel: `request` on the device, `add --request` on the server, `accept`.
. "$(dirname "$0")/authority.sh"

# Whether a line of any of the device's private keys is in any file but its profile.
key_has_left() {
    sed -n '/BEGIN PRIVATE/{n;n;p}' client.conf >lines
    [[ ! -s lines ]] || grep -rqFf lines --exclude=lines --exclude=client.conf .
}

# expect_whole_life K SUITES: a request for so many layers gives a tunnel, until it is revoked.
expect_whole_life() {
    tunnel_init --suites "$2"
    request client --suites "$2"
    answer client
    accept client
    expect not key_has_left
    start_both
    expect peer_is server ".layers | length == $1"
    start_probe client

    quietly dtlsvpn revoke client --dir server
    expect_probe_to_end
    wait_for problem_is client revoked
    expect not reaches client "$TUNNEL_SERVER"
    stop_both
    rm -r server client client.*
}

test_request_gives_a_tunnel_and_revoke_ends_it_with_its_probes_at_every_depth() {
    direct_network
    expect_whole_life 1 "$AES"
    expect_whole_life 2 "$AES,$CHACHA"
    expect_whole_life 3 "$AES,$SHARED,$CHACHA"
    expect_whole_life 4 "$AES,$CHACHA,$SHARED,ECDHE-ECDSA-ARIA256-GCM-SHA384"
}

test_defaults_need_no_options_and_both_sides_show_one_fingerprint() {
    needs openssl
    umask 0
    quietly dtlsvpn init --dir server --endpoint a.example
    unshare --uts sh -c 'hostname laptop.example.org && dtlsvpn request --dir laptop' \
        >laptop.csr 2>request.log
    expect prints 'CN ?= ?laptop$' openssl req -in laptop.csr -verify -noout -subject
    expect test "$(stat -c %a laptop laptop/request.key | xargs)" = '700 600'
    dtlsvpn add laptop --dir server --request laptop.csr --full-tunnel 2>add.log
    expect logged add "$(grep -Eo 'sha256:[0-9a-f]{64}' request.log)\$"
    expect logged add 'holds no secret'
    expect refuses 2 "the answer to a request; 'dtlsvpn accept'" dtlsvpnd --check laptop.answer

    quietly dtlsvpn accept laptop.answer --dir laptop
    expect test "$(stat -c '%n %a' laptop/*)" = 'laptop/client.conf 600'
    expect grep -qx 'full-tunnel = on' laptop/client.conf
    expect prints 'valid client profile' dtlsvpnd --check laptop/client.conf
}

test_pre_shared_key_travels_in_the_answer_and_add_says_so() {
    quietly dtlsvpn init --dir server --endpoint a.example --suites "$AES,$SHARED"
    request client --suites "$AES,$SHARED"
    answer client
    expect logged client-add "by a safe way: it holds a layer's pre-shared key"
    expect grep -qx "$(grep ^layer2-psk server/clients/client.conf)" client.answer
}

test_request_for_other_layers_is_refused_with_the_right_command() {
    local suites=$AES,ECDHE-RSA-CHACHA20-POLY1305
    quietly dtlsvpn init --dir server --endpoint a.example --suites "$suites"
    request one
    request two --suites "$AES,$CHACHA"
    expect refuses 2 "has 1 CERTIFICATE REQUEST block, .* dtlsvpn request NAME --suites $suites\$" \
        dtlsvpn add one --dir server --request one.csr
    expect refuses 2 "two.csr:[0-9]+: layer 2: .*needs a key for RSA.* --suites $suites\$" \
        dtlsvpn add two --dir server --request two.csr
    request client --suites "$suites"
    answer client
    accept client
}

test_mix_ups_are_refused_and_lose_no_key() {
    needs openssl
    quietly dtlsvpn init --dir server --endpoint a.example
    request client
    request other
    cp client/request.key kept
    answer other
    quietly dtlsvpn add whole --dir server
    expect refuses 1 'keys of an earlier request' dtlsvpn request --dir client
    expect refuses 2 'the client other has the same public key' \
        dtlsvpn add twin --dir server --request other.csr
    expect refuses 2 "does not answer this device's" dtlsvpn accept other.answer --dir client
    expect refuses 2 "does not answer this device's" dtlsvpn accept whole.conf --dir client
    expect refuses 2 "a server's file" dtlsvpn accept server/server.conf --dir client
    expect refuses 2 "run 'dtlsvpn request' first" dtlsvpn accept other.answer --dir none

    openssl req -in client.csr -outform der | sed s/client/cliant/ >forged.der
    expect refuses 2 'REQUEST block is damaged' dtlsvpn add client --dir server --request forged.der
    answer client
    expect refuses 1 'whole.conf exists' dtlsvpn accept client.answer --dir client --output whole.conf
    expect cmp kept client/request.key

    expect not dtlsvpn request lost --dir lost >/dev/full 2>>setup.log
    expect test ! -e lost/request.key
}

test_answer_cannot_name_a_program_to_run() {
    quietly dtlsvpn init --dir server --endpoint a.example
    request client
    answer client
    printf '%s\n' 'On-Up = /bin/true' 'control-group = users' >>client.answer
    accept client
    expect logged setup "warning: client.answer:[0-9]+: leaving out 'on-up'"
    expect logged setup 'connects to +a.example:4433'
    expect not grep -q -e ^on-up -e ^control-group client.conf
}

test_accept_wants_the_right_certificate_for_a_ca_layer() {
    new_ca site
    new_ca other
    certify_server vpn
    quietly dtlsvpn init --dir server --endpoint a.example --ca site.crt --cert vpn.crt --key vpn.key
    request client
    expect refuses 2 "asks for the name 'client'" dtlsvpn add laptop --dir server --request client.csr

    # The request need go to the CA alone.
    quietly dtlsvpn add client --dir server --output client.answer
    local accept=(dtlsvpn accept client.answer --dir client)
    expect refuses 2 'give the result with --cert' "${accept[@]}"
    expect refuses 2 'no certificate is for its key' "${accept[@]}" --cert vpn.crt
    sign other client client
    expect refuses 2 'client.crt:1: .*local issuer' "${accept[@]}" --cert client.crt
    sign site server client
    expect refuses 2 'purpose.*clientAuth' "${accept[@]}" --cert client.crt
    sign site client client
    cat site.crt client.crt >chain.pem
    accept client --cert chain.pem
    expect prints 'P-256, CA' dtlsvpnd --check client.conf
}

test_renewal_under_another_name_gets_a_warning() {
    new_ca site
    certify_server vpn
    quietly dtlsvpn init --dir server --endpoint a.example --ca site.crt --cert vpn.crt --key vpn.key
    enrol client
    local name
    for name in client other; do
        request $name
        sign site client $name
        dtlsvpn accept client.conf --dir $name --cert $name.crt --output $name.new 2>$name.log
    done
    expect not logged client 'the old one'
    expect logged other "warning: the certificate is for 'other' and the old one for 'client'"
}

run_tests "$@"
