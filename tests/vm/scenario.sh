# shellcheck shell=bash
# What runs a scenario of tools/vm, inside the guest. A scenario is written like a system test, with
# the lab's functions, and ends with `run_scenario`. But its tests run one after the other on the
# same system, each going on from where the last one ended, and the first failure ends them all.
#
#     set_up       runs first, once the system is up
#     at_reboot    runs early in the boot that follows `reboot_guest`, which waits for it
#
#     network.sh   the guest's uplinks, the test hosts around it, and the count of leaks
#     service.sh   the package and its units
#     talk.sh      connections that must survive

[[ -e /etc/systemd/system/scenario.service ]] || { echo "run it with tools/vm" >&2 && exit 2; }

LAB_PATIENCE=90 LAB_POLL=0.5
. "$(dirname "${BASH_SOURCE[0]}")/../system/common.sh"
. "$(dirname "${BASH_SOURCE[0]}")/network.sh"
. "$(dirname "${BASH_SOURCE[0]}")/service.sh"
. "$(dirname "${BASH_SOURCE[0]}")/talk.sh"

unset STATE_DIRECTORY
readonly SHARED=/mnt NEXT_TEST=/var/lib/next-test

# pause SECONDS: a sleep that starts no process, since that is slow under emulation.
pause() {
    read -rt "$1" <>"$LAB_DIR/silence" || true
}

# must_keep_running NAME PID: makes a background job one of the lab's daemons.
must_keep_running() {
    # shellcheck disable=SC2034 # for the lab
    PID[$1]=$2 DAEMONS=("$1" "${DAEMONS[@]}")
}

# The last line of a test. The next one runs after the boot.
reboot_guest() {
    touch /run/rebooting
}

show_system() {
    local version
    for version in -4 -6; do
        ip "$version" -brief address
        ip "$version" rule
        ip "$version" route show table all
    done
    nft list ruleset
    status client .
}

# report_end STATUS
report_end() {
    set +e
    trap - ERR
    journalctl --no-hostname --output short-monotonic >"$SHARED/journal.log"
    (($1 != 0)) || return
    show_logs >"$SHARED/programs.log"
    show_system >"$SHARED/system.log" 2>&1
    echo "not ok - $SCENARIO: $BEHAVIOUR"
    {
        tail --lines 20 scenario.log
        grep -E ' (dtlsvpnd\[|kernel: leak)' "$SHARED/journal.log" | tail --lines 30
    } | sed 's/^/# /'
}

run_tests_from() {
    local tests next name
    mapfile -t tests < <(sed -n 's/^\(test_[[:alnum:]_]*\)().*/\1/p' "$LAB_SCRIPT")
    ((${#tests[@]} > $1)) || fail "no test is left to run"
    for ((next = $1; next < ${#tests[@]}; )); do
        name=${tests[next++]}
        BEHAVIOUR=${name#test_} BEHAVIOUR=${BEHAVIOUR//_/ }
        echo "$BEHAVIOUR" | systemd-cat --identifier test
        "$name"
        check_daemons
        echo "ok - $SCENARIO: $BEHAVIOUR" >>"$SHARED/results"
        if [[ -e /run/rebooting ]]; then
            echo "$next" >"$NEXT_TEST"
            systemctl reboot
            return
        fi
    done
    touch "$SHARED/passed"
}

run_scenario() {
    local first=0
    BEHAVIOUR="it is set up"
    mkdir "$LAB_DIR"
    cd "$LAB_DIR" || exit
    mkfifo silence
    ln -s "$SHARED/scenario.log" .
    exec &>>scenario.log
    trap 'echo "failed: ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
    trap 'report_end $? >>"$SHARED/results" 2>&1' EXIT
    if [[ -e $NEXT_TEST ]]; then
        first=$(<"$NEXT_TEST")
        at_reboot
    fi
    systemd-notify --ready
    wait_for systemctl is-active multi-user.target
    ((first > 0)) || set_up
    run_tests_from "$first"
}
