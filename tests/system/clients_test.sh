#!/usr/bin/env bash
# A server's clients over the years: adding, replacing and revoking them, when each was last seen,
# and the audit trail.
. "$(dirname "$0")/authority.sh"

# admin COMMAND [ARGUMENT...]: on the server's folder and its daemon.
admin() {
    dtlsvpn "$@" --dir server --control server.sock
}

# listed_as FILTER [OPTION...]: whether a jq condition holds for the first client in the list.
listed_as() {
    dtlsvpn list --dir server --json "${@:2}" | jq -e ".[0] | debug | $1" >/dev/null
}

# has_event FILTER
has_event() {
    [[ $(log_json server-events "any($1)") == true ]]
}

admin_reload() {
    dtlsvpn reload --control server.sock 2>>reload.log
}

reload_is_reported() {
    admin_reload && logged server-events reloaded
}

record_events() {
    watch_events server
    wait_for reload_is_reported
}

# expect_refusal PROFILE WHY: by a server that has just started.
expect_refusal() {
    cp "$1" client.conf
    tunnel_start server
    tunnel_start client
    wait_for logged server "client: handshake with .* failed: its key has been $2"
    stop_both
}

test_life_of_a_client_leaves_an_audit_trail() {
    direct_network
    tunnel_init
    tunnel_start server
    record_events
    admin add client --output old.conf 2>add.log
    expect logged add 'running server knows it'
    expect logged server 'client: added: address = 10.77.0.2 fd77::2; allow = routes$'
    cp old.conf client.conf
    tunnel_start client
    await_tunnel
    expect not logged client failed

    admin add client --replace --allow any --output new.conf 2>add.log
    expect logged add 'confirmed that the old key is shut out'
    expect logged server 'client: disconnected: its key has been replaced'
    wait_for has_event '.peer == "client" and .event == "handshake_failed" and
        .reason == "its key has been replaced" and .path.transport == "udp"'
    stop client
    cp new.conf client.conf
    tunnel_start client
    await_tunnel

    sed -i '1i keepalive = soon' server/server.conf
    expect not admin_reload
    sed -i 1d server/server.conf
    quietly admin revoke client
    stop server
    finish server-events
    expect test "$(log_json server-events 'map(select(.peer and .event != "handshake_failed").event |
        select(test("^client_|connected"))) | join(" ")')" = \
        'client_added connected client_replaced client_changed disconnected connected client_revoked disconnected'
    expect has_event '.event == "client_changed" and .reason == "allow = any (was routes)"'
    expect has_event '.event == "reload_failed" and (.reason | test("keepalive = soon"))'
    expect not has_event 'now - .time | . < 0 or . > 3600'

    # Both devices are still known by name after a restart.
    stop client
    expect_refusal new.conf revoked
    expect_refusal old.conf replaced
}

test_commands_find_the_server_and_add_fails_if_it_refuses() {
    private_defaults
    direct_network
    tunnel_init
    start server server dtlsvpnd server/server.conf
    wait_for on server dtlsvpn status
    tunnel_add client
    expect logged server 'client: added'
    expect listed_as '.state == "down"'

    sed -i '1i control-group = nosuchgroup' server/server.conf
    expect refuses 1 'other is added, but the running server has NOT confirmed that: .*nosuchgroup' \
        dtlsvpn add other --dir server
}

is_heard_again() {
    reaches client "$TUNNEL_SERVER" && peer_is server '.last_seen > .connected_since'
}

test_last_seen_outlasts_a_crash_and_a_stop() {
    local began=$EPOCHSECONDS seen
    direct_network
    tunnel_files
    tunnel_start server
    expect peer_is server '.connected_since == null and .last_seen == null'
    tunnel_start client
    await_tunnel
    local connected=".connected_since >= $began and .last_seen >= .connected_since and .last_seen <= now"
    expect peer_is server "$connected"
    expect peer_is client "$connected"
    expect listed_as ".connected and $connected and .paths[0].transport == \"udp\"" --control server.sock
    expect prints '^client .* up since 2' admin list
    expect prints '^  since    2' control server status

    wait_for listed_as ".last_seen >= $began and .state == null"
    crash_daemon server
    stop client
    tunnel_start server
    expect peer_is server ".last_seen >= $began and .connected_since == null"

    tunnel_start client
    await_tunnel
    wait_for is_heard_again
    seen=$(status server '.peers[0].last_seen')
    stop server
    expect listed_as ".last_seen >= $seen and (.connected | not)"
    expect prints '^client .* last seen 2' dtlsvpn list --dir server
    expect peer_is client ".last_seen >= $began"

    # Neither another server's client of that name has been seen, nor a new device.
    cp -a server other
    expect prints 'never seen' dtlsvpn list --dir other
    quietly dtlsvpn add client --dir server --replace --output new.conf
    expect listed_as '.last_seen == null'
}

test_replacing_under_a_ca_ends_the_old_certificate() {
    direct_network
    new_ca site
    site_init
    enrol client site -days 10
    start_both
    local ends
    ends=$(date -d "$(openssl x509 -in client.crt -noout -enddate | cut -d= -f2)" +%s)
    expect peer_is server ".certificate_expires == $ends"
    wait_for listed_as ".certificate_expires == $ends and .expires_soon"

    rm client.answer
    request client
    quietly admin add client --replace --request client.csr
    sign site client client
    expect logged server 'client: disconnected: its key has been replaced'
    wait_for logged server "client: handshake with .* its certificate is older than 'issued-from'"
    expect not reaches client "$TUNNEL_SERVER" -W 0.2
    stop client
    rm client.conf
    accept client --cert client.crt
    tunnel_start client
    await_tunnel
    expect listed_as '.days_left.certificate >= 99 and (.expires_soon | not)' --control server.sock
}

# is_queued COUNT: whether so many connections wait for the server to accept them.
is_queued() {
    on server ss --unix --listening --no-header | awk -v count="$1" '/server.sock/ && $3 == count' | grep -q .
}

test_crowds_of_commands_succeed_and_an_evicted_reader_fails() {
    direct_network
    tunnel_init
    tunnel_start server
    record_events
    local i commands=()
    signal server STOP
    for i in {1..40}; do
        admin_reload &
        commands+=($!)
    done
    wait_for is_queued 40
    signal server CONT
    for i in "${commands[@]}"; do
        expect wait "$i"
    done

    expect running server-events
    for i in {1..64}; do
        spawn "reader-$i" - dtlsvpn events --control server.sock
    done
    finish server-events 1
    expect logged server-events 'dropped this reader of its events: there are too many'
}

run_tests "$@"
