# shellcheck shell=bash
# What the scripts in tools/ share: help, messages, options and building.

set -euo pipefail

TOP=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
readonly TOP
# For the scripts that run the programs. A BUILD_DIR that the caller names is used as it is.
readonly RELEASE_DIR=$TOP/build/release
BUILD_DIR=${BUILD_DIR:-$RELEASE_DIR}

say() {
    echo "${0##*/}: $*" >&2
}

# The comment at the top of the script.
show_help() {
    sed -n '1d; /^#/!q; s/^# \?//p' "$0"
    exit 0
}

bad_usage() {
    say "$*; see --help"
    exit 2
}

# no_arguments "$@"
no_arguments() {
    [[ ${1:-} != --help ]] || show_help
    (($# == 0)) || bad_usage "unknown argument $1"
}

# count_option OPTION VALUE: prints the value, which must be a count.
count_option() {
    [[ ${2:-} =~ ^[1-9][0-9]{0,4}$ ]] || bad_usage "$1 takes a number from 1 to 99999"
    echo "$2"
}

# one_of WHAT VALUE CHOICE...
one_of() {
    local choice
    for choice in "${@:3}"; do
        [[ $choice != "$2" ]] || return 0
    done
    bad_usage "unknown $1 '$2'"
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { echo "$output" >&2 && return 1; }
}

# build DIRECTORY [CONFIGURE OPTION...]
build() {
    local options=(--sysconfdir=/etc --runstatedir=/run "${@:2}")
    [[ $TOP/configure -nt $TOP/configure.ac ]] || quietly autoreconf -fi "$TOP" || return
    mkdir -p "$1" || return
    if [[ ! -e $1/Makefile || $(cat "$1/options" 2>/dev/null) != "${options[*]}" ]]; then
        quietly env -C "$1" "$TOP/configure" "${options[@]}" || return
        quietly make -C "$1" clean || return
        echo "${options[*]}" >"$1/options"
    fi
    quietly make -C "$1" -j "$(nproc)"
}

# find_commit NAME: prints its hash. A tarball that is unpacked inside a checkout has no history.
find_commit() {
    [[ -e $TOP/.git ]] &&
        git -C "$TOP" rev-parse --quiet --verify --end-of-options "$1^{commit}"
}

# get_ready SET: installs that set of tools/deps, builds, and makes sure of the lab.
get_ready() {
    "$TOP/tools/deps" "$1"
    if [[ $BUILD_DIR == "$RELEASE_DIR" ]]; then
        say "building in build/release"
        build "$RELEASE_DIR"
    fi
    needs_lab
}

# progress TEXT: one line on a terminal, rewritten each time. Empty text clears it.
progress() {
    if [[ -t 2 ]]; then
        printf '\r\e[K%s' "$1" >&2
    elif [[ -n $1 ]]; then
        echo "$1" >&2
    fi
}

describe_machine() {
    echo "$(nproc) cores of$(grep -m 1 '^model name' /proc/cpuinfo | cut -d : -f 2)"
}

# row TITLE JQ-EXPRESSION
row() {
    printf '  %-62s %8.2f\n' "$1" "$(jq -n "$2")"
}

# summarise FIELD...: prints those fields of lab-stats, for the samples on standard input.
summarise() {
    lab-stats - | jq -r '[.[$ARGS.positional[]] | tostring] | join(" ")' --args "$@"
}

# draw SCRIPT TITLE DATA-FILE: prints SVG, by the gnuplot script SCRIPT.gp here.
draw() {
    TITLE=$2 DATA=$3 gnuplot "$TOP/tools/lib/$1.gp"
}
