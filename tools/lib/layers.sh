# shellcheck shell=bash
# The experiments of tools/bench on nested layers. See there for what an experiment consists of.

readonly DEPTHS=(1 2 3 4)

## One TCP stream through each stack

layers_run() {
    local k stacks=()
    for k in "${DEPTHS[@]}"; do
        stacks+=({modern,multitls,socat}-"$k")
    done
    take_turns 3 sample "${stacks[@]}" "$BASELINE"

    print_table upload "One TCP stream for $DURATION s, Gbit/s" "$BASELINE" \
        "${DEPTHS[@]/#/modern-}" "${DEPTHS[@]/#/multitls-}" "${DEPTHS[@]/#/socat-}" "$BASELINE"
}

layers_sample() {
    direct_network
    stack_up "$1"
    TUNNEL=$1 record upload iperf_gbit_s client "$TUNNEL_SERVER"
}

## The paper's experiment: the time to move files of three sizes

readonly MEGABYTES=(1 100 1000)
declare -rA SIZE_LABELS=([1]="1 MB" [100]="100 MB" [1000]="1 GB")
declare -rA STACK_LABELS=([multitls]=dtlsvpn [socat]="nested socat (MultiTLS)")

transfers_run() {
    local k size stacks=()
    for k in "${DEPTHS[@]}"; do
        stacks+=({multitls,socat}-"$k")
    done
    take_turns 3 sample "${stacks[@]}"

    for size in "${MEGABYTES[@]}"; do
        print_table "$size" "Time to move ${SIZE_LABELS[$size]}, ms" multitls-1 \
            "${DEPTHS[@]/#/multitls-}" "${DEPTHS[@]/#/socat-}"
    done
    transfers_bars "${stacks[@]}" >"$SAMPLES/transfers.tsv"
    draw panels "Median time through k layers of the MultiTLS suites, in ms" "$SAMPLES/transfers.tsv" \
        >"$SAMPLES/transfers.svg"
    printf '\nThe plot is %s\n' "$SAMPLES/transfers.svg"
}

transfers_sample() {
    local size largest=$LARGEST_MB
    [[ $1 != socat-* ]] || largest=$((LARGEST_MB < SOCAT_MB ? LARGEST_MB : SOCAT_MB))
    direct_network
    stack_up "$1"
    for size in "${MEGABYTES[@]}"; do
        ((size <= largest)) || break
        lab-transfer client server "$TUNNEL_SERVER" "bytes=${size}e6" "seconds=$LAB_TIME_LIMIT" \
            2>>transfer.log | jq '.bytes * 8 / .mbit_s / 1000' >>"$SAMPLES/$1.$size"
    done
}

# transfers_bars STACK...: the input of panels.gp.
transfers_bars() {
    local size stack numbers
    for size in "${MEGABYTES[@]}"; do
        for stack; do
            [[ -e $SAMPLES/$stack.$size ]] || continue
            numbers=$(summarise median min max <"$SAMPLES/$stack.$size")
            printf '%s\t%s\t%s\t%s\n' "${SIZE_LABELS[$size]}" "${STACK_LABELS[${stack%-*}]}, k = ${stack#*-}" \
                "${numbers// /$'\t'}" "$(digits "${numbers%% *}")"
        done
    done
}

## A web page, which the client loads as a browser does: the HTML, then its images over HTTP/2

readonly PAGE_OBJECTS=100 PAGE_OBJECT_BYTES=10000 PAGE_FETCHES=3
readonly PAGE_DELAY_MS=15 PAGE_MBIT_S=50

page_run() {
    local stacks=(no-tunnel multitls-{1,2} socat-{1,2})
    take_turns 2 sample "${stacks[@]}"
    echo "$PAGE_OBJECTS images of $PAGE_OBJECT_BYTES bytes, $PAGE_FETCHES times a round," \
        "over $PAGE_MBIT_S Mbit/s with a round trip of $((2 * PAGE_DELAY_MS)) ms"
    print_table page "Time to fetch the page, ms" no-tunnel "${stacks[@]}"
}

page_sample() {
    local fetch address=$SERVER
    nat_network "delay=$PAGE_DELAY_MS" "rate=$PAGE_MBIT_S"
    if [[ $1 != no-tunnel ]]; then
        stack_up "$1"
        address=$TUNNEL_SERVER
    fi
    page_write
    spawn web server nghttpd --no-tls --htdocs site --address "$address" 80
    wait_for on client nghttp --null-out --timeout 1 --stat "http://$address/1.png"
    for ((fetch = 0; fetch < PAGE_FETCHES; fetch++)); do
        page_fetch_ms "http://$address/index.html" >>"$SAMPLES/$1.page"
    done
}

page_write() {
    local object
    mkdir site
    for ((object = 1; object <= PAGE_OBJECTS; object++)); do
        head -c "$PAGE_OBJECT_BYTES" /dev/urandom >"site/$object.png"
        echo "<img src='$object.png'>"
    done >site/index.html
}

# page_fetch_ms URL: on a new connection, with flow-control windows as large as a browser's.
page_fetch_ms() {
    local began=${EPOCHREALTIME/./} ended
    on client nghttp --get-assets --window-bits 23 --connection-window-bits 24 "$1" >fetched
    ended=${EPOCHREALTIME/./}
    expect test "$(wc -c <fetched)" = "$(cat site/* | wc -c)"
    jq -n "($ended - $began) / 1000"
}

## Where the two workers spend their time

profile_run() {
    local why stacks=("${DEPTHS[@]/#/modern-}" "${DEPTHS[@]/#/multitls-}")
    # Without the kernel's samples, libcrypto's share would come out far too large.
    if ! why=$(in_new_namespaces perf stat --event cpu-clock:k true 2>&1); then
        say "skipping the profile, which needs root and a perf that samples the kernel:" \
            "$(head -n 2 <<<"$why" | paste -sd ' ')"
        return
    fi
    take_turns 1 sample "${stacks[@]}"
    print_table libcrypto "Workers' samples in libcrypto, %" - "${stacks[@]}"
    print_table kernel "Workers' samples in the kernel, %" - "${stacks[@]}"
}

profile_sample() {
    local workers part
    direct_network
    stack_up "$1"
    workers=$(pgrep --delimiter , --parent "${PID[client]},${PID[server]}" --exact dtlsvpnd)
    start transfer - lab-transfer client server "$TUNNEL_SERVER" "seconds=$LAB_TIME_LIMIT"
    wait_for logged transfer flowing
    perf record --event cpu-clock --freq 999 --no-buildid --no-buildid-cache --pid "$workers" \
        -- sleep "$DURATION" >>perf.log 2>&1
    stop transfer
    perf report --stdio --quiet --sort dso >shares 2>>perf.log
    for part in libcrypto kernel; do
        awk -v part="$part" '$2 ~ part { print $1 + 0; found = 1; exit } END { exit !found }' \
            shares >>"$SAMPLES/$1.$part"
    done
}
