#!/usr/bin/env bash
# A server with many clients.
. "$(dirname "$0")/common.sh"
. "$(dirname "$0")/../lab/crowd.sh"

readonly SIZE=127 # with the lab's client, exactly two parts of the status

all_are_up() {
    status_is server "[.peers[] | select(.state == \"up\")] | length == $SIZE + 1"
}

test_crowd_connects_and_moves_beside_a_stream_and_returns_after_a_restart() {
    direct_network
    tunnel_up
    stream_start
    crowd_register "$SIZE"
    crowd_connect
    wait_for crowd_is ".up == $SIZE"
    expect all_are_up
    expect status_is server '[.peers[].name] | . == unique' # though it comes in parts
    crowd_move
    wait_for status_is server "[.peers[] | select(any(.paths[];
        .state == \"active\" and (.remote | test(\"^10[.].*[.]2:\"))))] | length == $SIZE"
    expect_whole_stream

    stop server
    tunnel_start server
    wait_for all_are_up
}

run_tests "$@"
