#!/usr/bin/env bash
# The log's priorities, in the real systemd-journald.
. "$(dirname "$0")/client_host.sh"

readonly JOURNALD=/lib/systemd/systemd-journald

# It keeps its files in the lab's /run, and must not take this machine's kernel log or audit.
start_journal() {
    needs "$JOURNALD" journalctl systemd-cat
    private_etc
    make_private /var/log
    mkdir /etc/systemd
    printf '%s\n' '[Journal]' Storage=volatile ReadKMsg=no Audit= ForwardToWall=no \
        >/etc/systemd/journald.conf
    echo 0123456789abcdef0123456789abcdef >/etc/machine-id
    [[ ! -e /dev/kmsg ]] || mount --bind /dev/null /dev/kmsg
    start journal - env SYSTEMD_LOG_TARGET=console "$JOURNALD"
    wait_for test -S /run/systemd/journal/stdout
}

# in_journal COMMAND...: sets WORDS to a command that runs it as systemd would.
in_journal() {
    # shellcheck disable=SC2016 # for the inner shell
    WORDS=(systemd-cat --identifier dtlsvpnd bash -c
        'JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec "$@"' - "$@")
}

# has_entry PRIORITY REGEX
has_entry() {
    prints "^$2" journalctl --directory /run/log/journal --identifier dtlsvpnd --output cat \
        --priority "$1..$1"
}

test_each_process_logs_with_priorities() {
    nat_network
    start_journal
    tunnel_files --dns "$TUNNEL_SERVER"
    tunnel_start server
    chmod 644 client.conf
    in_journal dtlsvpnd --verbose --control client.sock client.conf
    start client client "${WORDS[@]}"
    await_tunnel
    wait_for has_entry warning 'warning: .*client.conf'
    wait_for has_entry debug 'opened a socket on eth0'
    wait_for has_entry info 'server: connected over eth0'
    wait_for has_entry info 'names are looked up at'

    echo 'nonsense' >client.conf
    signal client HUP
    wait_for has_entry err 'keeping the old settings'
}

test_a_files_name_forges_no_entry() {
    start_journal
    in_journal dtlsvpnd --check $'<0>first\n<1>second'
    expect not "${WORDS[@]}"
    wait_for has_entry err '.*<0>first\\x0a<1>second'
    expect not has_entry emerg .
    expect not has_entry alert .
}

run_tests "$@"
