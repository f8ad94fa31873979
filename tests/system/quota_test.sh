#!/usr/bin/env bash
# Quotas: what they count, what a spent one stops, and what outlasts the daemon.
. "$(dirname "$0")/common.sh"

readonly USAGE_FILE=$STATE_DIRECTORY/client.eth0.total.usage

# set_quotas VALUE...: in the client's profile.
set_quotas() {
    local value
    sed -i '/^quota =/d' client.conf
    for value; do
        sed -i "1i quota = $value" client.conf
    done
}

# quota_is FILTER: whether a jq condition holds for the client's first quota.
quota_is() {
    status_is client ".quotas[0] | $1"
}

# file_is FILTER
file_is() {
    jq -e "$1" "$USAGE_FILE" >/dev/null
}

# counted_bytes NAME HOST
counted_bytes() {
    on "$2" nft --json list counter inet "$1" seen | jq '.nftables[1].counter.bytes'
}

# has_counted_all CHECK: by quota_is or file_is, whether the count is what has passed the link. A
# datagram or two may have found its socket closed. A header missed in each would be 40 kB.
has_counted_all() {
    "$1" "$(counted_bytes up internet) + $(counted_bytes down router) - .used_bytes | fabs < 3000"
}

# Whether a download arrives whole, and the quota is then spent.
download_spends_quota() {
    transfers server client "$TUNNEL_CLIENT" 700000 || fail "the download broke"
    quota_is .spent
}

test_usage_is_every_outer_byte_and_outlasts_a_stop() {
    nat_network delay=1
    use_lab_dns
    tunnel_files --endpoint "$SERVER_NAME"
    set_quotas 'eth0 1GB'
    # Beyond the emulated link, where each datagram travels by itself.
    count up internet prerouting iifname != lo udp dport '{ 53, 4433 }'
    count down router prerouting udp sport '{ 53, 4433 }'
    tunnel_start server
    tunnel_start client
    wait_for quota_is '.used_bytes > 0' # by look-ups alone
    name_server "$SERVER6"
    await_tunnel
    expect transfers client server "$TUNNEL_SERVER" 500000
    expect transfers server client "$TUNNEL_CLIENT" 500000
    wait_for has_counted_all quota_is
    expect quota_is '.used_bytes > 1000000 and .limit_bytes == 1e9 and .link == "eth0" and
        [.spent, .period, .resets_at, .problem, .remedy] == [false, null, null, null, null]'

    stop_both
    expect has_counted_all file_is
}

test_traffic_leaves_a_spent_link_and_returns_when_the_quota_is_raised() {
    two_link_network
    tunnel_files
    set_quotas 'eth* 500kB'
    start_both
    await_links eth0 wlan0
    watch_events client
    wait_for download_spends_quota
    expect quota_is '.remedy | contains("dtlsvpn reload")'
    wait_for peer_is client '.state == "up" and [.paths[].interface] == ["wlan0"]'
    count used cable prerouting udp dport 4433
    expect transfers client server "$TUNNEL_SERVER" 100000
    black_hole wifi
    expect not reaches client "$TUNNEL_SERVER"
    wait_for peer_is client '.problem | contains("quota of eth* is spent, and no other link works")'
    expect not has_counted used cable

    set_quotas 'eth* 1GB'
    control client reload
    wait_for path_is eth0 active
    expect quota_is '.used_bytes >= 500000 and (.spent | not)'
    wait_for logged client-events '"event": "quota_available".*"quota": \{"link": "eth\*"'
    expect logged client 'the quota of eth\* has reached 80%'
    expect logged client 'the quota of eth\* is spent: [0-9]+ of 500000 bytes'
}

test_only_link_is_silent_once_spent_even_after_a_crash_until_its_file_is_deleted() {
    nat_network
    use_lab_dns
    name_server "$SERVER"
    tunnel_files --endpoint "$SERVER_NAME"
    set_quotas 'eth0 2MB'
    start_both
    set_sysctl server net.ipv4.tcp_wmem='4096 16384 262144' # what is left of it must not spend 2 MB
    spawn download - lab-transfer server client "$TUNNEL_CLIENT"
    wait_for logged server 'the client has closed the connection'
    count used router prerouting iifname lan meta l4proto udp
    expect peer_is client '.state == "connecting" and (.problem | contains("quota of eth0 is spent"))'
    wait_for file_is '.used_bytes >= 2000000'

    crash_daemon client
    tunnel_start client
    wait_for peer_is client '.problem | contains("quota of eth0 is spent")'
    expect quota_is '.spent'
    expect not has_counted used router

    crash download
    rm "$USAGE_FILE"
    control client reload
    await_tunnel
    expect has_counted used router
    expect logged client 'the quota of eth0 starts anew'
}

test_month_that_ends_brings_the_link_back() {
    local march_1=1835481600 # 2028
    nat_network
    tunnel_files
    set_quotas 'eth0 1MB/month'
    echo "{\"format\": 1, \"time\": $((march_1 - 86400)), \"used_bytes\": 1000000," \
        '"incomplete": false, "previous_start": 0, "previous_bytes": 0}' \
        >"$STATE_DIRECTORY/client.eth0.month.usage"
    count used router prerouting udp dport 4433
    shift_calendar $((march_1 - 3600 - EPOCHSECONDS))
    tunnel_start server
    LD_PRELOAD=$BUILD_DIR/tests/system/calendar.so CALENDAR_SHIFT=$LAB_DIR/calendar \
        ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS tunnel_start client
    wait_for peer_is client '.problem | contains("monthly quota of eth0 is spent")'
    expect quota_is ".period == \"month\" and .resets_at == $march_1"
    expect not has_counted used router

    shift_calendar $((march_1 + 1 - EPOCHSECONDS))
    await_tunnel
    expect logged client 'the monthly quota of eth0 is available again'
}

test_trouble_with_a_file_or_a_name_is_reported_and_stops_nothing() {
    nat_network
    tunnel_files
    set_quotas 'wwan0 1GB' 'eth0 1GB'
    echo '{"format": 1, "ti' | tee damaged >"$USAGE_FILE"
    start_both
    expect logged client "the usage file $USAGE_FILE is damaged"
    expect logged client 'there is no link wwan0'
    expect status_is client '.quotas[1].problem | contains("there is no link wwan0")'
    add_cable client wwan0 router spare
    wait_for status_is client '.quotas[1].problem == null'

    stop client
    expect cmp damaged "$USAGE_FILE.damaged"
    mkdir "$USAGE_FILE.new"
    tunnel_start client
    await_tunnel
    wait_for quota_is '.problem | contains("was damaged") and contains("cannot write")'
}

run_tests "$@"
