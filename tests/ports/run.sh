#!/usr/bin/env bash
# Usage: tests/ports/run.sh BUILD-DIRECTORY [TEST...]
# What tools/ports runs on each system, which may have no make: by default the unit tests and
# tunnel.sh. A test that is skipped has failed.
set -u

export BUILD_DIR=$1
tests=("${@:2}")
if ((${#tests[@]} == 0)); then
    tests=("$BUILD_DIR"/tests/unit/*_test tests/ports/tunnel.sh)
    tests=("${tests[@]#"$BUILD_DIR"/}")
fi

status=0
for test in "${tests[@]}"; do
    program=$BUILD_DIR/$test
    [[ $test != *.sh ]] || program=$test
    if output=$("$program" 2>&1) && [[ $output != *'# SKIP'* ]]; then
        echo "ok - $test"
    else
        printf 'not ok - %s\n# %s\n' "$test" "${output//$'\n'/$'\n'# }"
        status=1
    fi
done
exit "$status"
