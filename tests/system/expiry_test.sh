#!/usr/bin/env bash
# Certificates and CRLs that run out, under daemons whose calendar jumps ahead.
. "$(dirname "$0")/authority.sh"

readonly LONG_AGO=(-crl_lastupdate 20200101000000Z -crl_nextupdate 20200201000000Z)

# set_day DAYS: for the programs that `in_future` starts, it is that many days from now.
set_day() {
    shift_calendar $(($1 * DAY))
}

in_future() {
    LD_PRELOAD=$BUILD_DIR/tests/system/calendar.so CALENDAR_SHIFT=$LAB_DIR/calendar \
        ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS "$@"
}

# warnings_on DAY FILE: what is warned of then, on one line.
warnings_on() {
    set_day "$1"
    in_future dtlsvpnd --check "$2" 2>&1 |
        sed -En 's/.*warning: layer 1: (.*) on [0-9-]{10} [0-9:]{5} UTC; .*/\1;/p' | tr -d '\n'
}

test_warning_comes_in_the_last_quarter_of_a_life_and_at_most_90_days_ahead() {
    direct_network
    new_ca site
    site_init
    enrol client
    local crl='the CRL of /CN=site' own="this end's certificate /CN"
    expect test "$(warnings_on 29 server/server.conf)" = ''
    expect test "$(warnings_on 31 server/server.conf)" = "$crl expires;"
    expect test "$(warnings_on 76 server/server.conf)" = "$own=$SERVER_NAME expires;$crl has expired;"
    expect test "$(warnings_on 74 client.conf)" = ''
    expect test "$(warnings_on 909 client.conf)" = "$own=client has expired;"
    expect test "$(warnings_on 911 client.conf)" = "$own=client has expired;the CA /CN=site expires;"
}

warned_twice() {
    (($(grep -c 'the CRL of /CN=site expires' server.log) == 2))
}

test_server_that_has_run_for_weeks_warns_daily_and_ends_an_expired_clients_connection() {
    direct_network
    new_ca site
    site_init
    enrol client site -days 35
    tunnel_start client
    set_day 0
    in_future tunnel_start server
    await_tunnel
    expect not logged server warning

    set_day 31
    wait_for logged server 'warning: layer 1: the CRL of /CN=site expires on '
    set_day 33
    wait_for warned_twice
    expect server_sees client up
    set_day 36
    wait_for logged server 'client: disconnected: its certificate has expired'
    wait_for logged server 'clock says .* its certificate has expired on .* \(name "client"\)'
}

test_both_ends_say_that_the_crl_has_expired_until_there_is_a_new_one() {
    direct_network
    new_ca site
    site_init
    enrol client
    publish_crl site "${LONG_AGO[@]}"
    tunnel_start server
    tunnel_start client
    wait_for logged server 'warning: .*the CRL of /CN=site has expired on 2020-02-01 00:00 UTC'
    wait_for logged server 'handshake with .* failed: .*CRL has expired'
    wait_for logged client 'its CRL has expired'

    # From a CA whose clock is ahead.
    publish_crl site -crl_lastupdate "$(date -ud '1 hour' +%Y%m%d%H%M%SZ)"
    await_tunnel
}

test_crl_that_expires_ends_no_connection() {
    direct_network
    new_ca site
    site_init
    enrol client
    tunnel_start server
    tunnel_start client --set renew-keys=1s
    await_tunnel
    publish_crl site "${LONG_AGO[@]}"
    wait_for logged client 'its CRL has expired'
    wait_for reaches client "$TUNNEL_SERVER"
    expect not logged client disconnected
}

test_client_is_told_of_its_own_expiry_and_renews_from_its_old_profile() {
    direct_network
    new_ca site
    site_init
    enrol client site -startdate 20200101000000Z -enddate 20200201000000Z
    tunnel_start server
    tunnel_start client
    wait_for logged client "warning: .*this end's certificate /CN=client has expired"
    wait_for problem_is client 'certificate, which has expired'
    stop client

    mv client.conf client.answer
    request client
    sign site client client
    accept client --cert client.crt
    tunnel_start client
    await_tunnel
}

test_a_clock_that_is_five_years_off_is_named_at_both_ends() {
    direct_network
    new_ca site
    site_init
    enrol client
    local days year
    local -A verdict=([1826]='has expired on' [-1826]='is not valid until')
    for days in 1826 -1826; do
        set_day $days
        year=$(date -ud "$days days" +%Y)
        tunnel_start server
        in_future tunnel_start client
        wait_for problem_is client "this machine's clock says $year-.* ${verdict[$days]} .*set the clock"
        wait_for logged server "handshake with .* failed: .*check the client's clock"
        expect not logged server 'profile|renew'
        expect not in_future on client dtlsvpn-ping -c 1 -W "$PATIENCE" --profile client.conf 2>ping.log
        expect logged ping "this machine's clock says $year-"
        stop_both

        in_future tunnel_start server
        tunnel_start client
        wait_for logged server "handshake with .* failed: .*this server's clock.* says $year-"
        wait_for problem_is client 'its clock is wrong'
        stop_both
    done
}

run_tests "$@"
