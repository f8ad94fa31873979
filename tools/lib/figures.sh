# shellcheck shell=bash
# The steps of a scenario: connecting $VPN, traffic, and recording figures and plots.

readonly RECOVERY_SECONDS=${RECOVERY_SECONDS:-20}
declare -rA LINK_LABELS=([eth0]=cable [wlan0]=Wi-Fi [wwan0]=cell)

RECOVERED=true # whether the traffic that the next figures describe came back

# figure NAME UNIT VALUE: a line of $FIGURES_FILE.
figure() {
    echo "$SCENARIO,$RUN,$1,$2,${3:?no value for $1},$RECOVERED" >>"$FIGURES_FILE"
}

ours() {
    [[ $VPN == dtlsvpn ]]
}

# connect ACTIVE [OTHER-LINK...]: the other VPNs have no paths to wait for, and take no options.
connect() {
    local link
    vpn_up "$VPN" "${CLIENT_OPTIONS[@]}"
    ours || return 0
    watch_events client
    watch_events server
    wait_for uses "$1"
    for link in "${@:2}"; do
        wait_for path_works "$link"
    done
}

CLIENT_OPTIONS=()

unmetered() {
    CLIENT_OPTIONS=(--set unmetered=wwan0)
}

# uses INTERFACE: the other VPNs follow the routing table.
uses() {
    if ours; then
        path_is "$1" active
    else
        [[ $(ip -n client route get "$SERVER") == *" dev $1 "* ]]
    fi
}

# handovers HOST SINCE FILTER: applies a jq filter to the handovers that dtlsvpn has reported.
handovers() {
    log_json "$1-events" "map(select(.event == \"handover\" and .time >= $2)) | $3"
}

# moved_at INTERFACE SINCE OTHERWISE: when dtlsvpn first moved there; else the last argument.
moved_at() {
    if ours; then
        handovers client "$2" "map(select(.to.interface == \"$1\"))[0].time // $3"
    else
        echo "$3"
    fi
}

# handover_figures SINCE [PREFIX]: dtlsvpn's own times for the first handover, from the client,
# or from the server if only that saw one.
handover_figures() {
    local host time value
    ours || return 0
    for time in detection verification; do
        for host in client server; do
            value=$(handovers "$host" "$1" "first.${time}_ms // empty")
            [[ -z $value ]] || break
        done
        [[ -z $value ]] || figure "${2:-}$time" ms "$value"
    done
}

## Numbered datagrams: by default 160 bytes, 200 a second each way

# stream_start [SETTING...]: the run's number varies the moment of the event between datagrams.
stream_start() {
    start stream - lab-stream client "$TUNNEL_CLIENT" server "$TUNNEL_SERVER" --log stream.bytes \
        "patience=$RECOVERY_SECONDS" "$@"
    wait_for logged stream flowing
    sleep "0.$((500 + RUN * 37 % 100))"
    EVENT=$EPOCHREALTIME
}

stream_stop() {
    sleep 1
    stop stream
    result_is stream 'all(.overflowed == 0)' ||
        fail "lab-stream's own socket has overflowed: run as root, or raise net.core.rmem_max"
    RECOVERED=$(log_json stream 'last | all(.recovered)')
}

# stream_figures [PREFIX]: stops it.
stream_figures() {
    stream_stop
    figure "${1:-}longest gap" ms "$(log_json stream 'last | map(.gap_ms) | max')"
    figure "${1:-}lost" datagrams "$(log_json stream 'last | map(.lost) | add')"
    figure "${1:-}duplicated" datagrams "$(log_json stream 'last | map(.duplicated) | add')"
    handover_figures "$EVENT" "${1:-}"
}

# resume_figure NAME SINCE: from then until the stopped stream ran again both ways.
resume_figure() {
    figure "$1" ms "$(log_json stream "last | (map(.gap_end) | max) - $2 | . * 1000")"
}

# move_figure NAME INTERFACE: waits for the move, and records the time since the event.
# Another VPN does not say when it moves, so it gets no such figure.
move_figure() {
    ours || return 0
    within "$RECOVERY_SECONDS" uses "$2" && RECOVERED=true || RECOVERED=false
    figure "$1" ms "$(jq -n "($(moved_at "$2" "$EVENT" "$EPOCHREALTIME") - $EVENT) * 1000")"
}

## A TCP transfer

TRANSFER_WRAPPER=() # a command that runs the transfer

# transfer_start SENDER RECEIVER ADDRESS [SETTING...]
transfer_start() {
    start transfer - "${TRANSFER_WRAPPER[@]}" lab-transfer "${@:1:3}" --log transfer.bytes \
        "seconds=$LAB_TIME_LIMIT" "${@:4}"
    wait_for test -s transfer.bytes
}

# stretch FROM TO FIELD: of lab-stats, for that time of the transfer.
stretch() {
    lab-stats transfer.bytes "from=$1" "to=$2" | jq ".$3"
}

arrived_since() {
    [[ $(stretch "$1" "$EPOCHREALTIME" 'mbit_s > 0') == true ]]
}

# await_transfer SINCE
await_transfer() {
    within "$RECOVERY_SECONDS" arrived_since "$1" && RECOVERED=true || RECOVERED=false
}

# band LABEL [TIME]: begins a shaded part of the plot.
band() {
    printf '%s\t%s\n' "${2:-$EPOCHREALTIME}" "$1" >>bands
}

# link_band INTERFACE SINCE: from when dtlsvpn moved there, or another VPN's route did.
link_band() {
    band "${LINK_LABELS[$1]}" "$(moved_at "$1" "$2" "$2")"
}

# plot TITLE: stops the transfer. The plot is always of the first run, never of a chosen one.
plot() {
    band end
    stop transfer
    ((RUN > 1)) || BANDS=bands draw transfer "$VPN: $1" transfer.bytes >"$OUTPUT/$SCENARIO.svg"
}
