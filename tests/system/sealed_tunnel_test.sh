#!/usr/bin/env bash
# The programs on sealed profiles and a sealed server's file.
. "$(dirname "$0")/sealing.sh"

# holds PID TEXT: whether the text is anywhere in the process's heap or stack.
holds() {
    local range rest first last
    while read -r range rest; do
        first=$((0x${range%-*} / 4096)) last=$((0x${range#*-} / 4096))
        [[ $rest != *'[heap]' && $rest != *'[stack]' ]] ||
            dd "if=/proc/$1/mem" bs=4096 "skip=$first" "count=$((last - first))" status=none
    done <"/proc/$1/maps" >memory
    grep -qaF -- "$2" memory
}

test_both_ends_run_on_sealed_files_and_reload_without_the_passphrase() {
    make_files
    nat_network
    tunnel_files
    local key_line
    key_line=$(grep -A 2 'BEGIN PRIVATE KEY' client.conf | tail -n 1)
    dtlsvpn seal server/server.conf --passphrase-file right
    dtlsvpn seal client.conf --passphrase-file right
    chmod 644 client.conf
    install -D right credentials/passphrase
    CREDENTIALS_DIRECTORY=$LAB_DIR/credentials tunnel_start server
    tunnel_start client --passphrase-file credentials/passphrase
    await_tunnel
    expect not logged client 'other users can read'

    expect holds "${PID[client]}" credentials/passphrase
    expect not holds "${PID[client]}" 'horse battery'
    expect not holds "${PID[client]}" "$key_line"
    expect not grep -rqF -- "$key_line" /run

    rm -r credentials
    control client reload
    tunnel_add second --passphrase-file right
    wait_for status_is server '.peers | length == 2'
    expect prints second dtlsvpn list --dir server --passphrase-file right
    expect refuses 2 'server.conf: there is no terminal' setsid --wait dtlsvpn revoke second \
        --dir server
    dtlsvpn revoke second --dir server --passphrase-file right
    wait_for status_is server '.peers | length == 1'
    expect_one_handshake
}

test_the_daemon_asks_at_the_terminal_but_never_on_a_reload() {
    make_files
    nat_network
    tunnel_files
    tunnel_start server
    cp client.conf plain.conf
    dtlsvpn seal client.conf --passphrase-file right
    at_terminal client 'exec ip netns exec client dtlsvpnd --control client.sock client.conf'
    answer client 'Enter the passphrase for client.conf: ' "$(<right)"
    await_tunnel

    rm client.conf
    dtlsvpn seal plain.conf --passphrase-file right --output client.conf
    expect not control client reload 2>reload.log
    expect logged reload 'keeping the old settings: .*sealed anew.*restart'
    await_tunnel
    printf '\003' >&8
    finish client
}

test_a_profile_that_is_sealed_to_the_tpm_starts_unattended() {
    nat_network
    tunnel_files
    boot thief
    boot router
    dtlsvpn seal client.conf --tpm --pcrs 7
    expect refuses 2 "client.conf: .*another machine's TPM" dtlsvpnd --tcti "$(tcti thief)" client.conf
    expect refuses 2 'another machine' dtlsvpn-ping --tcti "$(tcti thief)" --profile client.conf
    expect prints 'A valid client profile' dtlsvpnd --check client.conf
    start_both
    expect prints ' 1 received' on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile client.conf
    expect not grep -q libtss2 "/proc/${PID[client]}/maps"

    dtlsvpn unseal client.conf
    sed -i '1i nonsense = on' client.conf
    dtlsvpn seal client.conf --tpm
    expect not control client reload 2>reload.log
    expect logged reload 'client.conf:1: .*nonsense'
    await_tunnel
}

test_reloads_with_a_stale_passphrase_cost_the_tpm_one_try() {
    make_files
    nat_network
    tunnel_files
    boot laptop
    tunnel_start client --passphrase-file given
    dtlsvpn seal client.conf --tpm --passphrase-file right
    cp wrong given
    expect not control client reload
    expect not control client reload 2>reload.log
    expect logged reload 'wrong passphrase'
    expect prints 'LOCKOUT_COUNTER: 0x1$' tpm2_getcap properties-variable
    expect refuses 2 'client.conf: wrong passphrase' dtlsvpnd --passphrase-file wrong client.conf
    cp right given
    control client reload
}

test_no_program_with_secrets_can_leave_a_core_dump() {
    setpriv --reuid nobody true 2>/dev/null || skip "there is only one user here"
    make_files
    cp "$SAMPLES/passphrase.sealed" file
    cp "$BUILD_DIR"/{dtlsvpn,dtlsvpnd,dtlsvpn-ping} .
    chmod a+rx file dtlsvpn*
    mkfifo -m 644 slow
    local command
    for command in 'dtlsvpn unseal' dtlsvpnd 'dtlsvpn-ping --profile'; do
        # shellcheck disable=SC2086 # it is several words
        spawn waiting - setpriv --reuid nobody ./$command file --passphrase-file slow
        exec 7>slow
        # The kernel gives root the files in /proc of a process that is not to be dumped.
        expect prints '^root$' stat -c %U "/proc/${PID[waiting]}/environ"
        crash waiting
        exec 7>&-
    done
}

run_tests "$@"
