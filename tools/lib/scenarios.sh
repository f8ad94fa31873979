# shellcheck shell=bash
# The scenarios of tools/handover. Each runs on new hosts, and records figures.

SCENARIOS=()
declare -A DESCRIPTIONS=()

# scenario NAME DESCRIPTION: announces the function that follows.
scenario() {
    SCENARIOS+=("$1")
    # shellcheck disable=SC2034 # for tools/handover
    DESCRIPTIONS[$1]=$2
}

# A link that the host knows to be gone: no carrier, no address, no route.
leave() {
    unplug "$1"
    unlease "$1"
}

readonly WIFI_MBIT_S=80 CELL_MBIT_S=40

# fast_network [CABLE WIFI CELL]: the lab's three links, with radios that can carry video.
fast_network() {
    three_link_network "$@"
    set_link wifi "rate=$WIFI_MBIT_S"
    set_link cell "rate=$CELL_MBIT_S"
}

add_second_wifi() {
    add_router wifi2 "${WIFI_LINK[@]}" "rate=$WIFI_MBIT_S"
}

readonly FROM_CABLE=50000 FROM_WIFI=20000 # kbit/s, which the next link has room for

# start_traffic KBIT/S [SETTING...]: the stream, at that rate unless --rate names another. A slow one
# has smaller datagrams, so that they are never more than 5 ms apart.
start_traffic() {
    local bytes_per_second=$((${RATE:-$1} * 125)) size per_second
    size=$((bytes_per_second / 200))
    size=$((size > 1250 ? 1250 : size < 4 ? 4 : size))
    per_second=$((bytes_per_second / size))
    stream_start "size=$size" "up=$per_second" "down=$per_second" "${@:2}"
}

# fail_over KBIT/S EVENT...
fail_over() {
    start_traffic "$1"
    "${@:2}"
    stream_figures
}

## A link fails under a stream of datagrams

scenario cable-unplugged "the cable loses carrier and its route stays; Wi-Fi is ready"
scenario_cable_unplugged() {
    fast_network
    connect eth0 wlan0
    fail_over "$FROM_CABLE" unplug cable
}

unplug_and_withdraw() {
    unplug cable
    ip -n client route del default dev eth0
}

scenario cable-withdrawn "the cable loses carrier and the host withdraws its route; Wi-Fi is ready"
scenario_cable_withdrawn() {
    fast_network
    connect eth0 wlan0
    fail_over "$FROM_CABLE" unplug_and_withdraw
}

scenario cable-silent "the cable silently drops everything; Wi-Fi is ready"
scenario_cable_silent() {
    fast_network
    connect eth0 wlan0
    fail_over "$FROM_CABLE" black_hole cable
}

scenario wifi-silent "Wi-Fi silently drops everything; the cell link is ready"
scenario_wifi_silent() {
    fast_network - 4 4
    unmetered
    connect wlan0 wwan0
    fail_over "$FROM_WIFI" black_hole wifi
}

scenario cold-cell "Wi-Fi silently drops everything; the cell link is metered, and its NAT has forgotten us"
scenario_cold_cell() {
    fast_network - 4 4
    nat_timeout cell 2
    connect wlan0 wwan0
    wait_for nat_is_empty cell
    fail_over "$FROM_WIFI" black_hole wifi
}

scenario ipv6-wifi "the cable loses carrier; Wi-Fi has IPv6 only"
scenario_ipv6_wifi() {
    fast_network 4 6 4
    connect eth0 wlan0
    fail_over "$FROM_CABLE" unplug cable
}

scenario nat-rebinds "the cable's NAT rebinds while only the server is sending"
scenario_nat_rebinds() {
    fast_network
    connect eth0 wlan0
    start_traffic "$FROM_CABLE" up=0
    rebind cable
    stream_figures
}

scenario better-link "the cable returns while Wi-Fi works"
scenario_better_link() {
    fast_network - 4 4
    unplug cable
    connect wlan0
    start_traffic "$FROM_WIFI"
    plug cable
    lease cable
    move_figure "moved after" eth0
    stream_figures
}

## Narrow paths, which drop what is too big and send no ICMP

scenario narrow-wifi "the cable silently drops everything, under full-size packets; Wi-Fi's MTU is 1300"
scenario_narrow_wifi() {
    fast_network
    set_link wifi mtu=1300
    connect eth0 wlan0
    start_traffic "$FROM_CABLE" size=1372
    black_hole cable
    stream_figures
}

# shrink_under_transfer SENDER RECEIVER ADDRESS
shrink_under_transfer() {
    fast_network 4 - -
    connect eth0
    transfer_start "$@"
    sleep 1
    local shrunk=$EPOCHREALTIME settled
    set_link cable mtu=1300
    sleep 1
    await_transfer "$EPOCHREALTIME"
    sleep 2
    settled=$EPOCHREALTIME
    sleep 3
    figure "longest TCP stall" ms "$(stretch "$shrunk" "$EPOCHREALTIME" gap_ms)"
    figure "goodput afterwards" Mbit/s "$(stretch "$settled" "$EPOCHREALTIME" mbit_s)"
}

scenario shrinks-up "the cable's MTU falls to 1300 under a TCP upload"
scenario_shrinks_up() {
    shrink_under_transfer client server "$TUNNEL_SERVER"
}

scenario shrinks-down "the cable's MTU falls to 1300 under a TCP download"
scenario_shrinks_down() {
    shrink_under_transfer server client "$TUNNEL_CLIENT"
}

## Outages

scenario outage "no link at all for 8 s under a TCP transfer, then a new address"
scenario_outage() {
    fast_network - 4 -
    connect wlan0
    transfer_start client server "$TUNNEL_SERVER"
    band Wi-Fi
    sleep 1.5
    band "no link"
    leave wifi
    sleep 8
    plug wifi
    local back=$EPOCHREALTIME
    lease wifi 4 3
    await_transfer "$back"
    band Wi-Fi "$back"
    figure "TCP resumes after the address" ms "$(stretch "$back" "$EPOCHREALTIME" first_ms)"
    ((RUN > 1)) || sleep 2 # for the plot
    plot "a TCP transfer across 8 s with no link"
}

scenario server-restart "the server is killed and started again under a busy client"
scenario_server_restart() {
    fast_network
    connect eth0 wlan0
    start_traffic "$FROM_CABLE"
    crash server
    wait_for not ip -n server route get "$TUNNEL_CLIENT" from "$TUNNEL_SERVER"
    local restarted=$EPOCHREALTIME
    "${VPN//-/_}_serve"
    stream_stop
    resume_figure "back after the restart" "$restarted"
}

## A poor link that still works

carried() {
    link_counts "$1" '.up.bytes + .down.bytes'
}

# The rate of the 1250-byte packets that fill the Wi-Fi link from outside the tunnel: all that the
# tunnel's stream leaves of 12 Mbit/s.
readonly CROSS_PACKET=1250 CROSS_RATE=1160

# cross_traffic NAME PACKETS-A-SECOND SECONDS
cross_traffic() {
    spawn "$1" - lab-stream wifi "$(public_address wifi)" server "$SERVER" down=0 patience=0 \
        "size=$((CROSS_PACKET - 28))" "up=$2" "seconds=$3"
}

# share_on_cell COMMAND...: while it runs. It adds to CROSS_BYTES what was not the tunnel's.
share_on_cell() {
    local wifi cell
    fast_network - 4 4
    unmetered
    connect wlan0 wwan0
    stream_start
    wifi=$(carried wifi) cell=$(carried cell) CROSS_BYTES=0
    "$@"
    wifi=$(($(carried wifi) - wifi - CROSS_BYTES)) cell=$(($(carried cell) - cell))
    stop stream
    figure "bytes over cell" % "$(jq -n "100 * $cell / ($wifi + $cell)")"
}

lose_packets() {
    set_link wifi loss=3 "seed=$RUN"
    sleep 10
}

fill_queue() {
    local name
    set_link wifi rate=12 queue=500
    cross_traffic steady "$CROSS_RATE" 7
    cross_traffic excess 180 2 # 360 packets of 0.83 ms each
    for name in excess steady; do
        finish "$name"
        CROSS_BYTES=$((CROSS_BYTES + CROSS_PACKET * $(log_json "$name" last.up.sent)))
    done
}

scenario lossy-wifi "Wi-Fi loses 3% each way for 10 s; the cell link is ready"
scenario_lossy_wifi() {
    share_on_cell lose_packets
}

scenario bloated-wifi "Wi-Fi has 12 Mbit/s; other traffic fills its queue to 300 ms in 2 s and holds it 5 s"
scenario_bloated_wifi() {
    share_on_cell fill_queue
    figure "queue reached" ms "$(link_counts wifi .up.queue_peak_ms)"
}

# Keys are renewed hourly and a metered standby gets two heartbeats an hour. A shorter window sees
# only the keep-alives.
scenario idle "no traffic on Wi-Fi, with the cell link as a metered standby; IP bytes, both ways"
scenario_idle() {
    local wifi cell seen="from $IDLE_SECONDS s"
    ((IDLE_SECONDS >= 3600)) || seen="no hourly costs in $IDLE_SECONDS s"
    fast_network - 4 4
    connect wlan0 wwan0
    sleep 10
    wifi=$(carried wifi) cell=$(carried cell)
    sleep "$IDLE_SECONDS"
    wifi=$(($(carried wifi) - wifi)) cell=$(($(carried cell) - cell))
    figure "Wi-Fi; $seen" KB/day "$(jq -n "$wifi * 86.4 / $IDLE_SECONDS")"
    figure "cell; $seen" KB/day "$(jq -n "$cell * 86.4 / $IDLE_SECONDS")"
}

## The four of the DTLS Mobility prototype. Where its radios took seconds, a link here takes one.

# ready_again COMMAND...: the stream's figures, when that command ends a second with no link.
ready_again() {
    sleep 1
    local ready=$EPOCHREALTIME
    "$@"
    stream_figures
    resume_figure "resumes after the link" "$ready"
}

scenario dsl-reconnect "the only router is down for 1 s, and returns with another public address"
scenario_dsl_reconnect() {
    fast_network - 4 -
    connect wlan0
    start_traffic "$FROM_WIFI"
    black_hole wifi
    change_public_address wifi
    ready_again mend wifi
}

scenario wifi-to-wifi "the only link leaves one Wi-Fi, and joins another 1 s later"
scenario_wifi_to_wifi() {
    fast_network - 4 -
    add_second_wifi
    connect wlan0
    start_traffic "$FROM_WIFI"
    leave wifi
    replug wifi wifi2
    ready_again lease wifi2
}

scenario wifi-cell-wifi "from Wi-Fi to a metered cell link, then to another Wi-Fi"
scenario_wifi_cell_wifi() {
    fast_network - 4 4
    add_second_wifi
    connect wlan0 wwan0
    start_traffic "$FROM_WIFI"
    leave wifi
    stream_figures "to cell: "

    $RECOVERED || return 0
    replug wifi wifi2
    start_traffic "$FROM_WIFI"
    lease wifi2 4 2 200 # preferred to cell, as the first Wi-Fi was
    move_figure "to Wi-Fi: moved after" wlan0
    stream_figures "to Wi-Fi: "
}

# ride_on INTERFACE SINCE SECONDS: the transfer's figures on the link that it moves to. Throughput
# is taken after those seconds, since TCP delivers in bursts while it repairs its losses.
ride_on() {
    local label=${LINK_LABELS[$1]} settled
    sleep 1
    await_transfer "$EPOCHREALTIME"
    sleep "$3"
    settled=$EPOCHREALTIME
    sleep 2
    link_band "$1" "$2"
    if [[ $1 != eth0 ]]; then
        figure "to $label: longest TCP stall" ms "$(stretch "$2" "$EPOCHREALTIME" gap_ms)"
        handover_figures "$2" "to $label: "
    fi
    figure "on $label" Mbit/s "$(stretch "$settled" "$EPOCHREALTIME" mbit_s)"
}

scenario site-to-site "cable to Wi-Fi to cell under a TCP transfer between hosts behind the two ends"
scenario_site_to_site() {
    fast_network
    add_sites
    connect eth0 wlan0 wwan0
    transfer_start client-site server-site "${SERVER_SITE%.*}.2"
    ride_on eth0 "$EPOCHREALTIME" 0
    EVENT=$EPOCHREALTIME
    leave cable
    ride_on wlan0 "$EVENT" 1
    EVENT=$EPOCHREALTIME
    leave wifi
    ride_on wwan0 "$EVENT" 3
    plot "one TCP transfer from cable to Wi-Fi to cell"
}
