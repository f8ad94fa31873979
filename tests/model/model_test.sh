#!/usr/bin/env bash
# Usage: tests/model/model_test.sh [RENEWALS MOVES FAULTS COPIES [-DNAME...]]
# Has spin search every state of tunnel.pml, and then takes out each protection in turn, so that a
# check that cannot fail is noticed. With bounds, it only searches the whole model within those.
set -euo pipefail

MODEL=$(realpath "$(dirname "$0")")
readonly MODEL EXIT_SKIP=77

# Renewals, moves, faults, copies, and any options for spin.
readonly SEARCHES=('1 1 1 2' '1 0 2 2' '2 1 0 1 -DENDLESS_RELAYS')

# A protection, the check that must fail without it, and bounds that suffice. Those are within
# one of the SEARCHES, where the whole model holds.
readonly PROTECTIONS=(
    'CHALLENGES              data_goes_only_where_a_challenge_was_answered 0 0 0 1'
    'COOKIES                 data_goes_only_where_a_challenge_was_answered 0 0 0 2'
    'CHALLENGING_OLD_ADDRESS copier_does_not_keep_the_path                 0 0 0 2'
    'REPEATED_CHALLENGES     copier_does_not_keep_the_path                 0 0 1 2'
    'SWITCH_COUNT            old_choice_of_path_does_not_return            0 1 1 0'
    'WAITING_FOR_USE         peer_has_the_keys_in_use                      1 0 0 0'
    'IGNORING_FINISHED       peer_has_the_keys_in_use                      1 0 1 0'
    'KEEPING_OLD_KEYS        peer_has_the_keys_in_use                      1 0 1 0'
    'KEEPING_UNUSED_KEYS     peer_has_the_keys_in_use                      1 0 1 0'
    'KEY_ORDER               old_keys_are_not_sent_with_again              1 1 1 0'
    'REPLAY_WINDOW           no_record_is_accepted_twice                   0 0 1 0'
    'HANDSHAKE_TIMEOUT       both_ends_settle                              1 1 0 0'
    'RECOVERY                both_ends_settle                              1 0 1 0'
    'NEW_SOCKET              both_ends_settle                              0 1 0 1 -DENDLESS_RELAYS'
)

VERDICT=0

skip() {
    echo "ok - the model # SKIP $1"
    exit "$EXIT_SKIP"
}

# generate BOUNDS [SPIN OPTION...]: writes pan.c, the verifier.
generate() {
    local bounds
    read -ra bounds <<<"$1"
    spin "-DRENEWALS=${bounds[0]}" "-DMOVES=${bounds[1]}" "-DFAULTS=${bounds[2]}" \
        "-DCOPIES=${bounds[3]}" "${bounds[@]:4}" "${@:2}" -a tunnel.pml
}

# search [COMPILER OPTION...]: one process leaves nothing to partial order reduction. The exit
# status does not tell what was found.
search() {
    gcc -w -DNOREDUCE -DNOFAIR -DMEMLIM=8192 "$@" -o pan pan.c && ./pan -a -n -m100000 -w22
}

# holds BOUNDS. A search that ran out of depth or memory also reports no errors.
holds() {
    generate "$1" && search -O1 | tee result &&
        grep -q 'errors: 0$' result && ! grep -Eq 'too small|not completed' result
}

# fails_without PROTECTION CHECK BOUNDS
fails_without() {
    local finding="assertion violated $2" options=(-DNOCLAIM)
    [[ $2 != both_ends_settle ]] || finding='acceptance cycle' options=()
    generate "$3" "-DWITHOUT_$1" "-DONLY=$2" && search -O0 "${options[@]}" | tee result &&
        grep -q "^pan:1: $finding " result
}

# report BEHAVIOUR COMMAND...
report() {
    if "${@:2}" >log 2>&1; then
        echo "ok - $1 ($(awk '/states, stored/ { print $1 }' log) states)"
    else
        echo "not ok - $1"
        sed 's/^/# /' log
        VERDICT=1
    fi
}

report_whole_model() {
    report "every check holds with renewals, moves, faults and copies up to $1" holds "$1"
}

main() {
    local each protection check bounds
    if ! [[ $* =~ ^([0-9]+( [0-9]+){3}( -D[A-Z_=0-9]+)*)?$ ]]; then
        echo "usage: $0 [RENEWALS MOVES FAULTS COPIES [-DNAME...]]" >&2
        exit 2
    fi
    # `make distcheck` leaves the slow tests to the other stages of tools/check.
    [[ -z ${LAB_SKIP:-} ]] || skip "$LAB_SKIP"
    command -v spin >/dev/null || skip "spin is missing: run tools/deps"
    WORK=$(mktemp -d)
    trap 'rm -r "$WORK"' EXIT
    cp "$MODEL"/*.pml "$WORK"
    cd "$WORK"

    if (($# > 0)); then
        report_whole_model "$*"
        return "$VERDICT"
    fi
    for each in "${SEARCHES[@]}"; do
        report_whole_model "$each"
    done
    for each in "${PROTECTIONS[@]}"; do
        read -r protection check bounds <<<"$each"
        report "$check fails with -DWITHOUT_$protection" \
            fails_without "$protection" "$check" "$bounds"
    done
    return "$VERDICT"
}

main "$@"
