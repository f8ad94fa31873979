#!/usr/bin/env bash
# `dtlsvpn import`: installing a profile that has come from elsewhere.
. "$(dirname "$0")/sealing.sh"
. "$(dirname "$0")/system_folder.sh"

# Makes inbox/laptop.conf, and an empty $SYSTEM that only the lab sees.
receive() {
    direct_network
    tunnel_init
    tunnel_add client "$@"
    mkdir inbox
    mv client.conf inbox/laptop.conf
    private_system_folder
}

add_hook() {
    printf '%s\n' '#!/bin/sh' "touch $LAB_DIR/ran" >inbox/up.sh
    chmod +x inbox/up.sh
    sed -i '1i On-Up = up.sh' inbox/laptop.conf
}

import() {
    dtlsvpn import "$@" >shown.log 2>steps.log
}

# connects NAME [OPTION...]: as the unit would run it, with the inbox gone.
connects() {
    rm -rf inbox
    tunnel_start server
    start client client dtlsvpnd --control "$LAB_DIR/client.sock" "${@:2}" "$SYSTEM/$1.conf"
    await_tunnel
}

test_import_shows_the_profile_and_installs_it_without_its_hooks() {
    receive --full-tunnel --subnet "$CLIENT_SITE"
    add_hook
    sed -i $'1i control-group = \e[2Jusers\\ntcti = device:/dev/null\\nkill-switch = on' inbox/laptop.conf
    sed -i '1i multipath = bond\nquota = wwan* 1.5GB/month' inbox/laptop.conf
    chmod 666 inbox/laptop.conf
    (umask 0 && import inbox/laptop.conf)
    expect logged shown "connects to +$SERVER:4433"
    expect logged shown 'full tunnel +on'
    expect logged shown 'kill switch +on'
    expect logged shown 'multipath +bond'
    expect logged shown 'quota +wwan\* may carry 1.5 GB/month'
    expect logged shown 'subnets: '
    expect logged shown 'left out +on-up = up.sh; --allow-hooks'
    expect logged shown 'left out +control-group = \?\[2Jusers'
    expect logged shown 'left out +tcti'
    expect logged steps 'systemctl enable --now dtlsvpnd@laptop$'
    expect prints '^600$' stat -c %a "$SYSTEM/laptop.conf"
    expect not grep -Eiq '^(on-|control-group|tcti)' "$SYSTEM/laptop.conf"
    connects laptop
    expect prints 'dev dtlsvpn0' ip -n client route get 192.0.2.1
    stop client
    expect test ! -e ran
}

test_allowed_hook_is_copied_and_runs() {
    receive
    add_hook
    import inbox/laptop.conf office --allow-hooks
    expect logged shown 'allowed as root +on-up = up.sh'
    expect prints '^700$' stat -c %a "$SYSTEM/office.on-up"
    connects office
    wait_for test -e ran
}

test_files_beside_the_profile_and_files_from_windows_are_taken_in() {
    needs iconv openssl
    direct_network
    mkdir -p inbox/keys
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ca \
        -out inbox/ca.crt -keyout ca.key 2>>setup.log
    local end usage
    for end in server client; do
        usage=extendedKeyUsage=${end}Auth
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$end" \
            -CA inbox/ca.crt -CAkey ca.key -addext "$usage" -addext basicConstraints=CA:FALSE \
            -addext "subjectAltName=DNS:$end.test" -out "$end.crt" -keyout "$end.key" 2>>setup.log
    done
    tunnel_init --ca "$LAB_DIR/inbox/ca.crt" --cert "$LAB_DIR/server.crt" --key "$LAB_DIR/server.key"
    cp inbox/ca.crt .
    sed -i 's|/inbox/ca.crt|/ca.crt|' server/server.conf
    tunnel_add client
    mv client.{crt,key} inbox/keys
    printf '%s\r\n' 'format = 1' 'role = client' "endpoint = $SERVER" 'ca = ca.crt' \
        'server-name = server.test' 'certificate = keys/client.crt' 'key = keys/client.key' |
        iconv -t UTF-16 >inbox/Laptop.conf.txt
    private_system_folder
    import inbox/Laptop.conf.txt
    expect prints '^role = client$' cat "$SYSTEM/Laptop.conf"
    connects Laptop
}

test_sealed_profile_stays_sealed_with_its_hooks_left_out() {
    make_files
    receive
    dtlsvpn seal inbox/laptop.conf --passphrase-file right --output inbox/plain.conf 2>>setup.log
    add_hook
    dtlsvpn seal inbox/laptop.conf --passphrase-file right 2>>setup.log
    expect refuses 2 'wrong passphrase' dtlsvpn import inbox/laptop.conf --passphrase-file wrong

    import - unchanged --passphrase-file right <inbox/plain.conf
    expect cmp inbox/plain.conf "$SYSTEM/unchanged.conf"
    import inbox/laptop.conf --passphrase-file right
    expect logged shown 'left out +on-up'
    expect logged steps 'systemd-creds encrypt'
    expect not grep -rq 'PRIVATE KEY' "$SYSTEM"
    connects laptop --passphrase-file right
    stop client
    expect test ! -e ran
}

test_profile_that_is_sealed_to_a_tpm_keeps_that_lock() {
    receive
    boot laptop
    add_hook
    dtlsvpn seal inbox/laptop.conf --tpm --pcrs 7 2>>setup.log
    import inbox/laptop.conf
    expect prints '^A valid' dtlsvpnd --check "$SYSTEM/laptop.conf"
    measure 7 1
    expect not dtlsvpnd --check "$SYSTEM/laptop.conf" 2>check.log
    expect logged check PCR
}

test_what_cannot_be_imported_leaves_nothing_behind() {
    receive
    import inbox/laptop.conf
    cp "$SYSTEM/laptop.conf" first
    add_hook
    expect refuses 1 'exists, and is never overwritten' dtlsvpn import inbox/laptop.conf
    expect refuses 2 "a server's file" dtlsvpn import server/server.conf office
    expect refuses 2 "cannot be a profile's name" dtlsvpn import inbox/laptop.conf ../office
    expect refuses 2 "cannot be a profile's name" dtlsvpn import inbox/laptop.conf server
    expect refuses 2 "unexpected argument 'b'" dtlsvpn import inbox/laptop.conf a b
    expect refuses 2 'No such file' dtlsvpn import inbox/office.conf
    : >inbox/empty.conf
    expect refuses 2 'is this a dtlsvpn file' dtlsvpn import inbox/empty.conf

    sed -i '1i on-down = missing.sh' inbox/laptop.conf
    expect not import inbox/laptop.conf office --allow-hooks
    expect logged steps 'missing.sh: No such file'
    expect test "$(ls -A "$SYSTEM")" = laptop.conf
    expect cmp first "$SYSTEM/laptop.conf"
}

run_tests "$@"
