#!/usr/bin/env bash
# Keep-alives behind Linux's own NAT, which gives a forgotten client the same port again.
. "$(dirname "$0")/common.sh"

readonly NAT_SECONDS=3

mappings_made() {
    on router nft list chain inet router faults | grep -o 'packets [0-9]*'
}

# Whether one mapping lasts through more idle time than its timeout, and the server's call arrives.
server_calls_after_a_pause() {
    local before
    before=$(mappings_made) &&
        sleep $((NAT_SECONDS + 2)) &&
        [[ $(mappings_made) == "$before" ]] &&
        reaches server "$TUNNEL_CLIENT"
}

test_server_reaches_an_idle_client_behind_a_forgetful_nat() {
    nat_network
    nat_timeout router "$NAT_SECONDS"
    on router nft add rule inet router faults meta l4proto udp ct state new counter
    tunnel_up --set keepalive=4s
    wait_for logged client 'gets a keep-alive every 2 s: a NAT or firewall forgets it'
    expect active_path_is client '.keepalive_ms == 2000'
    expect test "$(mappings_made)" != 'packets 0'
    wait_for server_calls_after_a_pause
}

run_tests "$@"
