# shellcheck shell=bash
# The rows of tools/links. Each runs on new hosts, and records figures of $VPN.

## One TCP flow on one link

# one_link SETTING...: the link begins anew once the tunnel is up, so that it is the same for all.
one_link() {
    nat_network "$@"
    connect eth0
    set_link router "$@" "seed=$RUN"
}

# unread_packets HOST DEVICE: those that the relay was too slow to take. It never counts them.
unread_packets() {
    ip -n "$1" -stats -json link show "$2" | jq '.[0].stats64.tx.dropped'
}

drops_figure() {
    figure drops % "$(link_counts router "[.up + {unread: $(unread_packets router wan)},
        .down + {unread: $(unread_packets internet to-router)} |
        100 * (.overflowed + .policed + .unread) / (.packets + .unread)] | max")"
}

# run_flow up|down
run_flow() {
    flow_start "$1"
    sleep "$DURATION"
    flow_stop
    drops_figure
    watch_figures
}

# flow_over up|down SETTING...
flow_over() {
    one_link "${@:2}"
    run_flow "$1"
}

## A link dies under a stream of datagrams, on the network of tools/handover

# dies_silently ROUTER KBIT/S
dies_silently() {
    watch_start
    start_traffic "$2"
    black_hole "$1"
    sleep 1.5
    watch_stop stream.bytes 0.05
    stream_figures
    RECOVERED=true figure CPU % "$CPU_PERCENT"
}

link_row death-wifi '!' "Wi-Fi dies silently under 20 Mbit/s of UDP each way; the cell link is ready"
row_death_wifi() {
    fast_network - 4 4
    unmetered
    connect wlan0 wwan0
    dies_silently wifi "$FROM_WIFI"
}

link_row death-cable '!' "the cable dies silently under 50 Mbit/s of UDP each way; Wi-Fi is ready"
row_death_cable() {
    fast_network
    connect eth0 wlan0
    dies_silently cable "$FROM_CABLE"
}

## Links that buffer and lose

readonly BLOATED_LINK=(rate=20 delay=20 buffer=1000000)

link_row bloated-up '' "an upload; 20 Mbit/s, 40 ms, a buffer of 1 MB"
row_bloated_up() {
    flow_over up "${BLOATED_LINK[@]}"
}

link_row bloated-down '' "a download; 20 Mbit/s, 40 ms, a buffer of 1 MB"
row_bloated_down() {
    flow_over down "${BLOATED_LINK[@]}"
}

link_row drift '' "as bloated-up, with the server's clock 200 ppm fast, which looks like a growing queue"
row_drift() {
    nat_network "${BLOATED_LINK[@]}"
    connect eth0
    if ours; then
        stop server
        drifting 200 tunnel_start server
        wait_for reaches client "$TUNNEL_SERVER"
    fi
    run_flow up
}

link_row lossy '' "an upload; 50 Mbit/s, 50 ms, 300 kB, 2% lost each way"
row_lossy() {
    flow_over up rate=50 delay=25 buffer=300000 loss=2
}

link_row cellular '' "a download over LTE in a car, recorded or generated; 60 ms, 1 MB"
row_cellular() {
    local rates=(down-fade=20 up-fade=5)
    if [[ -n $TRACES ]]; then
        ln -s "$TRACES" traces
        rates=("down-trace=traces/$DOWN_TRACE" "up-trace=traces/$UP_TRACE")
    fi
    flow_over down delay=30 buffer=1000000 "${rates[@]}"
}

link_row call '' "160 bytes every 20 ms each way; 20 Mbit/s, 50 ms, 8% lost each way"
row_call() {
    one_link rate=20 delay=25 loss=8
    watch_start
    stream_start up=50 down=50 "seconds=$LAB_TIME_LIMIT"
    sleep "$DURATION"
    watch_stop stream.bytes 0.5
    stream_stop
    figure lost % "$(log_json stream 'last | 100 * (map(.lost) | add) / (map(.sent) | add)')"
    figure duplicated datagrams "$(log_json stream 'last | map(.duplicated) | add')"
    figure "longest gap" ms "$(log_json stream 'last | map(.gap_ms) | max')"
    watch_figures
}

## A rival in the same buffer

readonly RIVAL_CLIENT=10.78.0.2 RIVAL_SERVER=10.78.0.1

# beside_rival up|down SENDER RECEIVER ADDRESS: the last three are the rival's.
beside_rival() {
    local rival
    one_link "${BLOATED_LINK[@]}"
    route_plainly "$RIVAL_CLIENT" "$RIVAL_SERVER"
    start rival - lab-transfer "${@:2}" --log rival.bytes "seconds=$LAB_TIME_LIMIT"
    flow_start "$1"
    sleep "$DURATION"
    flow_stop
    rival=$(lab-stats rival.bytes "from=$BEGAN" "to=$ENDED" | jq .mbit_s)
    figure rival Mbit/s "$rival"
    figure share % "$(stretch "$BEGAN" "$ENDED" "mbit_s | 100 * . / (. + $rival)")"
    watch_figures
}

link_row rival-up '' "as bloated-up, beside a cubic flow outside the tunnel"
row_rival_up() {
    beside_rival up client server "$RIVAL_SERVER"
}

link_row rival-down '' "as bloated-down, beside a cubic flow outside the tunnel"
row_rival_down() {
    beside_rival down server client "$RIVAL_CLIENT"
}

## Two links

# unequal_links [SETTING OF THE FIRST...]
unequal_links() {
    add_internet
    add_host client
    add_uplink wlan0 4 wifi "${FIRST_LINK[@]}" "$@"
    add_uplink wwan0 4 cell "${SECOND_LINK[@]}"
    unmetered
    connect wlan0 wwan0
}

# settled_figure NAME INTERFACE FROM TO: how long after FROM the client moved there, to stay until TO.
# shellcheck disable=SC2034 # RECOVERED is for `figure`
settled_figure() {
    local moved RECOVERED=true
    moved=$(handovers client "$3" "map(select(.time < $4)) | last | select(.to.interface == \"$2\").time")
    [[ -n $moved ]] || RECOVERED=false
    figure "$1" s "$(jq -n "${moved:-$4} - $3")"
}

moves_figure() {
    ! ours || figure moves count "$(handovers client "$BEGAN" length)"
}

# fades up|down: for a third of the time, after a sixth. The whole time is left for coming back.
fades() {
    local faded recovered
    unequal_links
    flow_start "$1"
    sleep "$(jq -n "$DURATION / 6")"
    faded=$EPOCHREALTIME
    set_link wifi rate=0.5
    sleep "$(jq -n "$DURATION / 3")"
    recovered=$EPOCHREALTIME
    set_link wifi "${FIRST_LINK[@]}"
    sleep "$DURATION"
    flow_stop
    figure "in the fade" Mbit/s "$(stretch "$faded" "$recovered" mbit_s)"
    if ours; then
        settled_figure "left after" wwan0 "$faded" "$recovered"
        [[ $(handovers client "$faded" length) == 0 ]] ||
            settled_figure "back after" wlan0 "$recovered" "$ENDED"
    fi
    moves_figure
    watch_figures
}

link_row fade-up '' "an upload; 50 Mbit/s, 20 ms fades to 0.5 and recovers; 30 Mbit/s, 80 ms is ready"
row_fade_up() {
    fades up
}

link_row fade-down '' "a download; 50 Mbit/s, 20 ms fades to 0.5 and recovers; 30 Mbit/s, 80 ms is ready"
row_fade_down() {
    fades down
}

link_row slower '' "an upload; the preferred link has 8 Mbit/s, 20 ms; 30 Mbit/s, 80 ms is ready"
row_slower() {
    unequal_links rate=8
    flow_start up
    sleep "$DURATION"
    flow_stop
    figure "on the standby" % "$(jq -n "$(carried cell) | 100 * . / (. + $(carried wifi))")"
    moves_figure
    watch_figures
}

## Links on which a tunnel's own congestion control could do harm

# long_flow_over up|down SETTING...: with room in TCP's windows for a long, fast link.
long_flow_over() {
    local host
    one_link "${@:2}"
    for host in client server; do
        set_sysctl "$host" net.ipv4.tcp_{r,w}mem="4096 131072 $((64 << 20))"
    done
    run_flow "$1"
}

link_row shallow '*' "an upload; 50 Mbit/s, 40 ms, a buffer of 25 kB"
row_shallow() {
    flow_over up rate=50 delay=20 buffer=25000
}

link_row policer '*' "a download; 100 Mbit/s, 40 ms, policed to 10 Mbit/s with a burst of 100 kB"
row_policer() {
    flow_over down rate=100 delay=20 police=10 police-burst=100000
}

link_row satellite '*' "a download; 20 Mbit/s, 600 ms, a buffer of 1.5 MB"
row_satellite() {
    long_flow_over down rate=20 delay=300 buffer=1500000
}

link_row low-orbit '*' "a download; 50 Mbit/s, 30 to 70 ms in steps every 5 s, jitter, 500 kB"
row_low_orbit() {
    flow_over down rate=50 delay=15 step=20 step-every=5000 jitter=3 buffer=500000
}

# On two cores the relay may be the limit here, and not the link: see the figure CPU.
link_row fast '*!' "an upload; 1 Gbit/s, 100 ms, a buffer of 12.5 MB"
row_fast() {
    DURATION=$(((DURATION + 1) / 2))
    long_flow_over up rate=1000 delay=50 buffer=12500000
}
