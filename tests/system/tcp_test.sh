#!/usr/bin/env bash
# Where UDP is blocked, TCP is one more path of the same connection.
. "$(dirname "$0")/tcp.sh"

test_tunnel_comes_up_where_udp_is_blocked_and_carries_transfers() {
    nat_network delay=5 rate=50
    block_udp router
    tunnel_up
    await_transport tcp
    expect transfers client server "$TUNNEL_SERVER"
    expect transfers server client "$TUNNEL_CLIENT6"
    expect logged client 'connected over eth0 \(TCP, 192\.168\.1\.2:[0-9]+ to 203\.0\.113\.1:4433\)'
    expect logged server 'connected over 198\.18\.1\.2:[0-9]+ \(TCP\)'
    expect prints '203\.0\.113\.1:4433 \(TCP\)' control client status
    expect_one_handshake
}

test_udp_goes_and_returns_with_no_loss_and_no_handshake() {
    nat_network delay=5
    tunnel_up
    await_transport udp
    stream_start
    block_udp router
    await_transport tcp
    mend router
    await_transport udp
    wait_for has_no_tcp_connection client
    wait_for peer_is server 'all(.paths[]; .transport == "udp")'
    expect_whole_stream
    expect_one_handshake
}

test_connection_that_is_reset_is_replaced_with_no_loss() {
    nat_network delay=5
    tunnel_up --set transport=tcp
    stream_start
    local port
    port=$(active_path client local)
    on router nft add rule inet router faults tcp sport "${port##*:}" reject with tcp reset
    wait_for active_path_is client ".local != \"$port\""
    expect_whole_stream
    expect_one_handshake
    expect logged client 'handover from .*: the TCP connection has ended'
}

test_connection_that_falls_silent_is_replaced_with_no_loss() {
    nat_network delay=5
    tunnel_up --set transport=tcp
    stream_start
    local port
    port=$(active_path client local)
    black_hole router tcp sport "${port##*:}"
    wait_for active_path_is client ".local != \"$port\""
    expect_whole_stream
    expect not logged client 'small segments'
}

# At 576 toward the client, not even the TLS handshake passes.
test_path_that_silently_drops_large_segments_carries_small_ones() {
    local limit
    nat_network delay=5 rate=50
    tunnel_files
    tunnel_start server
    for limit in up-mtu=900 down-mtu=576; do
        set_link router "$limit"
        tunnel_start client --set transport=tcp
        expect within $((2 * PATIENCE)) reaches client "$TUNNEL_SERVER"
        start upload - lab-transfer client server "$TUNNEL_SERVER"
        expect within $((2 * PATIENCE)) logged client 'keeps breaking off, so .* small segments'
        crash upload
        wait_for reaches client "$TUNNEL_SERVER" -s 1200
        expect transfers client server "$TUNNEL_SERVER"
        expect transfers server client "$TUNNEL_CLIENT"
        stop client
    done
}

# reaches_by_express BYTES: whether large pings pass, and the express path has carried them.
reaches_by_express() {
    reaches client "$TUNNEL_SERVER" -s 1300 &&
        peer_is server "any(.paths[]; .state == \"standby\" and .rx_bytes > $1 + 13000)"
}

test_pings_take_a_second_connection_beside_a_transfer() {
    nat_network delay=5 rate=20
    set_sysctl client net.ipv4.conf.all.rp_filter=1
    tunnel_up --set transport=tcp
    start transfer - lab-transfer client server "$TUNNEL_SERVER"
    wait_for peer_is server '[.paths[] | select(.state == "standby" and .transport == "tcp")] | length == 1'
    local before
    before=$(status server '.peers[0].paths[] | select(.state == "standby").rx_bytes')
    wait_for reaches_by_express "$before"
    expect_one_handshake
}

# The cable is not the default route here, so its answers must also pass the strict rp_filter.
test_preferred_link_over_tcp_comes_before_a_metered_one_over_udp() {
    two_link_network
    block_udp wifi
    host_state client >client.before
    tunnel_up --set prefer=wlan0 --set metered=eth0
    wait_for active_path_is client '.interface == "wlan0" and .transport == "tcp"'
    wait_for path_is eth0 standby
    expect reaches client "$TUNNEL_SERVER"
    stop client
    expect is_restored client
}

test_bond_takes_tcp_on_the_link_that_blocks_udp() {
    two_link_network
    block_udp cable
    tunnel_up --set multipath=bond
    local bond='[.paths[] | select(.state == "active").transport] | sort'
    wait_for peer_is client "$bond == [\"tcp\", \"udp\"]"
    wait_for peer_is server "$bond == [\"tcp\", \"udp\"]"
    expect transfers server client "$TUNNEL_CLIENT"
    mend cable
    stream_start
    wait_for peer_is client "$bond == [\"udp\", \"udp\"]"
    expect_whole_stream
}

test_client_finds_a_restarted_server_over_tcp_and_renews_its_keys_there() {
    nat_network
    block_udp router
    tunnel_up --set renew-keys=1s
    wait_for logged client 'keys renewed'
    crash_daemon server
    wait_for peer_is client '.problem // "" | test("over TCP: Connection refused")'
    tunnel_start server
    await_tunnel
}

test_revoked_client_is_told_over_tcp() {
    direct_network
    tunnel_up --set transport=tcp
    dtlsvpn revoke client --dir server >>setup.log 2>&1
    wait_for logged client 'the server has revoked'
    wait_for peer_is client '.problem // "" | test("refuses this client.s key")'
}

test_kill_switch_passes_the_tunnels_tcp_and_nobody_elses() {
    wide_network
    block_udp cable
    block_udp wifi
    full_tunnel_up
    await_transport tcp
    expect reaches client "$FAR"
    local port
    port=$(active_path client local)
    count other cable prerouting iifname lan ip protocol tcp tcp sport != "${port##*:}"
    expect not on client socat -u /dev/null "TCP:$SERVER:4433,so-bindtodevice=eth0,connect-timeout=1"
    expect not has_counted other cable
}

test_down_after_a_crash_on_a_dead_link_leaves_no_rule() {
    nat_network
    tunnel_up --set transport=tcp
    black_hole router
    expect prints 'ipproto (tcp|6) sport' ip -n client rule
    crash_daemon client
    expect refuses 1 'no daemon' ip netns exec client dtlsvpn down
    expect not prints 'ipproto (tcp|6) sport' ip -n client rule
}

test_quota_counts_what_tcp_carries() {
    nat_network
    tunnel_up --set transport=tcp --set 'quota=eth0 1MB'
    expect transfers client server "$TUNNEL_SERVER" 500000
    expect status_is client '.quotas[0].used_bytes | . > 500000 and . < 700000'
    spawn more - lab-transfer client server "$TUNNEL_SERVER"
    wait_for status_is client '.quotas[0].spent'
    wait_for has_no_tcp_connection client
}

test_server_opens_no_tcp_port_until_told_to() {
    direct_network
    tunnel_files --tcp off
    expect not grep -q '^tcp-port' client.conf
    sed -i '/^tcp-port/d' server/server.conf # as an earlier version has stored it
    start_both
    expect test -z "$(on server ss --tcp --listening --no-header)"
    stop_both

    echo 'tcp-port = 443' >>server/server.conf
    tunnel_add second
    expect grep -qx 'tcp-port = 443' second.conf
    tunnel_start server
    tunnel_start client --set tcp-port=443 --set transport=tcp
    await_tunnel
}

test_tcp_follows_udp_behind_a_forwarded_port() {
    direct_network
    tunnel_files --endpoint "$SERVER:443" --listen 5000
    expect logged setup 'Let UDP port 5000 and TCP port 5000 in'
    on server nft 'add table ip t; add chain ip t c { type nat hook prerouting priority dstnat; };' \
        'add rule ip t c tcp dport 443 redirect to 5000'
    tunnel_start server
    tunnel_start client --set transport=tcp
    await_tunnel
}

test_tcp_port_in_use_is_named() {
    direct_network
    tunnel_files
    spawn squatter server socat TCP-LISTEN:4433 /dev/null
    wait_for prints 4433 on server ss --tcp --listening --numeric
    expect refuses 1 'TCP port 4433 is in use' ip netns exec server dtlsvpnd --control server.sock \
        server/server.conf
}

run_tests "$@"
