#!/usr/bin/env bash
# What one client's traffic may cost another. tools/fairness measures it under a real flood.
. "$(dirname "$0")/common.sh"

two_clients() {
    nat_network
    add_client other other-router
    tunnel_init
    tunnel_add client
    tunnel_add other "$@"
    start_both
    tunnel_start other
    await_tunnel other
}

# burst COUNT: so many datagrams for `other`, while the server stands still.
burst() {
    kill -s STOP "$(worker_of server)"
    head -c $(($1 * 1000)) /dev/zero | on server socat -u -b 1000 - UDP-SENDTO:10.77.0.3:9
    kill -s CONT "$(worker_of server)"
}

test_burst_for_one_client_costs_another_nothing_and_an_overflow_shows_in_status() {
    needs socat
    two_clients
    stream_start
    burst 4000
    expect_whole_stream
    expect status_is server '.drops.tun_overflow == 0'
    burst 12000
    expect status_is server '.drops.tun_overflow > 3000'
    expect prints 'dropped: .*tun_overflow' control server status
}

test_client_whose_link_takes_nothing_more_holds_up_nobody() {
    needs socat tc
    two_clients
    tc -n server qdisc add dev eth0 root handle 1: htb default 1
    tc -n server class add dev eth0 parent 1: classid 1:1 htb rate 1gbit quantum 1500
    tc -n server class add dev eth0 parent 1: classid 1:2 htb rate 100kbit quantum 1500
    tc -n server qdisc add dev eth0 parent 1:2 pfifo limit 100000
    on server nft "add table ip slow; add chain ip slow out { type filter hook output priority 0; };
        add rule ip slow out ip daddr $(public_address other-router) meta priority set 1:2"
    stream_start
    for _ in 1 2 3 4 5; do
        burst 4000
        wait_for reaches client "$TUNNEL_SERVER"
    done
    expect_whole_stream
    expect status_is server '.drops.send_failed == 0'
}

test_rate_in_a_clients_file_reaches_both_ends_and_follows_the_file() {
    two_clients --rate '8 Mbit/s'
    expect logged setup 'limited to 8Mbit/s each way'
    expect status_is server '[.peers[].rate_mbit] == [null, 8]'
    expect prints 'rate +at most 8 Mbit/s each way' control other status
    lab-transfer other server "$TUNNEL_SERVER" bytes=500000 >up.log
    lab-transfer server other 10.77.0.3 bytes=500000 >down.log
    expect result_is up '.mbit_s < 9'
    expect result_is down '.mbit_s < 9'

    sed -i 's/^rate = .*/rate = unlimited/' server/clients/other.conf
    control server reload >/dev/null
    wait_for peer_is other '.rate_mbit == null and .handshakes == 1'
    expect logged server 'other: changed: rate = unlimited \(was 8Mbit\)'
}

run_tests "$@"
