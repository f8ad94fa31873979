#!/usr/bin/env bash
# What tools/bench and tools/links make of their samples, and of a tunnel that fails. No figure here is a speed.
. "$(dirname "$0")/lab.sh"
. "$(dirname "$0")/../../tools/lib/tool.sh"
. "$(dirname "$0")/../../tools/lib/vpns.sh"
. "$(dirname "$0")/../../tools/lib/rounds.sh"
. "$(dirname "$0")/../../tools/lib/measures.sh"
. "$(dirname "$0")/../../tools/lib/peers.sh"

readonly BASELINE=openvpn
# Each lab hides /run, so the labs of a run reach its folder through this descriptor.
export DURATION=1 SAMPLES=/dev/fd/9/peers

begin_run() {
    exec 9<.
    mkdir peers
}

# samples TUNNEL FIGURE NUMBER...
samples() {
    LABELS["$1"]=$1
    printf '%s\n' "${@:3}" >"$SAMPLES/$1.$2"
}

# reported REGEX: whether that is a line of the report, with single blanks.
reported() {
    tr -s ' ' <report | grep -Ex " $1"
}

test_report_gives_medians_and_their_ratios() {
    begin_run
    VPNS=(dtlsvpn openvpn nebula) CHOSEN=(ping small)
    samples dtlsvpn small 10 60 70
    samples openvpn small 40 30 50
    samples nebula small 80
    samples dtlsvpn ping 0.2
    samples openvpn ping 0.4
    no_figure cannot nebula ping
    peers_report >report
    expect reported 'dtlsvpn 60.0 10.0 to 70.0 1.50 1.00'
    expect reported 'nebula cannot'
    expect not reported '(upload|udp):.*'
    expect grep -F '>cannot<' peers/peers.svg
}

# shellcheck disable=SC2016 # text that must not be run
test_panels_each_have_their_own_scale_and_their_names_stay_text() {
    needs gnuplot
    printf '%s\n' 'one|<a>|4|4|4|four' 'one|b|0|0|0|none' 'two_`id`|<a>|1|0|2|one' | tr '|' '\t' >bars
    draw panels title bars >panels.svg
    # The first two corners of each bar that stands out.
    sed -n "s/.*polygon fill = 'rgb( 59, 130, 246)' points = '\([0-9.]*\),[^ ]* \([0-9.]*\),.*/\2 - \1/p" \
        panels.svg | xargs -I {} jq -n {} >widths
    expect jq -es 'length == 2 and (.[0] - 2 * .[1] | fabs) < 1' widths
    expect grep -F '>&lt;a>' panels.svg
    expect grep -F '>two_`id`<' panels.svg
    expect grep -F '>none<' panels.svg
}

test_measures_go_on_after_one_that_fails() {
    begin_run
    cat >no-ping.sh <<'FILE'
no_ping_configure() { dtlsvpn_configure; }
no_ping_serve() { dtlsvpn_serve; }
no_ping_connect() { dtlsvpn_connect; }
no_ping_lacks() { echo ipv6; }
no_ping_check() { [[ -e $SAMPLES/no-ping.udp ]]; }
FILE
    add_file no-ping.sh
    OUTSIDERS["no-ping"]=/dev/fd/9/no-ping.sh
    VPNS=(no-ping) CHOSEN=(ping ipv6 udp) ROUNDS=1
    (peers_run >report) 2>run.log &
    expect not wait $!
    expect grep 'no-ping failed at ping$' run.log
    expect reported 'no-ping FAILED'
    expect reported 'no-ping cannot'
    expect reported 'no-ping [0-9.]+ [0-9.]+ to [0-9.]+'
}

test_links_table_gives_medians_ratios_and_lower_bounds() {
    local links=(jq -L "$TOP/tools/lib")
    printf 'row,1,%s\n' rate,Mbit/s,{30,1,20},true left,s,{9,7},false >new.csv
    echo row,1,rate,Mbit/s,8,true >old.csv
    "${links[@]}" -nR 'include "links"; {title: "new", figures: figures_from_csv}' new.csv >new.json
    "${links[@]}" -nR 'include "links"; {title: "old", figures: figures_from_csv}' old.csv >old.json
    "${links[@]}" -rs 'include "links"; {new: .[0], old: .[1]} | table(["old", "absent"])' \
        new.json old.json >report
    expect reported 'rate, Mbit/s / old left, s'
    expect reported 'new 20 2.5 >8'
    expect reported 'old 8 1 -'
}

run_tests "$@"
