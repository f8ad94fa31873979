#!/usr/bin/env bash
# Several links at once: which of them carry the traffic, and that none of it is lost.
. "$(dirname "$0")/common.sh"

# Slow enough that a busy machine still fills them.
readonly RADIO=(rate=6 delay=10 buffer=100000)

#            eth0  ------ cable ~~+
#     client wlan0 ------ wifi  ~~+ internet ---- eth0 server
#            wwan0 ------ cell  ~~+
#
# radio_network [CABLE WIFI CELL]: like three_link_network, but the links are alike.
radio_network() {
    local link
    three_link_network "$@"
    for link in cable wifi cell; do
        set_link "$link" "${RADIO[@]}"
    done
}

# await_bond INTERFACE...: until these are the client's active links, and the server has as many.
await_bond() {
    local active='[.paths[] | select(.state == "active")]'
    wait_for peer_is client "$active | map(.interface) | join(\" \") == \"$*\""
    wait_for peer_is server "$active | length == $#"
}

declare -rA RECEIVER=([up]=server [down]=client)

# byte_counts up|down: of what has come out of the tunnel, and of what each link was given.
byte_counts() {
    {
        control "${RECEIVER[$1]}" status --json
        lab-link cable.link && lab-link wifi.link && lab-link cell.link
    } | jq -cs "{inner: .[0].peers[0].rx_bytes, cable: .[1].$1.bytes, wifi: .[2].$1.bytes,
        cell: .[3].$1.bytes}"
}

# shares_are up|down FILTER: whether a jq condition holds for the next 200 kB, with each link's bytes
# as a part of those. A hiccup of this machine looks like a link's failure, so it may take some tries.
shares_are() {
    local before
    before=$(byte_counts "$1")
    wait_for peer_is "${RECEIVER[$1]}" ".rx_bytes > $before.inner + 200000"
    byte_counts "$1" | jq -e "with_entries(.value -= ${before}[.key]) | .inner as \$inner |
        map_values(. / \$inner) | debug | $2"
}

# What the links carry is neither left to one of them, nor copies.
readonly ON_ALL='all(.cable, .wifi, .cell; . > 0.15) and .cable + .wifi + .cell < 1.5'
readonly ON_TWO='all(.cable, .wifi; . > 0.25) and .cable + .wifi < 1.5 and .cell < 0.02'

# spreads up|down SENDER RECEIVER ADDRESS: lab-transfer checks every byte.
spreads() {
    start transfer - lab-transfer "${@:2}"
    wait_for shares_are "$1" "$ON_ALL"
    stop transfer
}

test_one_transfer_takes_every_link_in_either_direction() {
    radio_network
    tunnel_up --set multipath=bond --set unmetered=wwan0
    await_bond eth0 wlan0 wwan0
    expect peer_is client '.multipath == "bond"'
    expect peer_is server '.multipath == "bond"'
    spreads up client server "$TUNNEL_SERVER"
    spreads down server client "$TUNNEL_CLIENT"
    expect_one_handshake
}

# 2 Mbit/s are too much for a sparse flow, which would be copied.
test_light_traffic_stays_on_the_preferred_link() {
    radio_network 4 4 -
    set_link wifi rate=50
    tunnel_up --set multipath=bond --set prefer=wlan0
    await_bond wlan0 eth0
    stream_start size=1250 up=200 down=200
    wait_for shares_are up '.cable < 0.05'
    wait_for shares_are down '.cable < 0.05'
}

# The stream is too fast to be copied, so what a link takes with it must be sent again.
test_links_join_and_leave_under_load_and_nothing_is_lost() {
    radio_network 4 4 -
    tunnel_up --set multipath=bond --set unmetered=wwan0
    await_bond eth0 wlan0
    start transfer - lab-transfer client server "$TUNNEL_SERVER"
    stream_start size=1250 up=50 down=50
    wait_for shares_are up "$ON_TWO"
    lease cell
    wait_for shares_are up "$ON_ALL"
    black_hole cable
    await_bond wlan0 wwan0
    unplug wifi
    await_bond wwan0
    mend cable
    plug wifi
    wait_for shares_are up "$ON_ALL"
    expect_whole_stream
    stop transfer
    expect status_is client '.drops.given_up == 0'
    expect status_is server '.drops.given_up == 0'
    expect_one_handshake
}

test_call_goes_on_two_links_and_arrives_once_when_one_dies() {
    radio_network 4 4 -
    tunnel_up --set multipath=bond
    await_bond eth0 wlan0
    stream_start up=50 down=50
    wait_for peer_is client '[.paths[].copies] | add >= 25'
    wait_for peer_is server '[.paths[].copies] | add >= 25'
    black_hole cable
    await_bond wlan0
    expect_whole_stream
    expect_one_handshake
}

test_redundant_sends_everything_on_every_link() {
    radio_network
    tunnel_up --set multipath=redundant --set unmetered=wwan0
    await_bond eth0 wlan0 wwan0
    expect peer_is server '.multipath == "redundant"'
    stream_start size=1250 up=200 down=200
    wait_for shares_are up 'all(.cable, .wifi, .cell; . > 0.8)'
    wait_for shares_are down 'all(.cable, .wifi, .cell; . > 0.8)'
    stop stream
    expect result_is stream 'all(.up, .down; .recovered and .duplicated == 0)'
}

test_metered_link_without_a_quota_carries_data_only_while_no_other_works() {
    radio_network
    tunnel_up --set multipath=bond
    await_bond eth0 wlan0
    wait_for path_is wwan0 standby
    start transfer - lab-transfer server client "$TUNNEL_CLIENT"
    wait_for shares_are down "$ON_TWO"
    black_hole cable
    await_bond wlan0
    wait_for shares_are down '.cell < 0.02'
    black_hole wifi
    wait_for shares_are down '.cell > 0.8'
    mend wifi
    await_bond wlan0
    wait_for shares_are down '.cell < 0.02'
    stop transfer
}

run_tests "$@"
