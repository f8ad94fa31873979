#!/usr/bin/env bash
# A client whose key for layer 1 is made in a TPM, and signs there.
. "$(dirname "$0")/sealing.sh"

# enrol [OPTION...]: makes the server's files and client.conf, with these options for the layers.
enrol() {
    tunnel_init "$@"
    {
        dtlsvpn request client --tpm --dir device "$@" >request.csr
        dtlsvpn add client --dir server --request request.csr --output client.answer
        dtlsvpn accept client.answer --dir device --output client.conf
    } >>setup.log 2>&1
}

# Whether the client's supervisor has a child beside the worker.
awaits_the_tpm() {
    (($(pgrep --count --parent "${PID[client]}") == 2))
}

# renews_again: until the client has made another handshake.
renews_again() {
    wait_for peer_is client ".handshakes > $(status client '.peers[0].handshakes')"
}

test_a_tunnel_comes_up_and_renews_its_keys_with_a_key_in_the_tpm() {
    needs openssl
    nat_network
    boot laptop
    enrol
    expect prints 'verify OK' sh -c 'openssl req -in request.csr -verify -noout 2>&1'
    expect prints '^-----BEGIN TSS2 PRIVATE KEY-----$' cat client.conf
    expect not grep -r 'BEGIN PRIVATE KEY' client.conf device

    tunnel_start server
    expect prints ' 1 received' on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile client.conf
    tunnel_start client --set renew-keys=1s
    await_tunnel
    stream_start
    wait_for peer_is client '.handshakes >= 3'
    control client reload
    renews_again
    expect_whole_stream
    expect not grep -q libtss2 "/proc/${PID[client]}/maps"
    stop client
    expect tpm_is_empty
}

test_a_tpm_that_hangs_holds_up_neither_traffic_nor_commands_nor_the_stop() {
    nat_network
    boot laptop
    enrol
    tunnel_start server
    tunnel_start client --set renew-keys=1s
    await_tunnel
    stream_start
    signal laptop STOP
    wait_for awaits_the_tpm
    expect transfers client server "$TUNNEL_SERVER" 200000
    control client reload
    expect not logged client 'cannot sign'
    signal laptop CONT
    renews_again
    expect_whole_stream

    signal laptop STOP
    wait_for awaits_the_tpm
    stop client
}

test_the_profile_is_of_no_use_without_its_tpm() {
    nat_network
    boot laptop
    enrol
    boot thief
    tunnel_start server
    expect not on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile client.conf 2>ping.log
    expect logged ping "made by another machine's TPM"

    tunnel_start client --allow-hooks
    wait_for logged client "cannot sign with layer 1's key: it was made by another machine's TPM"
    wait_for logged client 'key has not signed'
    expect peer_is client '.handshakes == 0'

    power_off laptop
    sed -i "1i tcti = $(tcti laptop)" client.conf
    control client reload
    wait_for logged client 'there is no TPM at swtpm:.*laptop'
    boot laptop
    await_tunnel
}

test_inner_layers_keep_their_own_keys_and_the_whole_can_be_sealed() {
    nat_network
    boot laptop
    enrol --suites ECDHE-ECDSA-AES256-GCM-SHA384,ECDHE-ECDSA-CHACHA20-POLY1305
    expect prints '^TSS2 PRIVATE KEY,PRIVATE KEY$' \
        sh -c "grep -oP '(?<=BEGIN ).*KEY' client.conf | paste -sd,"
    dtlsvpn seal client.conf --tpm
    tunnel_start server
    TPM2TOOLS_TCTI=device:$LAB_DIR/no-tpm tunnel_start client --tcti "$(tcti laptop)"
    await_tunnel
}

test_what_cannot_work_is_refused() {
    nat_network
    needs_tpm
    expect refuses 1 'there is no TPM' dtlsvpn request client --tpm --dir device
    boot laptop
    expect refuses 2 'needs a suite with ECDSA in layer 1' dtlsvpn request client --tpm \
        --dir device --suites ECDHE-RSA-AES256-GCM-SHA384
    expect refuses 2 '--tcti needs --tpm' dtlsvpn request client --tcti device: --dir device
    expect test ! -e device/request.key

    enrol
    cp client.conf first.conf
    rm -r server client.{answer,conf}
    enrol
    { sed '/BEGIN TSS2/,$d' client.conf && sed -n '/BEGIN TSS2/,$p' first.conf; } >mixed.conf
    expect refuses 2 'does not belong to the certificate' dtlsvpnd --check mixed.conf
    sed '/BEGIN TSS2/{n;d}' client.conf >cut.conf
    expect refuses 2 'PRIVATE KEY block is .*damaged' dtlsvpnd --check cut.conf
    expect refuses 2 'tcti.*must be device:PATH' dtlsvpnd --check --set tcti=cmd:true client.conf
    expect refuses 2 "only a client's layer 1" dtlsvpnd --check server/server.conf \
        --set "key=$PWD/client.conf" --set "certificate=$PWD/client.conf"
}

run_tests "$@"
