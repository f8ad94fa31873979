# shellcheck shell=bash
# Runs the rows of tools/links or tools/bond, each tunnel in a lab of its own, and reports. The tool
# defines these, and ends with `lab_main rows_main "$@"`:
#
#     USUAL_TUNNELS, OTHER_TUNNELS   those that run by default, and those that must be named
#     REFERENCES                     the tunnels with whose rates the others' are compared
#     TRACE_FILES                    what the folder of --traces must hold
#     USUAL_JOBS                     the default of --jobs
#     prepare                        installs and builds
#     row_takes ROW TUNNEL           whether the row is for that tunnel
#     take_tunnel TUNNEL FOLDER      in the lab: sets $VPN, as `vpn_choose` does

ROWS=() CHOSEN=() TUNNELS=() BUILDS=()
declare -A ROW_MARKS=() ROW_DESCRIPTIONS=()

# link_row NAME MARKS DESCRIPTION: announces the function that follows. --help explains the marks.
link_row() {
    ROWS+=("$1")
    ROW_MARKS[$1]=$2 ROW_DESCRIPTIONS[$1]=$3
}

# run_row ROW ROUND TUNNEL BUILD'S-FOLDER
# shellcheck disable=SC2034 # for the rows
run_row() {
    local row=${1%-bbr}
    SCENARIO=$1 RUN=$2 FIGURES_FILE=$WORK/$1.$3.$2.csv PLOT_DATA=$WORK/$1.$3
    [[ $row == "$1" ]] || TCP_SETTINGS=(bbr=1)
    take_tunnel "$3" "$4"
    "row_${row//-/_}"
}

# tunnels_of ROW...: those of the chosen tunnels that run there, one on each line.
tunnels_of() {
    local row tunnel
    for row; do
        for tunnel in "${TUNNELS[@]}"; do
            ! row_takes "${row%-bbr}" "$tunnel" || echo "$tunnel"
        done
    done
}

# run_rows AT-ONCE ROW...
run_rows() {
    local round row tunnel
    for ((round = 1; round <= ROUNDS; round++)); do
        for row in "${@:2}"; do
            for tunnel in $(tunnels_of "$row"); do
                job_start "$1" "$row.$tunnel.$round" \
                    run_row "$row" "$round" "$tunnel" "${OUTSIDERS[$tunnel]:-}"
                progress "[$((++STARTED))/$RUNS] $row: $tunnel"
            done
        done
    done
    wait
}

# run_all JOBS
run_all() {
    local row alone=() together=()
    STARTED=0 RUNS=$((ROUNDS * $(tunnels_of "${CHOSEN[@]}" | wc -l)))
    for row in "${CHOSEN[@]}"; do
        if [[ ${ROW_MARKS[${row%-bbr}]} == *!* ]]; then alone+=("$row"); else together+=("$row"); fi
    done
    run_rows 1 "${alone[@]}"
    run_rows "$1" "${together[@]}"
    progress ""
}

label_of() {
    local label
    label=$(vpn_optional "$1" label)
    echo "${label:-$1}"
}

# row_json ROW: with each tunnel's figures, a sample for each round.
row_json() {
    local tunnel
    for tunnel in $(tunnels_of "$1"); do
        cat /dev/null "$WORK/$1.$tunnel".*.csv |
            jq -nR -L "$TOP/tools/lib" --arg name "$tunnel" --arg title "$(label_of "$tunnel")" \
                'include "links"; {($name): {title: $title, figures: figures_from_csv}}'
    done | jq -s --arg name "$1" --arg description "${ROW_DESCRIPTIONS[${1%-bbr}]}" \
        '{($name): {description: $description, tunnels: add}}'
}

results_json() {
    local row
    for row in "${CHOSEN[@]}"; do
        row_json "$row"
    done | jq -s --arg machine "$(describe_machine)" "{machine: \$machine, seconds: $DURATION,
        rounds: $ROUNDS, traces: ($((${#TRACES} > 0)) == 1), rows: add}"
}

# draw_row ROW SCRIPT DATA'S-ENDING NAME: of the tunnels that have left such data, if any.
draw_row() {
    local tunnel
    for tunnel in "${TUNNELS[@]}"; do
        [[ ! -s $WORK/$1.$tunnel.$3 ]] || printf '%s\t%s\n' "$WORK/$1.$tunnel" "$(label_of "$tunnel")"
    done >"$WORK/lines"
    [[ ! -s $WORK/lines ]] ||
        draw "$2" "$1: ${ROW_DESCRIPTIONS[${1%-bbr}]}" "$WORK/lines" >"$OUTPUT/$4.svg"
}

report() {
    local row
    results_json >"$OUTPUT/results.json"
    jq -r -L "$TOP/tools/lib" "include \"links\"; report(\$ARGS.positional)" "$OUTPUT/results.json" \
        --args "${BUILDS[@]}" "${REFERENCES[@]}" | tee "$OUTPUT/report.txt"
    for row in "${CHOSEN[@]}"; do
        draw_row "$row" timeline ping "$row"
        draw_row "$row" shares shares "$row-shares"
    done
    printf '\nJSON and plots are in %s\n' "$OUTPUT"
    jobs_succeeded
}

list_rows() {
    local row
    for row in "${ROWS[@]}"; do
        printf '%-20s %2s %s\n' "$row" "${ROW_MARKS[$row]}" "${ROW_DESCRIPTIONS[$row]}"
    done
    exit 0
}

# choose NAME: a tunnel, a row, or all the rows that begin so.
choose() {
    local row name=${1%-bbr} found=false
    if [[ " ${USUAL_TUNNELS[*]} ${OTHER_TUNNELS[*]} " == *" $1 "* ]]; then
        TUNNELS+=("$1")
        return
    fi
    for row in "${ROWS[@]}"; do
        [[ $row == "$name" || $row == "$name"-* ]] || continue
        CHOSEN+=("$row${1#"$name"}") found=true
    done
    $found || bad_usage "unknown option, row or tunnel '$1'"
}

# can_run ROW: says why if not.
can_run() {
    if [[ ${ROW_MARKS[${1%-bbr}]} == *T* && -z $TRACES ]]; then
        say "leaving out $1, which needs --traces"
    elif [[ -z $(tunnels_of "$1") ]]; then
        say "leaving out $1, which is not for ${TUNNELS[*]}"
    else
        return 0
    fi
    return 1
}

# settle_choice WITH-BBR: fills in the defaults, names nothing twice, and leaves out what cannot run.
settle_choice() {
    local row
    ((${#CHOSEN[@]} > 0)) || CHOSEN=("${ROWS[@]}")
    for row in "${CHOSEN[@]}"; do
        ! $1 || [[ ${ROW_MARKS[$row]:-} != *'*'* ]] || CHOSEN+=("$row-bbr")
    done
    ((${#TUNNELS[@]} > 0)) || TUNNELS=("${USUAL_TUNNELS[@]}")
    mapfile -t TUNNELS < <(printf '%s\n' "${TUNNELS[0]}" "${BUILDS[@]}" "${TUNNELS[@]}" | awk '!seen[$0]++')
    mapfile -t CHOSEN < <(for row in "${CHOSEN[@]}"; do
        ! can_run "$row" || echo "$row"
    done | awk '!seen[$0]++')
    ((${#CHOSEN[@]} > 0)) || bad_usage "no row is left to run"
}

# traces_option FOLDER: prints its full path.
traces_option() {
    local file
    for file in "${TRACE_FILES[@]}"; do
        [[ -r $1/$file ]] || bad_usage "--traces takes a folder with ${TRACE_FILES[*]}"
    done
    realpath "$1"
}

rows_main() {
    local jobs=$USUAL_JOBS bbr=false folder=$TOP/build/${0##*/}
    export DURATION=30 ROUNDS=1 TRACES='' RATE='' LAB_TIME_LIMIT
    while (($# > 0)); do
        case $1 in
        --help) show_help ;;
        --list) list_rows ;;
        --bbr) bbr=true ;;
        --seconds) DURATION=$(count_option "$@") && shift || exit ;;
        --rounds) ROUNDS=$(count_option "$@") && shift || exit ;;
        --jobs) jobs=$(count_option "$@") && shift || exit ;;
        --commit) add_commit "${2:-}" && BUILDS+=("$REPLY") && shift ;;
        --build) add_build "${2:-}" && BUILDS+=("$REPLY") && shift ;;
        --traces) TRACES=$(traces_option "${2:-}") && shift || exit ;;
        --output)
            [[ -n ${2:-} ]] || bad_usage "$1 takes a folder"
            folder=$2 && shift
            ;;
        *) choose "$1" ;;
        esac
        shift
    done
    settle_choice "$bbr"
    prepare
    jobs_begin "$folder"
    LAB_TIME_LIMIT=$((120 + 3 * DURATION))
    run_all "$jobs"
    report
}
