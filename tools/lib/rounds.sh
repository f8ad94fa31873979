# shellcheck shell=bash
# Rounds and tables, for the experiments of tools/bench.
#
# The file $SAMPLES/TUNNEL.FIGURE has one sample a line. In its place, TUNNEL.FIGURE.why says why
# there is no figure.

declare -A LABELS=() # for the tunnels whose name does not say enough

# take_turns USUAL-ROUNDS FUNCTION TUNNEL...: calls FUNCTION TUNNEL for each, round after round.
take_turns() {
    local rounds=${ROUNDS:-$1} round tunnel
    for ((round = 1; round <= rounds; round++)); do
        for tunnel in "${@:3}"; do
            progress "${SAMPLES##*/}, round $round of $rounds: $tunnel"
            "$2" "$tunnel"
        done
    done
    progress ""
    echo "$rounds rounds, on $(describe_machine)"
}

# sample TUNNEL [ARGUMENT...]: runs the experiment's NAME_sample in a new lab.
sample() {
    LAB_TIME_LIMIT=$((600 + 30 * DURATION)) isolated "${SAMPLES##*/}_sample" "$@"
}

# measured FIGURE TUNNEL
measured() {
    [[ -s $SAMPLES/$2.$1 && ! -e $SAMPLES/$2.$1.why ]]
}

# median FIGURE TUNNEL
median() {
    summarise median <"$SAMPLES/$2.$1"
}

# digits NUMBER: rounded for a table.
digits() {
    awk -v n="$1" 'BEGIN {
        size = n < 0 ? -n : n
        printf "%." (size == 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : 3) "f", n
    }'
}

# median_ratio FIGURE TUNNEL OTHER-FIGURE OTHER-TUNNEL: prints nothing if there is none.
median_ratio() {
    measured "$1" "$2" && measured "$3" "$4" || return 0
    jq -n "$(median "$1" "$2") / ($(median "$3" "$4") | select(. > 0))"
}

# print_table FIGURE TITLE REFERENCES TUNNEL...: of those that were tried. Each is compared with
# those of the references, a list of words, that have samples.
print_table() {
    local tunnel tunnels=() references=()
    for tunnel in "${@:4}"; do
        [[ ! -s $SAMPLES/$tunnel.$1 && ! -e $SAMPLES/$tunnel.$1.why ]] || tunnels+=("$tunnel")
    done
    ((${#tunnels[@]} > 0)) || return 0

    printf '\n%s\n%38s %10s %22s' "$2" "" median "least to most"
    for tunnel in $3; do
        measured "$1" "$tunnel" || continue
        references+=("$tunnel")
        printf ' %13s' "/ $tunnel"
    done
    echo
    for tunnel in "${tunnels[@]}"; do
        print_row "$1" "$tunnel" "${references[@]}"
    done
}

# print_row FIGURE TUNNEL REFERENCE...
print_row() {
    local median min max reference ratio
    printf '  %-36s' "${LABELS[$2]:-$2}"
    if ! measured "$1" "$2"; then
        printf ' %10s\n' "$(<"$SAMPLES/$2.$1.why")"
        return
    fi
    read -r median min max < <(summarise median min max <"$SAMPLES/$2.$1")
    printf ' %10s %22s' "$(digits "$median")" "$(digits "$min") to $(digits "$max")"
    for reference in "${@:3}"; do
        ratio=$(median_ratio "$1" "$2" "$1" "$reference")
        printf ' %13s' "${ratio:+$(digits "$ratio")}"
    done
    echo
}
