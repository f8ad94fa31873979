#!/usr/bin/env bash
# A site's CA in place of pins: setting it up, and revoking on a running server.
. "$(dirname "$0")/authority.sh"

test_rsa_ca_and_server_take_clients_of_either_kind() {
    nat_network
    add_client guest hotel
    new_ca root rsa
    new_ca site rsa root
    certify_server vpn rsa
    site_init
    enrol client
    expect not grep -q ^server-key client.conf

    tunnel_add guest
    new_request guest-layer1 guest rsa
    sign site client guest-layer1
    start_both
    tunnel_start guest
    await_tunnel guest
    expect peer_is client '.layers[0].suite == "ECDHE-RSA-AES128-GCM-SHA256"'
    expect not logged server warning
}

test_new_crl_ends_a_connection_and_its_probes_and_disturbs_nobody_else() {
    nat_network
    add_client guest hotel
    new_ca site
    site_init
    enrol client
    enrol guest
    start_both
    tunnel_start guest
    await_tunnel guest
    start_probe guest
    stream_start

    # Not even a mistake in another file holds it up.
    echo 'adress = 1' >server/clients/broken.conf
    wait_for logged server 'keeping the old settings'
    revoke_certificate site guest
    wait_for logged server 'guest: disconnected: its certificate has been revoked'
    expect_probe_to_end
    wait_for logged server 'certificate revoked \(name "guest"\)'
    wait_for problem_is guest 'certificate, which has been revoked'
    expect not reaches guest "$TUNNEL_SERVER"
    expect not on guest dtlsvpn-ping -c 1 -W "$PATIENCE" --json --profile guest.conf >ping.log 2>&1
    expect logged ping '"key_refused"'
    expect_whole_stream
    expect_one_handshake
}

test_each_layer_has_its_own_ca_and_an_inner_crl_counts() {
    direct_network
    new_ca site
    new_ca inner
    new_request vpn3 "$SERVER_NAME"
    sign inner server vpn3
    site_init --ca inner.crt --crl inner.crl --cert vpn3.crt --key vpn3.key \
        --suites "$AES,$SHARED,$CHACHA"
    request client --suites "$AES,$SHARED,$CHACHA"
    csplit -sz -f part -b %d.csr client.csr '/^# The keys of layer/' '{*}'
    sign site client part0
    sign inner client part1
    answer client
    accept client --cert part1.crt --cert part0.crt
    start_both
    start_probe client

    revoke_certificate inner part1
    expect_probe_to_end
    wait_for problem_is client 'layer 3: .*revoked'
    wait_for logged server 'layer 3: .*certificate revoked'
}

test_ca_is_added_and_withdrawn_while_the_server_runs() {
    nat_network
    add_client guest hotel
    new_ca site
    new_ca other
    cp site.crt first.crt
    site_init
    enrol client
    start_both

    cat other.crt >>site.crt
    enrol guest other
    wait_for logged server 'the CA or its CRL has changed'
    tunnel_start guest
    wait_for problem_is guest 'has no CRL from it'
    cat other.crl >>site.crl
    await_tunnel guest

    cp first.crt site.crt
    wait_for logged server "guest: disconnected: its certificate's CA is no longer trusted"
    expect reaches client "$TUNNEL_SERVER"
    expect_one_handshake
}

test_bad_crl_leaves_the_old_one_in_force() {
    direct_network
    new_ca site
    mkdir forger
    (cd forger && new_ca site)
    site_init
    enrol client
    revoke_certificate site client
    tunnel_start server
    cat forger/site.crl >>site.crl
    wait_for logged server 'warning: layer 1: ignoring 1 of the CRLs'
    cp forger/site.crl .
    wait_for logged server 'keeping the old CA and CRL: .*site.crl: no authority .* has signed'
    rm site.crl
    wait_for logged server 'keeping the old CA and CRL: .*site.crl: No such file'
    expect refuses 1 'site.crl: No such file' dtlsvpn reload --control server.sock
    tunnel_start client
    wait_for problem_is client revoked

    expect refuses 2 'client is removed, but' dtlsvpn revoke client --dir server
    wait_for status_is server '.peers == []'
}

test_new_crl_replaces_the_old_beside_an_inline_ca() {
    direct_network
    new_ca site
    site_init
    sed -i 's/^ca = .*/ca = inline/' server/server.conf
    openssl x509 -in site.crt -trustout >>server/server.conf
    enrol client
    cp site.crl clean.crl
    revoke_certificate site client
    tunnel_start server
    tunnel_start client
    wait_for problem_is client revoked
    cp clean.crl site.crl
    await_tunnel
}

test_init_refuses_what_clients_would() {
    new_ca site
    new_ca other
    certify_server vpn
    new_request laptop "$SERVER_NAME"
    sign site client laptop
    quietly openssl req -x509 -in vpn.csr -key vpn.key -CA site.crt -CAkey site/ca.key \
        -addext extendedKeyUsage=serverAuth -out nameless.crt
    local init=(dtlsvpn init --dir server --endpoint "$SERVER_NAME") own=(--cert vpn.crt --key vpn.key)
    expect refuses 2 'needs --ca, and a --cert' "${init[@]}" --ca site.crt
    expect refuses 2 'needs --ca, and a --cert' "${init[@]}" "${own[@]}"
    expect refuses 2 'the layers take 1' "${init[@]}" --ca site.crt "${own[@]}" "${own[@]}"
    expect refuses 2 'local issuer' "${init[@]}" --ca other.crt "${own[@]}"
    expect refuses 2 'other.crl: no authority' "${init[@]}" --ca site.crt --crl other.crl "${own[@]}"
    expect refuses 2 'no X509 CRL block' "${init[@]}" --ca site.crt --crl site.crt "${own[@]}"
    expect refuses 2 'needs a key for RSA' "${init[@]}" --ca site.crt "${own[@]}" \
        --suites ECDHE-RSA-AES128-GCM-SHA256
    init+=(--ca site.crt)
    expect refuses 2 'does not belong' "${init[@]}" --cert vpn.crt --key laptop.key
    expect refuses 2 'purpose.*serverAuth' "${init[@]}" --cert laptop.crt --key laptop.key
    expect refuses 2 'alternative names' "${init[@]}" --cert nameless.crt --key vpn.key
    expect test ! -e server
}

test_files_from_windows_read_the_same() {
    local folder='CA #2; new'
    new_ca site
    certify_server vpn
    mkdir "$folder"
    openssl x509 -in site.crt -outform der -out "$folder/ca.cer"
    openssl crl -in site.crl -outform der -out "$folder/ca.crl"
    sed 's/$/\r/' vpn.crt | iconv -t UTF-16 >vpn.txt
    chmod 644 vpn.key
    dtlsvpn init --dir server --endpoint 192.0.2.1 --ca "$folder/ca.cer" --crl "$folder/ca.crl" \
        --cert vpn.txt --key vpn.key >init.log 2>&1
    expect logged init 'warning: other users can read the private key in vpn.key'
    expect not grep -q 'PRIVATE KEY' server/server.conf
    expect prints 'P-256, CA' env -C / dtlsvpnd --check "$LAB_DIR/server/server.conf"

    request client
    sign site client client
    openssl x509 -in client.crt -outform der -out client.cer
    openssl req -in client.csr -outform der -out client.der
    quietly dtlsvpn add client --dir server --request client.der
    sed -i 's/.*/  &\r/' client.answer
    accept client --cert client.cer
    expect grep -qx "server-name = $SERVER_NAME" client.conf
    expect quietly openssl verify -purpose sslclient -CAfile site.crt client.conf

    truncate -s -1 "$folder/ca.crl"
    expect refuses 2 'ca.crl:1: .*not one whole' dtlsvpnd --check server/server.conf
}

run_tests "$@"
