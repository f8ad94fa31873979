# shellcheck shell=bash
# The rows of tools/bond. Each runs on new hosts, and records figures of $TUNNEL.
#
#     client eth1 ---- link1 ~~+ internet ---- eth0 server
#            eth2 ---- link2 ~~+
#            ...
#
# A link is one word here, with all its settings.

## The links, and what they carry

LINKS=()   # in order of preference
BOTTLENECK= # the server's own link, if it is emulated

# over_links LINK...: they begin anew once the tunnel is up, so that they are the same for all.
# shellcheck disable=SC2086 # each link is a list of settings
over_links() {
    local n interfaces=()
    [[ -z $TRACES ]] || ln -s "$TRACES" traces
    add_internet $BOTTLENECK
    add_host client
    for ((n = 1; n <= $#; n++)); do
        LINKS+=("${!n} seed=$((100 * RUN + n))") interfaces+=("eth$n")
        add_uplink "eth$n" 4 "link$n" --log "link$n.up" --log "link$n.down" ${!n}
    done
    connect "${interfaces[@]}"
    for ((n = 1; n <= $#; n++)); do
        set_link "link$n" "${LINKS[n - 1]}"
    done
    LINKS_BEGAN=$EPOCHREALTIME
}

# bound FILTER FROM TO [SETTING...]: applies a jq filter to what lab-bound says of that time.
bound() {
    local links=("${LINKS[@]}")
    [[ -z $BOTTLENECK ]] || links=("$BOTTLENECK")
    lab-bound "from=$(jq -n "$2 - $LINKS_BEGAN")" "to=$(jq -n "$3 - $LINKS_BEGAN")" "${@:4}" \
        -- "${links[@]}" | jq "$1"
}

# The payload of a full packet, and its size on a link.
readonly TUNNEL_PACKET=1478 TUNNEL_UDP=1372 TUNNEL_TCP=1348 MPTCP_PACKET=1500 MPTCP_TCP=1428

# use_figure up|down MBIT/S PAYLOAD/PACKET
use_figure() {
    figure "/ links" ratio "$(bound "$2 / (.$1.mbit_s * $3)" "$BEGAN" "$ENDED")"
}

# share_figures up|down
share_figures() {
    local n host
    for ((n = 1; n <= ${#LINKS[@]}; n++)); do
        lab-stats "link$n.$1" "from=$BEGAN" "to=$ENDED" >>carried
        lab-stats "link$n.$1" "from=$BEGAN" "to=$ENDED" "step=$PLOT_STEP" >"link$n.rate"
    done
    figure carried Mbit/s "$(jq -s 'map(.mbit_s) | add' carried)"
    figure "first link" % "$(jq -s 'map(.mbit_s) | 100 * first / ([add, 1e-9] | max)' carried)"
    ((RUN == 1)) || return 0
    paste link?.rate | awk '{ for (i = 3; i < NF; i += 2) $i = ""; print }' >"$PLOT_DATA.shares"
    ours || return 0
    for host in client server; do
        control "$host" status --json >"$OUTPUT/$SCENARIO.$TUNNEL.$host.json"
    done
}

PLOT_STEP=0.5

## One TCP flow

# flow_figures up|down: stops it.
flow_figures() {
    local payload=$TUNNEL_TCP/$TUNNEL_PACKET
    ours || payload=$MPTCP_TCP/$MPTCP_PACKET
    flow_stop
    vpn_optional "$VPN" check
    use_figure "$1" "$(stretch "$BEGAN" "$ENDED" mbit_s)" "$payload"
    share_figures "$1"
    watch_figures
}

# flow_across up|down LINK...
flow_across() {
    over_links "${@:2}"
    flow_start "$1"
    sleep "$DURATION"
    flow_figures "$1"
}

readonly UNEQUAL=("${FIRST_LINK[*]}" "${SECOND_LINK[*]}")
readonly UNEQUAL_TEXT="50 Mbit/s, 20 ms and 30 Mbit/s, 80 ms"

link_row unequal-up '*' "an upload; $UNEQUAL_TEXT"
row_unequal_up() { flow_across up "${UNEQUAL[@]}"; }

link_row unequal-down '*' "a download; $UNEQUAL_TEXT"
row_unequal_down() { flow_across down "${UNEQUAL[@]}"; }

## One UDP stream, of which only what comes in order counts

# ordered up|down: it offers as much as the links have room for.
ordered() {
    local per_second rate
    over_links "${UNEQUAL[@]}"
    per_second=$(bound ".$1.mbit_s * 1e6 / 8 / $TUNNEL_PACKET | floor" "$LINKS_BEGAN" "$LINKS_BEGAN + 1")
    watch_start
    stream_start "size=$TUNNEL_UDP" up=0 down=0 "$1=$per_second" "seconds=$LAB_TIME_LIMIT"
    sleep "$DURATION"
    watch_stop stream.bytes "$PLOT_STEP"
    stream_stop
    rate=$(lab-stats stream.bytes "from=$BEGAN" "to=$ENDED" | jq .mbit_s)
    rate=$(log_json stream "last.$1 | $rate * (1 - .reordered / (.sent - .lost))")
    figure rate Mbit/s "$rate"
    use_figure "$1" "$rate" "$TUNNEL_UDP/$TUNNEL_PACKET"
    figure "out of order" datagrams "$(log_json stream "last.$1.reordered")"
    figure lost % "$(log_json stream "last.$1 | 100 * .lost / .sent")"
    share_figures "$1"
    watch_figures
}

link_row ordered-up '' "UDP up, as far as it arrives in order; $UNEQUAL_TEXT"
row_ordered_up() { ordered up; }

link_row ordered-down '' "UDP down, as far as it arrives in order; $UNEQUAL_TEXT"
row_ordered_down() { ordered down; }

## Two radios in a car

readonly SECOND_TRACE=Verizon-LTE-short
readonly FIRST_RADIO="delay=30 buffer=1000000" SECOND_RADIO="delay=20 buffer=1000000"
readonly DRIVE=("$FIRST_RADIO down-trace=traces/$DOWN_TRACE up-trace=traces/$UP_TRACE"
    "$SECOND_RADIO down-trace=traces/$SECOND_TRACE.down up-trace=traces/$SECOND_TRACE.up")
readonly FADING=("$FIRST_RADIO down-fade=20 up-fade=5" "$SECOND_RADIO down-fade=12 up-fade=12")

link_row drive T "a download over two recorded LTE links; 60 and 40 ms, 1 MB each"
row_drive() { flow_across down "${DRIVE[@]}"; }

link_row fading-slowly '' "as drive, on generated links with peaks of 20 and 12 Mbit/s"
row_fading_slowly() { flow_across down "${FADING[@]}"; }

link_row fading-quickly '' "as drive, with peaks of 50 and 30 Mbit/s and a new rate every 0.5 s"
row_fading_quickly() {
    flow_across down "$FIRST_RADIO fade-pace=500 down-fade=50 up-fade=10" \
        "$SECOND_RADIO fade-pace=500 down-fade=30 up-fade=10"
}

## A good link and a bad one

readonly GOOD_LINK="rate=40 delay=10 buffer=250000"
declare -rA BAD_LINKS=(
    [slow]="rate=1 delay=20 buffer=250000"
    [late]="rate=10 delay=300 buffer=750000"
    [lossy]="rate=10 delay=20 loss=15"
    [stalling]="rate=10 delay=20 buffer=1000000 stall=1500 stall-after=2000 stall-every=5000"
    [awful]="rate=2 delay=150 loss=8"
)

# good_and_bad LINK LINK
good_and_bad() {
    [[ $TUNNEL != alone ]] || set -- "$GOOD_LINK"
    flow_across down "$@"
}

link_row bad-slow '' "a download; 40 Mbit/s, 20 ms and then 1 Mbit/s, 40 ms, 250 kB"
row_bad_slow() { good_and_bad "$GOOD_LINK" "${BAD_LINKS[slow]}"; }

link_row bad-late '' "a download; 40 Mbit/s, 20 ms and then 10 Mbit/s, 600 ms"
row_bad_late() { good_and_bad "$GOOD_LINK" "${BAD_LINKS[late]}"; }

link_row bad-lossy '' "a download; 40 Mbit/s, 20 ms and then 10 Mbit/s, 40 ms, 15% lost each way"
row_bad_lossy() { good_and_bad "$GOOD_LINK" "${BAD_LINKS[lossy]}"; }

link_row bad-stalling '' "a download; 40 Mbit/s, 20 ms and then 10 Mbit/s that stalls for 1.5 s in 5"
row_bad_stalling() { good_and_bad "$GOOD_LINK" "${BAD_LINKS[stalling]}"; }

link_row bad-awful '' "a download; 40 Mbit/s, 20 ms and then 2 Mbit/s, 300 ms, 8% lost each way"
row_bad_awful() { good_and_bad "$GOOD_LINK" "${BAD_LINKS[awful]}"; }

link_row preferred-slow '' "as bad-slow, with the bad link first"
row_preferred_slow() { good_and_bad "${BAD_LINKS[slow]}" "$GOOD_LINK"; }

link_row preferred-late '' "as bad-late, with the bad link first"
row_preferred_late() { good_and_bad "${BAD_LINKS[late]}" "$GOOD_LINK"; }

link_row preferred-lossy '' "as bad-lossy, with the bad link first"
row_preferred_lossy() { good_and_bad "${BAD_LINKS[lossy]}" "$GOOD_LINK"; }

link_row preferred-stalling '' "as bad-stalling, with the bad link first"
row_preferred_stalling() { good_and_bad "${BAD_LINKS[stalling]}" "$GOOD_LINK"; }

link_row preferred-awful '' "as bad-awful, with the bad link first"
row_preferred_awful() { good_and_bad "${BAD_LINKS[awful]}" "$GOOD_LINK"; }

## A call of 64 kbit/s each way

readonly CALL_RATE=50 CALL_PACKET=266 # datagrams a second, and the size of one on a link

call_start() {
    CALL_BEGAN=$EPOCHREALTIME
    stream_start "up=$CALL_RATE" "down=$CALL_RATE" "seconds=$LAB_TIME_LIMIT"
}

# call_figures: stops it.
call_figures() {
    local way until
    stream_stop
    for way in up down; do
        until="$CALL_BEGAN + $(log_json stream "last.$way.sent / $CALL_RATE")"
        figure "late $way" % "$(log_json stream "last.$way | 100 * (.lost + .late) / .sent")"
        figure "at best $way" % \
            "$(bound ".$way.late_percent" "$CALL_BEGAN" "$until" "rate=$CALL_RATE" "size=$CALL_PACKET")"
    done
    figure lost datagrams "$(log_json stream 'last | map(.lost) | add')"
    figure duplicated datagrams "$(log_json stream 'last | map(.duplicated) | add')"
}

link_row call-death '!' "a call, and the first link dies silently; $UNEQUAL_TEXT"
row_call_death() {
    PLOT_STEP=0.2
    over_links "${UNEQUAL[@]}"
    watch_start
    call_start
    sleep 2
    black_hole link1
    sleep 2
    watch_stop stream.bytes "$PLOT_STEP"
    stream_figures
    share_figures down
}

# call_alone LINK...
call_alone() {
    over_links "$@"
    watch_start
    call_start
    sleep $((2 * DURATION))
    watch_stop stream.bytes "$PLOT_STEP"
    call_figures
    share_figures down
    watch_figures
}

# call_beside_download LINK...
call_beside_download() {
    over_links "$@"
    call_start
    flow_start down
    sleep $((2 * DURATION))
    flow_stop
    call_figures
    share_figures down
    watch_figures
}

link_row call-drive-alone T "a call on the links of drive"
row_call_drive_alone() { call_alone "${DRIVE[@]}"; }

link_row call-drive-download T "a call beside a download, on the links of drive"
row_call_drive_download() { call_beside_download "${DRIVE[@]}"; }

link_row call-fading-alone '' "a call on the links of fading-slowly"
row_call_fading_alone() { call_alone "${FADING[@]}"; }

link_row call-fading-download '' "a call beside a download, on the links of fading-slowly"
row_call_fading_download() { call_beside_download "${FADING[@]}"; }

## More links, and faster ones

# modems COUNT: each has 10 ms more round trip than the last.
modems() {
    local n links=()
    for ((n = 0; n < $1; n++)); do
        links+=("rate=5 delay=$((20 + 5 * n)) buffer=250000")
    done
    flow_across up "${links[@]}"
}

link_row three '*' "an upload; three links of 5 Mbit/s, 40 to 60 ms, 250 kB"
row_three() { modems 3; }

link_row eight '*' "an upload; eight links of 5 Mbit/s, 40 to 110 ms, 250 kB"
row_eight() { modems 8; }

# shared up|down
shared() {
    local links=("rate=100 delay=10" "rate=100 delay=15")
    BOTTLENECK="rate=20 delay=10 buffer=1000000"
    [[ $TUNNEL != alone ]] || links=("${links[0]}")
    flow_across "$1" "${links[@]}"
}

link_row shared-up '' "an upload; two links of 40 and 50 ms through one bottleneck of 20 Mbit/s, 1 MB"
row_shared_up() { shared up; }

link_row shared-down '' "a download; two links of 40 and 50 ms through one bottleneck of 20 Mbit/s, 1 MB"
row_shared_down() { shared down; }

# worker_ticks HOST: the processor time that its daemon's worker has used.
worker_ticks() {
    awk '{ sub(/.*\) /, ""); print $12 + $13 }' "/proc/$(worker_of "$1")/stat"
}

# On two cores the relays may be the limit here, and not the links: see the figure CPU.
link_row fast '!' "an upload; two links of 500 Mbit/s, 10 and 20 ms, 2.5 MB"
row_fast() {
    local host
    DURATION=$(((DURATION + 1) / 2))
    flow_across up "rate=500 delay="{5,10}" buffer=2500000"
    ours || return 0
    for host in client server; do
        figure "$host" "% of a core" \
            "$(jq -n "100 * $(worker_ticks "$host") / $(getconf CLK_TCK) / ($ENDED - $BEGAN)")"
    done
}
