# shellcheck shell=bash
# What tools/bench measures of a tunnel that is up. Each measure_NAME records one figure or more.
# shellcheck disable=SC2034 # MEASURES and TITLES are for tools/bench

# In the order in which they run: memory after the loads, and a slow link last, since a tunnel may
# remember it.
readonly MEASURES=(ping upload download ipv6 streams forwarded udp small memory no-offload
    loaded-ping wake-ups)

# The measures whose figures are not just the one of their own name.
declare -rA FIGURES=(
    [upload]="upload cpu"
    [memory]="client-memory client-pss server-memory server-pss"
    [loaded-ping]="loaded-ping loaded-goodput"
    [wake-ups]="wake-ups idle-datagrams"
)

readonly STREAMS=8 SLOW_MBIT_S=20 SLOW_QUEUE_MS=500

declare -rA TITLES=(
    [ping]="Idle round trip, ms"
    [upload]="One TCP stream to the server, Gbit/s"
    [cpu]="Both daemons' CPU time for an upload, s/GB"
    [download]="One TCP stream to the client, Gbit/s"
    [ipv6]="One TCP stream over inner IPv6, Gbit/s"
    [streams]="$STREAMS TCP streams, Gbit/s"
    [forwarded]="One TCP stream from a host behind the client, Gbit/s"
    [udp]="UDP sent with UDP_SEGMENT, Gbit/s"
    [small]="64-byte packets delivered, thousands a second"
    [client-memory]="Client's peak resident memory, MiB"
    [client-pss]="Client's proportional memory (PSS) after load, MiB"
    [server-memory]="Server's peak resident memory, MiB"
    [server-pss]="Server's proportional memory (PSS) after load, MiB"
    [no-offload]="One TCP stream, link without UDP segmentation, Gbit/s"
    [loaded-ping]="Ping beside an upload at $SLOW_MBIT_S Mbit/s, ms"
    [loaded-goodput]="Goodput of that upload, Mbit/s"
    [wake-ups]="Idle client's wake-ups a minute"
    [idle-datagrams]="Idle client's datagrams a minute, in and out"
)

# figures_of MEASURE...
figures_of() {
    local measure
    for measure; do
        echo "${FIGURES[$measure]:-$measure}"
    done
}

# record FIGURE COMMAND...: keeps the number that the command prints, as a sample of $TUNNEL.
record() {
    local value
    value=$("${@:2}")
    [[ $value =~ ^[0-9][0-9.e+-]*$ ]] || fail "$1 came out as '$value'"
    echo "$value" >>"$SAMPLES/$TUNNEL.$1"
}

## TCP

# iperf HOST SERVER'S-ADDRESS [OPTION...]: leaves its report in iperf.json.
iperf() {
    spawn iperf server iperf3 --server --one-off --forceflush --bind "$2"
    wait_for logged iperf listening
    on "$1" timeout $((DURATION + PATIENCE)) iperf3 --client "$2" --congestion cubic --omit 1 \
        --time "$DURATION" --json "${@:3}" >iperf.json
    jq 'if .error then error(.error) else empty end' iperf.json
    finish iperf
    rm iperf.log
}

# iperf_gbit_s HOST SERVER'S-ADDRESS [OPTION...]: at the receiver.
iperf_gbit_s() {
    iperf "$@"
    jq '.end.sum_received.bits_per_second / 1e9 | select(. > 0)' iperf.json
}

measure_upload() {
    local before
    before=$(cpu_seconds)
    record upload iperf_gbit_s client "$TUNNEL_SERVER"
    record cpu jq "($(cpu_seconds) - $before) / ([.intervals[].sum.bytes] | add / 1e9)" iperf.json
}

measure_download() {
    record download iperf_gbit_s client "$TUNNEL_SERVER" --reverse
}

measure_ipv6() {
    wait_for reaches client "$TUNNEL_SERVER6"
    record ipv6 iperf_gbit_s client "$TUNNEL_SERVER6"
}

measure_streams() {
    record streams iperf_gbit_s client "$TUNNEL_SERVER" --parallel "$STREAMS"
}

measure_forwarded() {
    wait_for reaches client-site "$TUNNEL_SERVER"
    record forwarded iperf_gbit_s client-site "$TUNNEL_SERVER"
}

# veth hands a send of many datagrams to the other host in one piece, which no real link does.
measure_no_offload() {
    link_segmentation off
    record no-offload iperf_gbit_s client "$TUNNEL_SERVER"
    link_segmentation on
}

link_segmentation() {
    on client ethtool --features eth0 tx-udp-segmentation "$1"
    on server ethtool --features eth0 tx-udp-segmentation "$1"
}

## UDP

# flood FILTER SETTING...: applies a jq filter to the result.
flood() {
    lab-flood client server "$TUNNEL_SERVER" "seconds=$DURATION" "${@:2}" | jq "$1"
}

measure_udp() {
    record udp flood '.mbit_s / 1000' offload=1
}

measure_small() {
    record small flood '.per_s / 1000' size=$((64 - 20 - 8))
}

## Delay

# ping_ms COUNT INTERVAL: the median. A lost ping counts as the slowest.
ping_ms() {
    on client ping -n -c "$1" -i "$2" -W 2 "$TUNNEL_SERVER" >ping.out
    sed -n '/DUP/d; s/.* time=\([0-9.]*\) ms/\1/p' ping.out | jq -s "sort | .[$1 / 2 | floor]"
}

measure_ping() {
    record ping ping_ms 101 0.01
}

# Cubic takes about 10 s to fill the queue, so a tunnel that lets it shows more in a longer run.
measure_loaded_ping() {
    local from to
    tc -n client qdisc add dev eth0 root tbf rate "${SLOW_MBIT_S}mbit" burst 16kb \
        latency "${SLOW_QUEUE_MS}ms"
    start transfer - lab-transfer client server "$TUNNEL_SERVER" --log transfer.bytes \
        "seconds=$LAB_TIME_LIMIT"
    wait_for logged transfer flowing
    sleep 3
    from=$EPOCHREALTIME
    record loaded-ping ping_ms $((30 * DURATION + 1)) 0.05
    to=$EPOCHREALTIME
    stop transfer
    record loaded-goodput jq '.mbit_s | select(. > 0)' \
        <<<"$(lab-stats transfer.bytes "from=$from" "to=$to")"
    tc -n client qdisc delete dev eth0 root
}

## The daemons' processes

# family_files PID PATTERN: prints those files in /proc, of that process and of all below it. Some
# may end meanwhile.
family_files() {
    local child
    # shellcheck disable=SC2086 # a pattern
    cat /dev/null "/proc/$1"/$2 2>/dev/null || true
    for child in $(pgrep --parent "$1" || true); do
        family_files "$child" "$2"
    done
}

# proc_sum DAEMON PATTERN KEY: adds up the lines "KEY: NUMBER" in those files.
proc_sum() {
    family_files "${PID[$1]}" "$2" |
        awk -v key="$3:" '$1 == key { sum += $2; found = 1 } END { print sum; exit !found }'
}

# Of both daemons, in user space and in the kernel, with that of children that have ended.
cpu_seconds() {
    { family_files "${PID[client]}" stat && family_files "${PID[server]}" stat; } | sed 's/.*) //' |
        awk -v hz="$(getconf CLK_TCK)" '{ ticks += $12 + $13 + $14 + $15 } END { print ticks / hz }'
}

# The peak is that of all loads so far. It counts a page once for each process that has it; the PSS
# divides the page among them, and so among the two ends as well.
measure_memory() {
    local end
    iperf client "$TUNNEL_SERVER" --bidir --parallel $((STREAMS / 2)) --omit 0 --time 1
    for end in client server; do
        record "$end-memory" jq -n "$(proc_sum "$end" status VmHWM) / 1024"
        record "$end-pss" jq -n "$(proc_sum "$end" smaps_rollup Pss) / 1024"
    done
}

# How often the client's threads have gone to sleep, and its host's UDP datagrams, as JSON.
idle_counts() {
    echo "[$(proc_sum client 'task/*/status' voluntary_ctxt_switches)," \
        "$(on client nstat --ignore --noupdate --json 'Udp*Datagrams' | jq '.kernel | add // 0')]"
}

readonly SETTLING_SECONDS=10

idle_seconds() {
    echo $((25 * DURATION))
}

measure_wake_ups() {
    local before after per_minute
    per_minute="* 60 / $(idle_seconds)"
    sleep "$SETTLING_SECONDS"
    before=$(idle_counts)
    sleep "$(idle_seconds)"
    after=$(idle_counts)
    record wake-ups jq -n "(${after}[0] - ${before}[0]) $per_minute"
    record idle-datagrams jq -n "(${after}[1] - ${before}[1]) $per_minute"
}
