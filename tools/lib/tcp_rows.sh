# shellcheck shell=bash
# The rows of tools/links in which the network blocks UDP. A tunnel's own TCP has the same congestion
# control as the flow that is measured.

# udp_blocked_link SETTING...
udp_blocked_link() {
    local control=cubic
    [[ ${TCP_SETTINGS[*]} != *bbr* ]] || control=bbr
    nat_network "$@"
    printf '%s\n' "route add default via 192.168.1.1 table 100 congctl $control" \
        "rule add pref 100 to $SERVER lookup 100" | ip -n client -batch -
    ip -n server route change default via 203.0.113.254 congctl "$control"
    ip -n client -6 route flush default
    black_hole router meta l4proto udp
}

# tcp_flow_over up|down SETTING...
tcp_flow_over() {
    udp_blocked_link "${@:2}"
    connect eth0
    set_link router "${@:2}" "seed=$RUN"
    run_flow "$1"
}

readonly CLEAN_LINK=(rate=20 delay=20 buffer=100000)

link_row tcp-clean-up '*' "UDP is blocked; an upload; 20 Mbit/s, 40 ms, a buffer of 100 kB"
row_tcp_clean_up() {
    tcp_flow_over up "${CLEAN_LINK[@]}"
}

link_row tcp-clean-down '*' "the same with a download"
row_tcp_clean_down() {
    tcp_flow_over down "${CLEAN_LINK[@]}"
}

link_row tcp-lossy-up '*' "as tcp-clean-up, with 1% lost each way"
row_tcp_lossy_up() {
    tcp_flow_over up "${CLEAN_LINK[@]}" loss=1
}

link_row tcp-lossy-down '*' "the same with a download"
row_tcp_lossy_down() {
    tcp_flow_over down "${CLEAN_LINK[@]}" loss=1
}

link_row tcp-bloated '*' "as tcp-clean-down, with a buffer of 1 MB"
row_tcp_bloated() {
    tcp_flow_over down "${BLOATED_LINK[@]}"
}

link_row tcp-fast '*' "UDP is blocked; a download; 200 Mbit/s, 20 ms, a buffer of 500 kB"
row_tcp_fast() {
    tcp_flow_over down rate=200 delay=10 buffer=500000
}

## Falling back, and returning

link_row fallback-start '' "UDP is blocked when the client starts; 20 Mbit/s, 40 ms"
row_fallback_start() {
    udp_blocked_link "${CLEAN_LINK[@]}"
    dtlsvpn_configure
    dtlsvpn_serve
    local began=$EPOCHREALTIME
    dtlsvpn_connect
    wait_for reaches client "$TUNNEL_SERVER" -W 0.1
    figure "first ping after" s "$(jq -n "$EPOCHREALTIME - $began")"
}

uses_transport() {
    status_is client "any(.peers[0].paths[]; .state == \"active\" and .transport == \"$1\")"
}

# falls_back SETTING...
falls_back() {
    local mended
    one_link "$@"
    start_traffic 5000
    black_hole router meta l4proto udp
    sleep "$DURATION"
    mend router
    mended=$EPOCHREALTIME
    wait_for uses_transport udp
    sleep 1
    stream_stop
    figure "longest gap" ms "$(log_json stream 'last | map(.gap_ms) | max')"
    figure lost datagrams "$(log_json stream 'last | map(.lost) | add')"
    figure duplicated datagrams "$(log_json stream 'last | map(.duplicated) | add')"
    figure handshakes count "$(status client '.peers[0].handshakes')"
    figure "back after" s "$(handovers client "$mended" "last.time - $mended")"
}

link_row fallback-near '' "UDP is blocked under 5 Mbit/s each way, and returns; 20 Mbit/s, 40 ms"
row_fallback_near() {
    falls_back "${CLEAN_LINK[@]}"
}

link_row fallback-far '' "the same with 150 ms"
row_fallback_far() {
    falls_back rate=20 delay=75 buffer=400000
}
