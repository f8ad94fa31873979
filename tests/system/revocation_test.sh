#!/usr/bin/env bash
# Keys and certificates that are revoked stay out, at both ends, whatever else is wrong.
. "$(dirname "$0")/authority.sh"

# old_key_is_out: the client is disconnected, and refused when it tries again.
old_key_is_out() {
    wait_for logged server 'client: disconnected: its key has been revoked'
    wait_for logged server 'client: handshake with .* failed: its key has been revoked'
    not reaches client "$TUNNEL_SERVER" -W 0.2
}

test_a_replaced_key_is_out_although_reloads_are_refused() {
    direct_network
    tunnel_up
    sed -i '1i control-group = nosuchgroup' server/server.conf
    # As if the two commands had been quicker than the server.
    signal server STOP
    rm server/clients/client.conf
    dtlsvpn add client --dir server --output new.conf 2>>setup.log
    signal server CONT
    expect old_key_is_out
}

test_a_key_is_out_although_the_reload_hangs() {
    direct_network
    tunnel_up
    mv server/server.conf server.conf
    mkfifo server/server.conf
    rm server/clients/client.conf
    expect old_key_is_out
    expect not logged server 'keeping the old settings'
}

test_revoke_works_on_a_broken_folder_and_says_that_the_server_has_confirmed() {
    direct_network
    tunnel_files
    start server server dtlsvpnd "$LAB_DIR/server/server.conf"
    tunnel_start client
    await_tunnel
    sed -i '1i keepalive = soon' server/server.conf
    expect refuses 2 'running server has confirmed' dtlsvpn revoke client --dir server
    expect logged refusal 'until this is mended: .*server.conf:1: '
    expect logged server 'client: disconnected: its key has been revoked'
    expect old_key_is_out
}

test_revoke_says_when_no_server_has_confirmed() {
    direct_network
    tunnel_up
    tunnel_add other
    cp -a server copy
    dtlsvpn revoke other --dir copy 2>revoke.log
    expect logged revoke 'No running server was found to confirm'
    expect refuses 1 'has NOT confirmed that: it still lists' dtlsvpn revoke client --dir copy \
        --control server.sock
    dtlsvpn revoke client --dir server --control server.sock 2>revoke.log
    expect logged revoke 'running server has confirmed'
}

test_an_old_certificate_stays_out_when_its_name_is_added_anew() {
    direct_network
    new_ca site
    site_init
    enrol client site -startdate 200101000000Z
    start_both
    signal server STOP
    quietly dtlsvpn revoke client --dir server
    rm -r client client.{conf,answer}
    enrol client
    signal server CONT
    wait_for logged server 'client: disconnected: its key has been replaced'
    wait_for logged server "its certificate is older than 'issued-from'"
    expect not reaches client "$TUNNEL_SERVER" -W 0.2
    stop client
    tunnel_start client
    await_tunnel
}

# A root with two issuing CAs: `site` for the server, and `branch` for the client.
two_tier_site() {
    direct_network
    new_ca root
    new_ca site ec root
    new_ca branch ec root
    cat {root,site,branch}.crt >all.crt
    publish_all
    certify_server vpn
    tunnel_init --ca all.crt --crl all.crl --cert vpn.crt --key vpn.key
    enrol client branch
}

publish_all() {
    cat {root,site,branch}.crl >all.crl
}

test_the_clients_of_a_revoked_issuing_ca_are_refused() {
    two_tier_site
    start_both
    revoke_certificate root branch
    publish_all
    expect not quietly openssl verify -crl_check_all -CAfile all.crt -CRLfile all.crl client.crt
    wait_for logged server 'client: disconnected: its certificate has been revoked'
    wait_for logged server 'certificate revoked \(name "client"\)'
    expect not reaches client "$TUNNEL_SERVER" -W 0.2
    dtlsvpnd --check server/server.conf >check.log 2>&1
    expect logged check 'the CA /CN=branch is revoked'
}

test_a_server_does_not_run_under_a_revoked_issuing_ca() {
    two_tier_site
    revoke_certificate root site
    publish_all
    expect refuses 2 "all.crl: this server's certificate, or the CA that issued it, is revoked" \
        dtlsvpnd --check server/server.conf
}

# A site, and a thief's copy of its server, which goes by no CRL.
site_with_thief() {
    direct_network
    new_ca site
    site_init
    enrol client
    cp -a server thief
    cp vpn.crt vpn.key thief
    sed -Ei '/^crl/d; s,^(certificate|key) = .*/,\1 = ,' thief/server.conf
}

start_thief() {
    start thief server dtlsvpnd --control "$LAB_DIR/thief.sock" "$LAB_DIR/thief/server.conf"
}

client_refuses_thief() {
    wait_for problem_is client 'revoked'
    not logged thief connected
}

test_a_server_stops_when_its_own_certificate_is_revoked() {
    site_with_thief
    start_both
    release server
    revoke_certificate site vpn
    finish server 1
    expect logged server "stopping: layer 1: this server's certificate, .* is revoked"
    expect refuses 2 'is revoked; install a new certificate' ip netns exec server dtlsvpnd \
        server/server.conf
}

test_a_crl_that_hangs_holds_up_nothing_and_its_successor_counts() {
    site_with_thief
    start_both
    mv site.crl old.crl
    mkfifo site.crl
    signal server HUP
    within 20 logged server 'keeping the old CA and CRL until .*: one of them hangs'
    expect server_sees client up
    run_ca site -revoke client.crt
    run_ca site -gencrl -out new.crl
    mv new.crl site.crl
    within 20 logged server 'client: disconnected: its certificate has been revoked'
}

test_a_profiles_crl_keeps_a_thief_out_even_when_it_is_out_of_date() {
    site_with_thief
    publish_crl site -crl_lastupdate 200101000000Z -crl_nextupdate 200201000000Z
    start_thief
    tunnel_start client --set "crl=$LAB_DIR/site.crl"
    await_tunnel
    run_ca site -revoke vpn.crt
    publish_crl site -crl_lastupdate 200102000000Z -crl_nextupdate 200202000000Z
    wait_for logged client 'disconnected: its certificate has been revoked'
    wait_for logged client 'handshake over .* failed: .*revoked'
}

test_an_imported_profile_takes_its_crl_along() {
    site_with_thief
    revoke_certificate site vpn
    sed -i '1i crl = site.crl' client.conf
    quietly dtlsvpn import client.conf --dir installed
    rm site.crl
    start_thief
    start client client dtlsvpnd --control "$LAB_DIR/client.sock" installed/client.conf
    expect client_refuses_thief
}

# So that the CRL takes many chunks, and several messages between the daemon's processes.
revoke_many_others() {
    local serial
    for ((serial = 0x1000; serial < 0x2400; serial++)); do
        printf 'R\t400101000000Z\t250101000000Z\t%X\tunknown\t/CN=old\n' "$serial"
    done >>site/index.txt
}

test_a_client_keeps_the_newest_crl_that_a_server_has_given_it() {
    site_with_thief
    publish_crl site -crl_lastupdate 200101000000Z
    cp site.crl old.crl
    revoke_many_others
    revoke_certificate site vpn
    certify_server vpn
    start_both
    wait_for logged client 'keeping a newer CRL'
    stop server

    # An older one does not displace it.
    tunnel_start server --set "crl=$LAB_DIR/old.crl"
    stop client
    tunnel_start client --verbose
    wait_for logged client 'ignoring a CRL from the server: a newer one is kept'
    stop_both

    start_thief
    tunnel_start client
    expect client_refuses_thief
}

test_a_damaged_kept_crl_is_replaced() {
    site_with_thief
    start_both
    wait_for compgen -G "$STATE_DIRECTORY/*.crl"
    stop client
    truncate -s 50 "$STATE_DIRECTORY"/*.crl
    tunnel_start client
    wait_for logged client 'a CRL that was kept .* is damaged'
    wait_for quietly openssl crl -inform DER -in "$STATE_DIRECTORY"/*.crl -CAfile site.crt -noout
}

run_tests "$@"
