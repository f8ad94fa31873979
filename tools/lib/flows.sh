# shellcheck shell=bash
# The steps that the rows of tools/links and tools/bond share.

# shellcheck disable=SC2034 # for the rows
readonly DOWN_TRACE=TMobile-LTE-driving.down UP_TRACE=ATT-LTE-driving-2016.up
# shellcheck disable=SC2034
readonly FIRST_LINK=(rate=50 delay=10 buffer=250000) SECOND_LINK=(rate=30 delay=40 buffer=400000)

## What every row watches: the ping through the tunnel, the rate over time, and the machine

# Prints the machine's busy and total time.
cpu_ticks() {
    awk '/^cpu / { for (i = 2; i <= 9; i++) all += $i; print all - $5 - $6, all }' /proc/stat
}

watch_start() {
    read -r BUSY_BEFORE TICKS_BEFORE < <(cpu_ticks)
    BEGAN=$EPOCHREALTIME
    spawn ping client ping -n -D -i 0.1 "$TUNNEL_SERVER"
}

# watch_stop BYTE-LOG STEP-SECONDS: the step is that of the plot.
watch_stop() {
    local busy ticks
    ENDED=$EPOCHREALTIME
    read -r busy ticks < <(cpu_ticks)
    CPU_PERCENT=$((100 * (busy - BUSY_BEFORE) / (ticks - TICKS_BEFORE)))
    signal ping INT
    finish ping
    # Each answer as "SECONDS MS", by the time at which it was asked for.
    sed -n '/DUP/d; s/^\[\(.*\)\].* time=\([0-9.]*\) ms/\1 \2/p' ping.log |
        awk -v began="$BEGAN" '{ print $1 - $2 / 1000 - began, $2 }' | sort -g >pings
    ((RUN == 1)) || return 0
    lab-stats "$1" "from=$BEGAN" "to=$ENDED" "step=$2" >"$PLOT_DATA.rate"
    cp pings "$PLOT_DATA.ping"
}

# Of the pings that were answered.
watch_figures() {
    figure ping ms "$(cut -d ' ' -f 2 pings | summarise median)"
    figure "95th" ms "$(cut -d ' ' -f 2 pings | jq -s 'sort | .[length * 0.95 | floor]')"
    figure CPU % "$CPU_PERCENT"
}

## One TCP flow, which the client opens

TCP_SETTINGS=()

# flow_start up|down
flow_start() {
    watch_start
    case $1 in
    up) transfer_start client server "$TUNNEL_SERVER" "${TCP_SETTINGS[@]}" ;;
    down) transfer_start server client "$TUNNEL_SERVER" pull=1 "${TCP_SETTINGS[@]}" ;;
    esac
}

flow_stop() {
    watch_stop transfer.bytes 0.5
    stop transfer
    figure rate Mbit/s "$(stretch "$BEGAN" "$ENDED" mbit_s)"
}
