#!/usr/bin/env bash
# The daemon as a service: its manager, its control socket, and the text that it passes on.
. "$(dirname "$0")/common.sh"

# manager_heard WORDS: whether all that it has heard, but for times and signs of life, is that.
manager_heard() {
    [[ $(grep -Ev 'MONOTONIC_USEC=[0-9]+$|WATCHDOG' manager.log | paste -sd ' ') == "$1" ]]
}

signs_of_life() {
    grep -c WATCHDOG=1 manager.log || true
}

# has_more_signs_than COUNT
has_more_signs_than() {
    (($(signs_of_life) > $1))
}

test_manager_hears_of_readiness_reloads_and_the_end() {
    needs socat
    direct_network
    tunnel_files
    spawn manager - socat -u UNIX-RECV:notify -
    wait_for test -S notify
    NOTIFY_SOCKET=$LAB_DIR/notify start server server dtlsvpnd --control server.sock server/server.conf
    wait_for manager_heard READY=1
    expect prints ':4433 ' on server ss -uan
    expect prints 10.77.0.1 ip -n server address show dtlsvpn0

    echo 'keepalive = soon' >>server/server.conf
    signal server HUP
    wait_for manager_heard 'READY=1 RELOADING=1 READY=1'
    expect logged manager '^MONOTONIC_USEC=[1-9]'
    stop server
    wait_for manager_heard 'READY=1 RELOADING=1 READY=1 STOPPING=1'
    expect not logged manager WATCHDOG
}

test_client_is_ready_without_a_link_and_its_watchdog_covers_the_worker() {
    local before
    needs socat
    direct_network
    tunnel_files
    ip -n client link set eth0 down
    spawn manager client socat -u ABSTRACT-RECV:notify -
    wait_for prints @notify on client ss -xa
    NOTIFY_SOCKET=@notify WATCHDOG_USEC=60000 tunnel_start client
    wait_for has_more_signs_than 2
    expect manager_heard READY=1

    kill -STOP "$(worker_of client)"
    before=$(signs_of_life)
    expect not within 1 has_more_signs_than $((before + 2))
    kill -CONT "$(worker_of client)"
    wait_for has_more_signs_than $((before + 2))
}

# asks_as GROUP: whether an ordinary user in that group gets the status.
asks_as() {
    setpriv --reuid nobody --regid nogroup --groups "$1" ./dtlsvpn status --control server.sock
}

test_control_socket_is_for_root_and_the_named_group() {
    setpriv --reuid nobody --clear-groups true || skip "there is no other user to be"
    direct_network
    tunnel_files
    cp "$BUILD_DIR/dtlsvpn" .
    chmod 755 . dtlsvpn
    expect refuses 2 "control-group: there is no group 'no-such'" ip netns exec server \
        dtlsvpnd --control server.sock --set control-group=no-such server/server.conf
    tunnel_start server
    expect not asks_as root

    sed -i '/^format/a control-group = daemon' server/server.conf
    control server reload
    expect asks_as daemon
    expect not asks_as bin

    sed -i 's/^control-group.*/control-group = no-such/' server/server.conf
    expect refuses 1 'keeping the old settings: control-group' dtlsvpn reload --control server.sock
    expect asks_as daemon
    sed -i '/^control-group/d' server/server.conf
    control server reload
    expect not asks_as daemon
}

# certify FILE NAME [OPTION OF openssl req...]
certify() {
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -utf8 -subj "/CN=$2" \
        -out "$1.crt" -keyout "$1.key" "${@:3}" 2>>setup.log
}

test_name_in_a_strangers_certificate_stays_text() {
    local name=$'a\ndtlsvpnd: forged\e[2J"}\xc2\x9b' issued=(-CA ca.crt -CAkey ca.key)
    needs openssl
    direct_network
    certify ca ca
    certify server server "${issued[@]}" -addext "subjectAltName=IP:$SERVER" -addext extendedKeyUsage=serverAuth
    certify stranger "$name" "${issued[@]}" -addext extendedKeyUsage=clientAuth
    tunnel_init --ca ca.crt --cert server.crt --key server.key
    tunnel_start server
    watch_events server
    wait_for is_refused_and_reported
    local escaped='subject "CN=a\0Adtlsvpnd: forged\1B[2J\22}\C2\9B"'
    expect grep -qF "$escaped" <(log_json server-events first.reason)
    expect grep -qF "$escaped" server.log
    expect not grep -q '[^[:print:]]' server.log server-events.log
}

is_refused_and_reported() {
    on client timeout 5 openssl s_client -dtls1_2 -connect "$SERVER:4433" -cert stranger.crt \
        -key stranger.key </dev/null || true
    within 1 logged server-events handshake_failed
}

run_tests "$@"
