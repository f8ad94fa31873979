#!/usr/bin/env bash
# A script of its own, because the next search upward comes only after half a minute.
. "$(dirname "$0")/mtu.sh"

test_limit_that_has_lifted_is_found_again() {
    nat_network delay=1 mtu=1300
    tunnel_up
    await_mtu 1300
    set_link router mtu=1480
    stream_start up=5 down=5 size=1300 # a path is searched again only for large packets
    expect within $((30 + PATIENCE)) has_found client 1480
    await_mtu 1480
    expect_whole_stream
}

run_tests "$@"
