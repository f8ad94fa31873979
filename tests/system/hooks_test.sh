#!/usr/bin/env bash
# The programs that run when a peer comes up, moves or goes down.
. "$(dirname "$0")/common.sh"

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
    kill -KILL "$(carrier_of server)"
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

run_tests "$@"
