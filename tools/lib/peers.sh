# shellcheck shell=bash
# The experiment of tools/bench that puts dtlsvpn beside other VPNs: $CHOSEN measures of $VPNS.

## Taking samples

# peers_sample TUNNEL OUTSIDER'S-PATH MEASURE...: adds each measure that is done to TUNNEL.done.
peers_sample() {
    local measure
    export TUNNEL=$1
    vpn_choose "$1" "$2"
    direct_network
    add_sites
    vpn_up "$VPN"
    : >"$SAMPLES/$1.done"
    for measure in "${@:3}"; do
        "measure_${measure//-/_}"
        check_daemons
        vpn_optional "$VPN" check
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
    local figure failures=("$SAMPLES"/*.why)
    for figure in $(figures_of "${CHOSEN[@]}"); do
        print_table "$figure" "$figure: ${TITLES[$figure]}" "$BASELINE dtlsvpn" "${VPNS[@]}"
    done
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
