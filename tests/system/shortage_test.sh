#!/usr/bin/env bash
# Memory runs out once, at each place in turn, between a daemon's start and its first packet. It
# must say so and end, or else carry on. SHORTAGE_IN_LIBRARIES=1 tries far more places: shortage.c.
. "$(dirname "$0")/common.sh"

has_settled() {
    ! running "$1" || { logged client ': connected' && reaches client "$TUNNEL_SERVER" -W 0.1; }
}

# spawn_daemon HOST [VARIABLE=VALUE...]
spawn_daemon() {
    local file=$1.conf
    [[ $1 != server ]] || file=server/server.conf
    spawn "$1" "$1" env "${@:2}" dtlsvpnd --control "$1.sock" "$file"
}

# run_short HOST: one life of that daemon. Adds to `faults` what is wrong with it.
run_short() {
    local status=0
    printf y 1<>ledger
    spawn_daemon "$1" LD_PRELOAD="$BUILD_DIR/tests/system/shortage.so" SHORTAGE_LEDGER=ledger \
        ASAN_OPTIONS="verify_asan_link_order=0:$ASAN_OPTIONS"
    if [[ $1 == server ]]; then
        until ! running server || [[ -n $(on server ss -Hlun) ]]; do sleep 0.01; done
        ! running server || spawn_daemon client
    fi
    within "$PATIENCE" has_settled "$1" || echo "neither ended nor connected" >>"$1.log"
    signal "$1" TERM 2>/dev/null || true
    wait "${PID[$1]}" || status=$?
    unset "PID[$1]"
    if [[ $1 == server ]] && running client; then
        wait_for control client status # before that, a signal would just kill it
        stop client
    fi

    if ((status > 2)) || logged "$1" 'by signal|neither ended|Sanitizer|runtime error' ||
        { ((status > 0)) && ! logged "$1" '^dtlsvpnd: '; }; then
        { echo "status $status after:" && cat "$1.log"; } >>faults
    fi
    cat "$1.log" >>lives
    rm -f "$1.log" "$1".*.log client*.log
}

# survives_each_shortage HOST
survives_each_shortage() {
    local sites=-1
    until [[ $(head -c 1 ledger | tr -d '\0') == y ]]; do
        run_short "$1"
        sites=$((sites + 1))
    done
    echo "$sites sites"
    [[ ! -e faults ]] || fail "$(<faults)"
    expect test "$sites" -ge 30
    expect grep -q 'out of memory' lives
}

prepare() {
    direct_network
    tunnel_init --route "$SERVER_SITE"
    tunnel_add client --subnet "$CLIENT_SITE"
    truncate --size 64K ledger
}

test_client_survives_a_shortage_at_each_site() {
    prepare
    tunnel_start server
    survives_each_shortage client
}

test_server_survives_a_shortage_at_each_site() {
    prepare
    survives_each_shortage server
}

run_tests "$@"
