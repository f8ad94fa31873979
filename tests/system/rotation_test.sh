#!/usr/bin/env bash
# `dtlsvpn rotate`: new keys and endpoints reach the clients through the tunnel.
. "$(dirname "$0")/authority.sh"

readonly NEW_SERVER=203.0.113.2

# rotate [OPTION...]
rotate() {
    local status=0
    control server rotate --dir server "$@" 2>rotate.out || status=$?
    ((status == 0)) || cat rotate.out >&2
    return "$status"
}

# rotate_fails STATUS REGEX [OPTION...]: and leaves server.conf as it is.
rotate_fails() {
    local status=0
    cp server/server.conf before.conf
    rotate "${@:3}" || status=$?
    ((status == $1)) && grep -Eq -- "$2" rotate.out && cmp before.conf server/server.conf
}

# has_learned NAME [OPTION OF LIST...]
has_learned() {
    dtlsvpn list --dir server --json "${@:2}" | jq -e "any(.name == \"$1\" and .rotation == \"learned\")" >/dev/null
}

await_new_keys() {
    wait_for logged client 'has shown its new keys'
    wait_for status_is client '.rotation | .stored and (.next_keys | not)'
}

restart_client() {
    stop client
    tunnel_start client "$@"
}

# expect_old_server_is_refused REGEX: a server on the copy of its folder in old/.
expect_old_server_is_refused() {
    stop server
    start old server dtlsvpnd --control old.sock old/server.conf
    wait_for logged client "handshake over eth0 failed: .*$1"
    expect not reaches client "$TUNNEL_SERVER"
    stop old
}

test_every_layer_gets_a_new_key_with_no_loss_and_the_old_ones_are_refused() {
    nat_network delay=2
    tunnel_files --suites "$AES,$CHACHA,$SHARED"
    echo '# kept' >>server/server.conf
    cp -r server old
    cp client.conf original.conf
    start_both
    stream_start up=200 down=200
    rotate
    wait_for has_learned client
    expect status_is client '.rotation | .next_keys and .stored'
    rotate --finish
    await_new_keys
    expect_whole_stream
    expect not logged client disconnected
    expect cmp original.conf client.conf
    expect grep -x '# kept' server/server.conf
    expect not grep next- server/server.conf
    expect test ! -e server/next-keys.pem
    expect not grep -Fxf <(sed -n '/BEGIN PRIVATE/,/END PRIVATE/{/^[A-Za-z0-9+\/]\{64\}$/p}' old/server.conf |
        grep -v '^MI') server/server.conf

    restart_client
    await_tunnel
    expect on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile client.conf
    tunnel_add later --control server.sock
    expect on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile later.conf
    sed '/psk-salt/d' later.conf >unsalted.conf
    expect not on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile unsalted.conf
    quietly control server revoke later --dir server
    expect_old_server_is_refused 'layer 1: .* has the key'

    tunnel_start server
    await_tunnel
    rotate
    wait_for has_learned client
    stop client
    rotate --finish
    tunnel_start client
    await_tunnel
}

test_finish_waits_for_every_client_unless_it_is_forced() {
    direct_network
    tunnel_files
    tunnel_add away
    tunnel_add gone --expires 2020-01-01
    start_both
    expect rotate_fails 1 'nothing is announced' --finish
    rotate
    wait_for has_learned client
    expect grep -E '^away .* yet to learn' <(dtlsvpn list --dir server)
    expect rotate_fails 1 '1 of the clients would be left behind: away;' --finish
    expect not control server doctor >doctor.log
    expect logged doctor '^rotation: .* 1 of the clients'
    cp server/next-keys.pem first.pem
    rotate
    expect cmp first.pem server/next-keys.pem

    rotate --cancel
    wait_for logged client 'withdrawn its next keys'
    rotate
    wait_for has_learned client
    cp server/next-keys.pem second.pem
    cp first.pem server/next-keys.pem
    expect rotate_fails 1 'not the one that the clients have been told of' --finish --force
    cp second.pem server/next-keys.pem
    rotate --finish --force
    expect grep 'left behind.*: away' rotate.out
    await_new_keys
    expect not on client env STATE_DIRECTORY=/run/none dtlsvpn-ping -c 1 -W "$PATIENCE" --profile away.conf
    rm away.conf
    tunnel_add away --replace --control server.sock
    expect on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile away.conf
}

test_a_client_that_cannot_store_them_does_not_count_and_a_damaged_store_is_named() {
    direct_network
    tunnel_files
    tunnel_start server
    mkdir full
    mount -t tmpfs -o ro tmpfs full
    STATE_DIRECTORY=$LAB_DIR/full tunnel_start client
    rotate
    wait_for logged client 'counts only until this daemon stops: .*Read-only'
    expect status_is client '.rotation | .next_keys and (.stored | not)'
    expect rotate_fails 1 'left behind: client' --finish

    restart_client
    wait_for has_learned client
    stop client
    truncate -s -1 "$STATE_DIRECTORY"/*.keys
    spawn client client dtlsvpnd client.conf
    finish client 2
    expect logged client '\.keys, which holds what the server has announced, is damaged'
}

test_sealed_files_stay_sealed_and_killing_either_end_strands_nobody() {
    direct_network
    tunnel_files
    local locked=(--passphrase-file passphrase)
    echo 'correct horse battery' >passphrase
    dtlsvpn seal server/server.conf "${locked[@]}" --recovery >recovery 2>>setup.log
    quietly dtlsvpn seal client.conf "${locked[@]}"
    start_both "${locked[@]}"
    cp passphrase typed
    rm passphrase # the running server must not need it again
    rotate --passphrase-file typed
    cp typed passphrase
    expect not grep -r 'PRIVATE KEY' server
    wait_for status_is client '.rotation | .next_keys and .stored'
    wait_for logged server 'client: it has learned'
    crash_daemon client
    crash_daemon server
    dtlsvpn rotate --dir server --finish "${locked[@]}" 2>>setup.log
    start_both "${locked[@]}"
    expect logged client 'has shown its new keys'
    expect grep 'PRIVATE KEY' <(dtlsvpn unseal server/server.conf --recovery --passphrase-file recovery --output -)
}

# killed_at N OPTION...: whether `rotate` gets as far as its Nth wait for the disk, and dies there.
killed_at() {
    local status=0
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 strace -o /dev/null -e trace=fsync \
        -e "inject=fsync:signal=KILL:when=$1" dtlsvpn rotate --dir server --control server.sock \
        "${@:2}" 2>>setup.log || status=$?
    ((status == 128 + 9))
}

both_crash_and_connect_again() {
    crash_daemon client
    crash_daemon server
    start_both
}

test_a_rotate_that_is_killed_at_any_step_strands_nobody_and_can_be_repeated() {
    needs strace
    direct_network
    tunnel_files
    start_both
    local step
    for step in 1 2 3 4; do
        expect killed_at "$step"
        both_crash_and_connect_again
        rotate
        wait_for has_learned client
        expect killed_at $((1 + step % 2)) --finish
        both_crash_and_connect_again
        ! grep -q '^next-' server/server.conf || rotate --finish
        await_new_keys
    done
}

test_a_certified_key_is_replaced_and_its_certificate_no_longer_counts() {
    direct_network
    new_ca site
    site_init
    enrol client
    cp -r server old
    start_both
    certify_server next
    new_request foreign "$SERVER_NAME"
    sign site client foreign
    expect rotate_fails 2 'give the two files as --cert and --key'
    expect rotate_fails 2 'is for the key in use' --cert vpn.crt --key vpn.key
    expect rotate_fails 2 'would refuse the new certificate' --cert foreign.crt --key foreign.key
    rotate --cert next.crt --key next.key
    wait_for has_learned client
    rotate --finish
    await_new_keys
    expect grep "^certificate = $LAB_DIR/next.crt" server/server.conf

    # A renewal needs no announcement, and can be taken back.
    local handshakes file
    cp next.crt kept.crt && cp next.key kept.key
    certify_server renewed
    for file in renewed kept; do
        handshakes=$(status client '.peers[0].handshakes')
        cp "$file.crt" next.crt && cp "$file.key" next.key
        control server reload
        wait_for peer_is client ".handshakes > $handshakes"
    done
    expect not logged client disconnected
    restart_client
    await_tunnel
    expect_old_server_is_refused 'a key that it has replaced'
}

test_the_next_key_may_come_in_an_encrypted_file() {
    direct_network
    new_ca site
    site_init
    enrol client
    start_both
    certify_server next
    echo secret >passphrase
    openssl pkcs12 -export -in next.crt -inkey next.key -passout file:passphrase -out next.p12
    rotate --cert next.p12 --passphrase-file passphrase
    rm next.* passphrase
    wait_for has_learned client
    rotate --finish
    await_new_keys
    expect not grep -E '^(key|certificate) =' server/server.conf
}

test_a_server_moves_to_another_address_under_a_kill_switch() {
    nat_network
    use_lab_dns
    name_server "$NEW_SERVER"
    tunnel_init
    tunnel_add client --full-tunnel
    start_both
    expect rotate_fails 2 'that is where the server is now' --endpoint "$SERVER"
    expect rotate_fails 2 'must be HOST or HOST:PORT' --endpoint 'a..b'
    stream_start
    rotate --endpoint "$SERVER_NAME:5000"
    wait_for has_learned client
    expect status_is client ".rotation.next_endpoints == [\"$SERVER_NAME:5000\"]"
    rotate --finish
    expect grep 'Restart the server for these changes: listen' rotate.out
    expect_whole_stream

    stop server
    on server ip address flush dev eth0 scope global
    add_address server eth0 "$NEW_SERVER/24"
    add_gateway server 203.0.113.254
    tunnel_start server
    await_tunnel
    wait_for logged client 'has moved, so its old endpoints are no longer tried'
    wait_for peer_is client "[.paths[].remote] == [\"$NEW_SERVER:5000\"]"
    restart_client
    await_tunnel
    expect peer_is client "[.paths[].remote] == [\"$NEW_SERVER:5000\"]"

    # An endpoint that someone puts into the profile counts.
    restart_client --set "endpoint=$NEW_SERVER:6000"
    wait_for peer_is client "[.paths[].remote] == [\"$NEW_SERVER:6000\"]"
}

test_a_client_learns_of_a_tcp_port_and_uses_it_where_udp_is_blocked() {
    direct_network
    tunnel_files
    start_both
    rotate --tcp 443
    wait_for has_learned client
    rotate --finish
    expect grep 'Restart the server for these changes: tcp-port' rotate.out
    stop server
    on server nft 'add table inet t; add chain inet t c { type filter hook input priority 0; }
        add rule inet t c udp dport 4433 drop'
    tunnel_start server
    wait_for active_path_is client ".transport == \"tcp\" and .remote == \"$SERVER:443\""
    await_tunnel
}

run_tests "$@"
