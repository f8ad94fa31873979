# shellcheck shell=bash
# The experiment of tools/bench that puts dtlsvpn beside other VPNs: $CHOSEN measures of $VPNS.

readonly PEERS=(openvpn wireguard-go openconnect nebula)

## Tunnels from outside

declare -A OUTSIDERS=() # by name: the file of --with, or the folder of --build

# add_outsider NAME PATH
add_outsider() {
    [[ $1 =~ ^[a-z][a-z0-9-]{0,23}$ ]] ||
        bad_usage "'$1' is no name for a tunnel: take up to 24 small letters, digits and hyphens"
    [[ " dtlsvpn ${PEERS[*]} ${!OUTSIDERS[*]} " != *" $1 "* ]] ||
        bad_usage "there is a tunnel named $1 already"
    OUTSIDERS[$1]=$(realpath "$2")
}

# add_file FILE: leaves the tunnel's name in $REPLY.
add_file() {
    local step
    [[ -f $1 && -r $1 ]] || bad_usage "--with takes a file, and cannot read '$1'"
    REPLY=$(basename "$1" .sh)
    add_outsider "$REPLY" "$1"
    # shellcheck source=/dev/null
    . "${OUTSIDERS[$REPLY]}"
    for step in configure serve connect; do
        vpn_has "$REPLY" "$step" || bad_usage "$1 has no function ${REPLY//-/_}_$step"
    done
}

# add_build NAME=FOLDER: likewise.
add_build() {
    [[ $1 == *=* && -x ${1#*=}/dtlsvpnd && -x ${1#*=}/dtlsvpn ]] ||
        bad_usage "--build takes NAME=FOLDER, with dtlsvpnd and dtlsvpn in that folder"
    REPLY=${1%%=*}
    add_outsider "$REPLY" "${1#*=}"
}

## Taking samples

# peers_sample TUNNEL OUTSIDER'S-PATH MEASURE...: adds each measure that is done to TUNNEL.done.
peers_sample() {
    local vpn=$1 measure
    export TUNNEL=$1
    if [[ -d $2 ]]; then
        PATH=$2:$PATH vpn=dtlsvpn
    elif [[ -n $2 ]]; then
        # shellcheck source=/dev/null
        . "$2"
    fi
    direct_network
    add_sites
    vpn_up "$vpn"
    : >"$SAMPLES/$1.done"
    for measure in "${@:3}"; do
        "measure_${measure//-/_}"
        check_daemons
        vpn_optional "$vpn" check
        echo "$measure" >>"$SAMPLES/$1.done"
    done
}

# no_figure WHY TUNNEL MEASURE...
no_figure() {
    local figure
    for figure in $(figures_of "${@:3}"); do
        echo "$1" >"$SAMPLES/$2.$figure.why"
    done
}

# take_measures TUNNEL MEASURE...: those that it can do and has not failed at. After one
# that fails, the rest go on in a new lab.
take_measures() {
    local measure left=() done=$SAMPLES/$1.done count
    for measure in "${@:2}"; do
        if [[ " $(vpn_optional "$1" lacks) " == *" $measure "* ]]; then
            no_figure cannot "$1" "$measure"
        elif [[ ! -e $SAMPLES/$1.$(figures_of "$measure" | cut -d ' ' -f 1).why ]]; then
            left+=("$measure")
        fi
    done
    while ((${#left[@]} > 0)); do
        sample "$1" "${OUTSIDERS[$1]:-}" "${left[@]}" >&2 && break
        (($? != 130)) || exit 130
        if [[ ! -e $done ]]; then
            say "$1 did not come up"
            no_figure FAILED "$1" "${left[@]}"
            break
        fi
        # If all are done, it was the daemons' end that failed: that counts against the last.
        count=$(head -n $((${#left[@]} - 1)) "$done" | wc -l)
        say "$1 failed at ${left[count]}"
        no_figure FAILED "$1" "${left[count]}"
        left=("${left[@]:count+1}")
        rm "$done"
    done
    rm -f "$done"
}

peers_turn() {
    take_measures "$1" "${IN_TURNS[@]}"
}

# Idle tunnels do not disturb each other, and their counts hardly vary: all run together, once.
idle_together() {
    local tunnel labs=()
    progress "idle for $((SETTLING_SECONDS + $(idle_seconds))) s"
    for tunnel in "${VPNS[@]}"; do
        take_measures "$tunnel" wake-ups &
        labs+=($!)
    done
    trap 'kill "${labs[@]}"; exit 130' INT
    wait "${labs[@]}"
    progress ""
    echo "Wake-ups are counted once, for $(idle_seconds) s"
}

## The report

# best_peer FIGURE min|max: its name, if any peer has that figure.
best_peer() {
    local peer
    for peer in "${PEERS[@]}"; do
        ! measured "$1" "$peer" || echo "[$(median "$1" "$peer"), \"$peer\"]"
    done | jq -rs "$2 | .[1] // empty"
}

# limit_target FIGURE UNIT COMPARISON LIMIT
limit_target() {
    ! measured "$1" dtlsvpn || print_target "$1: dtlsvpn, $2" "$(median "$1" dtlsvpn)" "$3" "$4"
}

peers_targets() {
    local figure
    for figure in upload download; do
        ratio_target "$figure" dtlsvpn openvpn '>=' 8
        wireguard_go_is_old || ratio_target "$figure" dtlsvpn wireguard-go '>=' 2
    done
    for figure in ipv6 streams forwarded; do
        print_target "$figure: dtlsvpn / its upload" \
            "$(median_ratio "$figure" dtlsvpn upload dtlsvpn)" '>=' 0.85
    done
    ratio_target udp dtlsvpn openvpn '>=' 4
    ratio_target small dtlsvpn openvpn '>=' 1.3
    print_target "small: dtlsvpn / the best peer" \
        "$(median_ratio small dtlsvpn small "$(best_peer small max)")" '>' 1
    print_target "ping: dtlsvpn / the best peer" \
        "$(median_ratio ping dtlsvpn ping "$(best_peer ping min)")" '<=' 1
    limit_target loaded-ping ms '<' 10
    # Headers leave about 18.2 Mbit/s of the 20.
    limit_target loaded-goodput Mbit/s '>=' 17.5
    limit_target client-memory MiB '<=' 20
    # A heartbeat wakes the client once to send it and once for the answer.
    ! measured wake-ups dtlsvpn || print_target "wake-ups: dtlsvpn, less its datagrams" \
        "$(jq -n "$(median wake-ups dtlsvpn) - $(median idle-datagrams dtlsvpn)")" '<=' 0
}

# The input of panels.gp.
peers_bars() {
    local figure tunnel numbers text
    for figure in $(figures_of "${CHOSEN[@]}"); do
        for tunnel in "${VPNS[@]}"; do
            if measured "$figure" "$tunnel"; then
                numbers=$(summarise median min max <"$SAMPLES/$tunnel.$figure")
                text=$(digits "${numbers%% *}")
            else
                numbers="0 0 0" text=$(<"$SAMPLES/$tunnel.$figure.why")
            fi
            printf '%s\t%s\t%s\t%s\n' "${TITLES[$figure]}" "${LABELS[$tunnel]}" "${numbers// /$'\t'}" "$text"
        done
    done
}

peers_report() {
    local figure targets failures=("$SAMPLES"/*.why)
    for figure in $(figures_of "${CHOSEN[@]}"); do
        print_table "$figure" "$figure: ${TITLES[$figure]}" "$BASELINE dtlsvpn" "${VPNS[@]}"
    done
    targets=$(peers_targets)
    [[ -z $targets ]] || { print_targets_heading && echo "$targets"; }
    peers_bars >"$SAMPLES/peers.tsv"
    draw panels "Medians, with a line from the least to the most" "$SAMPLES/peers.tsv" >"$SAMPLES/peers.svg"
    printf '\nThe chart is %s\n' "$SAMPLES/peers.svg"
    ! grep -q FAILED /dev/null "${failures[@]}" || fail "not all could be measured; see the logs above"
}

peers_run() {
    local tunnel measure label
    IN_TURNS=()
    for tunnel in "${VPNS[@]}"; do
        vpn_optional "$tunnel" fetch
        label=$(vpn_optional "$tunnel" label)
        LABELS["$tunnel"]=${label:-$tunnel}
    done
    for measure in "${CHOSEN[@]}"; do
        [[ $measure == wake-ups ]] || IN_TURNS+=("$measure")
    done
    if ((${#IN_TURNS[@]} > 0)); then
        take_turns 3 peers_turn "${VPNS[@]}"
        echo "Each stream is measured for $DURATION s"
    fi
    [[ ${CHOSEN[-1]} != wake-ups ]] || idle_together
    peers_report
}
