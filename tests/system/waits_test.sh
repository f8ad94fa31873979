#!/usr/bin/env bash
# Whatever the privileged process waits for, a client follows its link to a new address and answers
# `dtlsvpn status`. What hangs here is a FIFO that nobody writes, or a program that reads one.
. "$(dirname "$0")/client_host.sh"

# client_files [OPTION OF INIT...]: with the server running.
client_files() {
    nat_network
    private_etc
    tunnel_files "$@"
    tunnel_start server
}

# The processes of the client's daemon that wait for a FIFO to be opened.
hanging() {
    local pid
    for pid in $(ip netns pids client); do
        ! grep -sqE 'wait_for_partner|fifo_open' "/proc/$pid/wchan" || echo "$pid"
    done
}

something_hangs() {
    [[ -n $(hanging) ]]
}

# The same process must still hang afterwards, so the daemon cannot have waited to give it up.
roams_while_it_hangs() {
    local before
    wait_for something_hangs
    before=$(hanging)
    renumber_client
    wait_for active_path_is client '.local | startswith("192.168.1.3:")'
    wait_for reaches client "$TUNNEL_SERVER"
    [[ $(hanging) == "$before" ]] || fail "the daemon has waited until it gave up"
}

# unblock FIFO: removes it, and whoever waits for it finds it empty.
unblock() {
    mv "$1" "$1.old"
    : <>"$1.old"
}

# hanging_program NAME
hanging_program() {
    mkfifo fifo
    install -D /dev/stdin "bin/$1" <<<"#!/bin/sh
[ ! -p $LAB_DIR/fifo ] || : <$LAB_DIR/fifo"
    PATH=$LAB_DIR/bin:$PATH
}

test_resolvconf_that_hangs_holds_up_nothing() {
    client_files --dns "$TUNNEL_SERVER"
    hanging_program resolvconf
    start client client dtlsvpnd --control client.sock client.conf
    roams_while_it_hangs
    expect not logged client 'names are looked up'
    unblock fifo
    wait_for logged client 'names are looked up'
}

test_resolvectl_that_hangs_holds_up_nothing_not_even_the_stop() {
    needs socat
    client_files --dns "$TUNNEL_SERVER"
    hanging_program resolvectl
    mkdir -p /run/systemd/resolve
    spawn resolved client socat UNIX-LISTEN:/run/systemd/resolve/io.systemd.Resolve,fork /dev/null
    wait_for test -S /run/systemd/resolve/io.systemd.Resolve
    start client client dtlsvpnd --control client.sock client.conf
    roams_while_it_hangs
    stop client
    expect not logged client 'not done after'
    wait_for not something_hangs
}

test_nftables_that_hangs_holds_up_nothing() {
    client_files
    mkdir lib
    set_sysctl client net.ipv4.conf.all.rp_filter=1
    LD_LIBRARY_PATH=$LAB_DIR/lib tunnel_start client --set kill-switch=on --set full-tunnel=on \
        --set local-lan=on
    await_tunnel
    mkfifo lib/libnftables.so.1
    on client nft add table inet other # so the kill switch is looked at
    roams_while_it_hangs
    unblock lib/libnftables.so.1
}

test_reload_of_a_file_that_hangs_holds_up_nothing_and_is_answered_later() {
    client_files
    tunnel_start client
    await_tunnel
    mv client.conf profile
    mkfifo client.conf
    spawn reload client dtlsvpn reload --control client.sock
    roams_while_it_hangs
    { echo 'keepalive = 3s' && cat profile; } >client.conf
    finish reload
    expect logged reload 'restart of the daemon: keepalive$'

    signal client HUP
    wait_for something_hangs
    stop client
    expect not something_hangs
}

test_look_up_of_the_control_group_that_hangs_holds_up_nothing() {
    client_files
    tunnel_start client
    await_tunnel
    sed -i '1i control-group = root' client.conf
    rm /etc/group
    mkfifo /etc/group
    signal client HUP
    roams_while_it_hangs
}

test_hosts_file_that_hangs_holds_up_no_status_and_the_server_is_still_found() {
    needs dnsmasq
    client_files --endpoint "$SERVER_NAME"
    start dns router dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
        "--host-record=$SERVER_NAME,$SERVER"
    wait_for logged dns started
    rm /etc/hosts
    mkfifo /etc/hosts
    tunnel_start client
    await_tunnel
    expect logged client '/etc/hosts or a resolv.conf was not read'
}

test_service_manager_that_reads_nothing_holds_up_nothing_and_misses_no_news() {
    needs socat
    client_files
    set_sysctl client net.unix.max_dgram_qlen=1
    spawn manager client socat -u UNIX-RECV:notify -
    wait_for test -S notify
    signal manager STOP
    NOTIFY_SOCKET=$LAB_DIR/notify WATCHDOG_USEC=30000 tunnel_start client
    await_tunnel
    control client reload
    renumber_client
    wait_for active_path_is client '.local | startswith("192.168.1.3:")'
    expect not logged client 'cannot tell the service manager'
    signal manager CONT
    wait_for logged manager RELOADING=1
}

run_tests "$@"
