#!/usr/bin/env bash
# The programs that run when a peer comes up, moves or goes down.
. "$(dirname "$0")/common.sh"
. "$(dirname "$0")/system_folder.sh"

# script FILE COMMAND...
script() {
    printf '%s\n' '#!/bin/bash' "${@:2}" >"$1"
    chmod +x "$1"
}

# A hook with a name that a shell would trip over, which logs its environment as ROLE-hooks.
readonly RECORDER="record; \$(it)"
make_recorder() {
    touch {client,server}-hooks.log
    # shellcheck disable=SC2016
    script "$RECORDER" 'jq -nc --arg links "$(ip -brief address)" --arg fds "$(ls -l /proc/$$/fd)" \
        "\$ENV + {\$links, \$fds}" >>"$DTLSVPN_ROLE-hooks.log"'
    HOOKS=(--set=on-{up,down,handover}"=$LAB_DIR/$RECORDER")
}

# hook_ran HOST EVENT [FILTER]
hook_ran() {
    [[ $(log_json "$1-hooks" "any(.DTLSVPN_EVENT == \"$2\" and (${3:-true}))") == true ]]
}

# ups_and_downs_are HOST WORDS
ups_and_downs_are() {
    [[ $(log_json "$1-hooks" 'map(.DTLSVPN_EVENT) - ["handover"] | join(" ")') == "$2" ]]
}

test_hooks_are_told_the_facts_and_nothing_else() {
    two_link_network
    tunnel_init --route "$SERVER_SITE" --route 127.1.0.0/16 # which the client refuses
    tunnel_add client --subnet "$CLIENT_SITE"
    make_recorder
    SECRET=1 start_both "${HOOKS[@]}"
    local both='.DTLSVPN_INTERFACE == "dtlsvpn0" and .DTLSVPN_ADDRESSES == "10.77.0.2 fd77::2" and
        .SECRET == null and (.fds | test("socket|anon_inode|forwarding") | not)'
    wait_for hook_ran client up "$both"' and .DTLSVPN_PEER == "server" and
        .DTLSVPN_REMOTE == "203.0.113.1:4433" and .DTLSVPN_ROUTES == "10.2.0.0/24" and
        (.links | test("dtlsvpn0.*10.77.0.2/16"))'
    wait_for hook_ran server up "$both"' and .DTLSVPN_PEER == "client" and
        .DTLSVPN_SUBNETS == "10.1.0.0/24" and .DTLSVPN_LOCAL == "203.0.113.1:4433"'

    await_links eth0 wlan0
    ip -n client link delete eth0
    wait_for hook_ran client handover '.DTLSVPN_OLD_LINK == "eth0" and .DTLSVPN_LINK == "wlan0" and
        (.DTLSVPN_CAUSE | test("^(link_gone|no_carrier|no_answer)$"))'
    wait_for hook_ran server handover '(.DTLSVPN_OLD_REMOTE | test("^198.18.1.2:")) and
        (.DTLSVPN_REMOTE | test("^198.18.2.2:"))'

    dtlsvpn revoke client --dir server
    wait_for hook_ran server down "$both"' and (.DTLSVPN_REASON | test("revoked"))'
    wait_for hook_ran client down
}

test_each_up_has_its_down_however_the_daemon_ends() {
    direct_network
    tunnel_init
    tunnel_add client
    make_recorder
    start_both "${HOOKS[@]}"
    wait_for hook_ran client up
    control client down
    expect ups_and_downs_are client 'up down'
    finish client
    wait_for ups_and_downs_are server 'up down'

    tunnel_start client
    wait_for ups_and_downs_are server 'up down up'
    kill -KILL "$(worker_of server)"
    finish server 1
    expect ups_and_downs_are server 'up down up down'
    expect hook_ran server down '.DTLSVPN_REASON == "the daemon has failed"'
}

test_hook_that_hangs_holds_up_only_its_own_peer_and_is_killed() {
    nat_network
    add_client guest hotel
    tunnel_files
    tunnel_add guest
    # shellcheck disable=SC2016
    script server/up '[[ $DTLSVPN_PEER == guest ]] || { sleep 200 & echo $! >sleeper; wait; }' \
        'echo "$DTLSVPN_PEER is up"'
    # shellcheck disable=SC2016
    script server/down 'echo "$DTLSVPN_PEER is down"' 'exit 3'
    tunnel_start server --set on-up=up --set on-down=down
    tunnel_start client
    wait_for test -s sleeper
    tunnel_start guest
    await_tunnel
    stop client
    wait_for logged server '^client is down'
    wait_for logged server 'client: the hook .*/down has failed with status 3'
    expect test "$(grep -Eo 'is up$|takes too long|is down$' server.log | paste -sd ,)" = \
        'is up,takes too long,is down'
    wait_for has_ended "$(<sleeper)"
}

test_hook_that_cannot_run_is_reported_and_a_reload_mends_it() {
    direct_network
    tunnel_files
    echo 'touch ran-in-a-shell' >server/up
    chmod +x server/up
    sed -i '/^format/a on-up = up' server/server.conf
    start_both
    wait_for logged server 'cannot run the hook .*/server/up: .*must begin with #!'
    expect test ! -e ran-in-a-shell

    script server/down 'touch went-down'
    sed -i '/^format/a on-down = down' server/server.conf
    control server reload
    stop client
    wait_for test -e went-down
}

test_received_profile_runs_its_hooks_only_with_leave() {
    local hook
    direct_network
    tunnel_files
    script up.sh 'touch ran'
    for hook in on-up on-down on-handover; do
        sed "1i $hook = up.sh" client.conf >received.conf
        expect refuses 2 "'$hook' would .*up.sh.*--allow-hooks" dtlsvpnd --check received.conf
    done
    echo secret >passphrase
    dtlsvpn seal received.conf --passphrase-file passphrase 2>>setup.log
    expect refuses 2 "'on-handover'" dtlsvpnd --check --passphrase-file passphrase received.conf

    start_both
    sed -i '1i on-down = up.sh' client.conf
    expect refuses 1 "keeping the old settings.*'on-down'" dtlsvpn reload --control client.sock
    stop client
    sed -i '1s/down/up/' client.conf
    expect refuses 2 "'on-up'.*--allow-hooks" ip netns exec client dtlsvpnd client.conf
    expect refuses 2 "'on-up'" dtlsvpnd --check --set on-down=up.sh client.conf
    expect prints '^A valid' dtlsvpnd --check --set ' On-Up = mine.sh' client.conf
    expect test ! -e ran

    tunnel_start client --allow-hooks
    wait_for test -e ran
    control client reload
}

test_only_the_system_folder_is_trusted_and_no_way_out_of_it() {
    direct_network
    tunnel_files
    script up.sh true
    private_system_folder
    sed -i '1i on-up = up.sh' client.conf
    cp -p client.conf up.sh "$SYSTEM"
    expect prints '^A valid' dtlsvpnd --check "$SYSTEM/client.conf"
    expect prints '^A valid' env -C "$SYSTEM" dtlsvpnd --check client.conf
    ln -s "$SYSTEM/client.conf" link.conf # whose up.sh would be the one here
    ln -s "$LAB_DIR" "$SYSTEM/out"
    expect refuses 2 "'on-up'" dtlsvpnd --check link.conf
    expect refuses 2 "'on-up'" dtlsvpnd --check "$SYSTEM/out/client.conf"
    expect refuses 2 "'on-up'" dtlsvpnd --check "$SYSTEM/../../../..$LAB_DIR/client.conf"
}

test_received_file_has_no_other_way_to_roots_powers() {
    local tcti
    direct_network
    tunnel_files
    sed '1i control-group = root' client.conf >received.conf
    expect refuses 2 "'control-group' would .*--allow-hooks" dtlsvpnd --check received.conf
    for tcti in device:/dev/null device:/dev/tpm0/../null "swtpm:path=$LAB_DIR/tpm" mssim; do
        sed "1i tcti = $tcti" client.conf >received.conf
        expect refuses 2 "'tcti' would .*--allow-hooks" dtlsvpnd --check received.conf
        expect refuses 2 "'tcti' would .*--tcti" \
            ip netns exec client dtlsvpn-ping -c 1 --profile received.conf
    done
    sed '1i tcti = device:/dev/tpmrm0' client.conf >received.conf
    expect prints '^A valid' dtlsvpnd --check received.conf

    sed -i '1i on-up = /bin/true' server/server.conf
    expect prints '^A valid' dtlsvpnd --check server/server.conf
    cp -p server/{server,laptop}.conf
    expect refuses 2 "'on-up'" dtlsvpnd --check server/laptop.conf
    ! chown nobody server/server.conf 2>/dev/null ||
        expect refuses 2 "'on-up'" dtlsvpnd --check server/server.conf
}

run_tests "$@"
