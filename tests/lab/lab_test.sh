#!/usr/bin/env bash
# The lab itself: other tests and all figures are only as good as its faults and its instruments.
. "$(dirname "$0")/lab.sh"

# Prints the address and port from which the server sees the client's port 5000.
seen_as() {
    # The program reads the datagram, or socat would fail if it ended before that was written.
    spawn listener server socat -u UDP4-RECVFROM:7 \
        SYSTEM:'read -r _; printenv SOCAT_PEERADDR SOCAT_PEERPORT'
    wait_for knock
    finish listener
    paste -sd: listener.log
}

knock() {
    on client socat -u - "UDP4-SENDTO:$SERVER:7,bind=:5000" <<<knock
    logged listener .
}

# holds FILTER COMMAND...: a jq condition, on what the command prints.
holds() {
    "${@:2}" | tee /dev/stderr | jq -e "$1"
}

linked_pair() {
    add_host a b
    add_link wire a tun0 b tun0 "$@"
    add_address a tun0 192.0.2.1/24
    add_address b tun0 192.0.2.2/24
}

test_nat_changes_its_port_and_its_address() {
    needs socat
    nat_network
    wait_for reaches client "$SERVER6"
    expect test "$(seen_as)" = 198.18.1.2:5000
    rebind router
    expect grep -x '198.18.1.2:101..' <<<"$(seen_as)"
    change_public_address router
    expect grep "^$(public_address router):" <<<"$(seen_as)"
    expect test "$(public_address router)" = 198.18.1.3
    wait_for reaches client "$SERVER6"
}

test_nat_forgets_an_idle_flow() {
    nat_network
    nat_timeout router 2
    start stream - lab-stream client 192.168.1.2 server "$SERVER" down=0
    wait_for not nat_is_empty router
    stop stream
    wait_for nat_is_empty router
}

test_failed_link_keeps_its_route() {
    three_link_network
    black_hole cable
    expect not reaches client "$SERVER"
    mend cable
    wait_for reaches client "$SERVER"
    unplug cable
    expect not reaches client "$SERVER"
    expect grep 'dev eth0' <<<"$(ip -n client route get "$SERVER")"
    unlease cable
    wait_for reaches client "$SERVER"
}

test_link_delays_and_limits_size_one_way() {
    linked_pair delay=50 up-mtu=1300
    wait_for reaches a 192.0.2.2 -s 1272
    expect grep -E 'time=[0-9]{3}' <<<"$(on a ping -c 1 192.0.2.2)"
    expect not reaches a 192.0.2.2 -s 1273
    expect holds '.up.dropped == 1 and .down.dropped == 0' link_counts wire .
    expect not set_link wire loss=101
}

test_link_limits_the_rate_of_a_transfer() {
    linked_pair rate=8 queue=20
    expect holds '.bytes == 500000 and .mbit_s < 8' lab-transfer a b 192.0.2.2 bytes=500000
    expect holds '.bytes > 500000 and .queue_peak_ms <= 20' link_counts wire .up
}

test_link_logs_what_it_delivers_of_a_transfer_that_the_receiver_opens() {
    linked_pair --log up.bytes --log down.bytes rate=8 queue=20
    on a nft 'add table ip t; add chain ip t c { type filter hook input priority 0; };
        add rule ip t c tcp flags == syn drop'
    expect holds '.bytes == 500000' lab-transfer b a 192.0.2.2 bytes=500000 pull=1
    expect holds 'last > 400000' jq -s . down.bytes
    expect holds 'last < 100000' jq -s . up.bytes
}

test_link_follows_a_trace_and_overflows_a_buffer_of_bytes() {
    echo 6 >trace # 1500 bytes every 6 ms are 2 Mbit/s
    linked_pair up-trace=trace buffer=6000
    expect holds '.mbit_s < 2.1' lab-transfer a b 192.0.2.2 bytes=100000
    expect holds '.overflowed > 0 and .overflowed == .dropped' link_counts wire .up
    expect not set_link wire trace=missing
}

test_link_lets_packets_overtake_one_that_is_reordered() {
    linked_pair up-reorder=100 reorder-delay=60000
    expect not reaches a 192.0.2.2 -W 0.1
    set_link wire reorder=0
    wait_for reaches a 192.0.2.2
    expect holds '.dropped == 0' link_counts wire .up
}

test_link_drops_in_an_outage_and_beyond_a_policer() {
    linked_pair outage=60000
    expect not reaches a 192.0.2.2 -W 0.1
    set_link wire outage=0 police=1 police-burst=1000
    wait_for reaches a 192.0.2.2
    expect not reaches a 192.0.2.2 -W 0.1 -s 1000
    expect holds '.policed > 0 and .dropped > .policed' link_counts wire .up
}

test_daemon_with_a_fast_clock_sees_a_longer_round_trip() {
    nat_network delay=10
    tunnel_init
    tunnel_add client
    tunnel_start server
    drifting 1000000 tunnel_start client
    wait_for status_is client '.peers[0].paths[0].rtt_ms != null'
    expect status_is client '.peers[0].paths[0].rtt_ms >= 39'
    wait_for reaches client "$TUNNEL_SERVER"
}

test_transfer_fails_when_bytes_are_missing() {
    linked_pair mtu=500
    expect not lab-transfer a b 192.0.2.2 bytes=500000 seconds=0.5
}

test_flood_counts_only_what_arrives() {
    linked_pair rate=8 queue=20
    wait_for holds '.mbit_s < 8.5 and .reads == .received' \
        lab-flood a b 192.0.2.2 size=1000 warm-up=0 seconds=0.5
    set_link wire rate=0 up-loss=50
    wait_for holds '.lost > 0' lab-flood a b 192.0.2.2 warm-up=0 seconds=0.5
    set_link wire up-loss=100
    expect not lab-flood a b 192.0.2.2 warm-up=0 seconds=0.1
}

test_flood_with_offload_moves_whole_bursts() {
    direct_network
    wait_for holds '.received == 32 * .reads' \
        lab-flood client server "$SERVER" offload=1 warm-up=0 seconds=0.5
}

test_stream_counts_what_was_lost_and_duplicated() {
    linked_pair down-loss=20
    on a nft 'add table ip t; add chain ip t c { type filter hook output priority 0; };
        add rule ip t c udp length 168 @th,64,32 7 dup to 192.0.2.2'
    set_sysctl b net.ipv6.conf.all.disable_ipv6=1
    local before
    before=$(link_counts wire .down.dropped)
    lab-stream a 192.0.2.1 b 192.0.2.2 seconds=1 >stream.log
    expect result_is stream '.up | .lost == 0 and .duplicated == 1 and .recovered'
    expect result_is stream ".down.lost == $(link_counts wire .down.dropped) - $before"
    expect result_is stream '.down | .lost > .sent / 10 and .lost < .sent / 3'
}

test_stream_counts_what_was_reordered_and_late() {
    linked_pair up-reorder=20 reorder-delay=900
    lab-stream a 192.0.2.1 b 192.0.2.2 seconds=0.5 deadline=850 >stream.log
    expect result_is stream '.up | all(.reordered, .late; . > 5) and .reordered < .sent / 2'
    expect result_is stream '.down.reordered == 0 and .down.late < .up.late'
}

test_bound_adds_the_rates_and_takes_the_first_copy() {
    local stalling='rate=8 delay=40 stall=1100 stall-after=1000'
    expect holds '.up | .mbit_s == 7.12 and (.late_percent | round) == 10' lab-bound to=10 -- "$stalling"
    expect holds '.up == {mbit_s: 9.12, late_percent: 0} and .down.late_percent > 9' \
        lab-bound to=10 -- "$stalling" 'rate=2 down-delay=200'
}

test_stream_reports_a_gap_that_never_ends() {
    linked_pair delay=1
    start stream - lab-stream a 192.0.2.1 b 192.0.2.2 patience=1
    wait_for logged stream flowing
    set_link wire up-loss=100
    stop stream
    expect result_is stream '.up.gap_ms > 500 and (.up.recovered | not) and .down.recovered'
}

test_statistics_agree_with_the_t_table() {
    # For 1 to 10 the standard error is 0.9574 and t is 2.262; for 0 and 2 they are 1 and 12.71.
    expect holds '.mean == 5.5 and .median == 5.5 and .interval == 2.166' lab-stats <(seq 10)
    expect holds '.interval == 12.71' lab-stats <(seq 0 2 2)
    expect holds '. == {mbit_s: 2, first_ms: 1000, gap_ms: 2000}' \
        lab-stats <(printf '%s\n' '9 1e6' '11 1.5e6' '13 2e6') from=10 to=14
    expect diff <(printf '%s\n' '1.000 2.000' '3.000 4.000') \
        <(lab-stats <(printf '%s\n' '9 1e6' '11 1.5e6' '13 2.5e6') from=10 to=14 step=2)
}

daemon_dies() {
    start daemon - true
    wait_for false
}

daemon_stops_badly() {
    start daemon - sleep 60
}

daemon_has_a_report() {
    spawn daemon - echo 'ERROR: AddressSanitizer'
    finish daemon
}

command_fails() {
    false
    true
}

test_runner_fails_a_test_for_each_kind_of_fault() {
    local fault
    for fault in daemon_dies daemon_stops_badly daemon_has_a_report command_fails; do
        expect not bash "$LAB_SCRIPT" "$fault" >>runner.out
    done
    for fault in 'daemon has died' 'status 143' 'a sanitizer reported' 'lab_test.sh:[0-9]*: false'; do
        expect grep "^# failed: .*$fault" runner.out
    done
}

run_tests "$@"
