#!/usr/bin/env bash
# For tools/ports: the worker's everyday work, with the system calls that each architecture and C
# library makes for it. A call that the sandbox does not allow ends the daemon, and so the test.
. "$(dirname "$0")/../system/tcp.sh"

readonly BYTES=200000 # an emulated processor is slow

is_sandboxed() {
    grep -q '^Seccomp:\s2$' "/proc/$(worker_of "$1")/status" && not logged "$1" 'no seccomp'
}

test_sandboxed_full_tunnel_moves_to_another_link_and_to_tcp() {
    wide_network
    full_tunnel_up
    expect is_sandboxed client
    expect is_sandboxed server
    await_links eth0 wlan0
    expect reaches client "$FAR" -W "$PATIENCE"
    expect transfers client server "$TUNNEL_SERVER" "$BYTES"
    expect transfers server client "$TUNNEL_CLIENT6" "$BYTES"

    stream_start up=20 down=20
    unplug cable
    wait_for path_is wlan0 active
    expect_whole_stream
    block_udp wifi
    await_transport tcp
    expect transfers server client "$TUNNEL_CLIENT" "$BYTES"
    expect_one_handshake
}

test_sandboxed_workers_look_up_a_name_renew_keys_and_reload() {
    nat_network
    private_etc
    echo "$SERVER $SERVER_NAME" >etc/hosts
    tunnel_files --endpoint "$SERVER_NAME" --nat
    tunnel_start server
    tunnel_start client --set renew-keys=2s
    await_tunnel
    wait_for logged server 'keys renewed'
    control server reload
    control client reload
    on server dtlsvpn revoke client --dir server >revoke.log 2>&1
    wait_for status_is server '.peers == []'
}

run_tests "$@"
