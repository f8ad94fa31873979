# shellcheck shell=bash
# Runs several labs at once, for a tool that leaves its results in $OUTPUT. The labs share the
# scratch folder $WORK.

# jobs_begin FOLDER: makes that $OUTPUT.
jobs_begin() {
    export OUTPUT WORK
    OUTPUT=$(realpath -m "$1")
    mkdir -p "$OUTPUT"
    WORK=$(mktemp -d "$OUTPUT/work.XXXXXX")
    trap jobs_clean_up EXIT
    trap 'exit 130' INT TERM
}

jobs_clean_up() {
    local job
    for job in $(jobs -pr); do
        kill "$job" 2>/dev/null || true
    done
    wait
    rm -rf "$WORK"
}

# job_start AT-ONCE NAME FUNCTION [ARGUMENT...]: runs it in a new lab, once fewer than AT-ONCE run.
# Even a single job is in the background, so that Ctrl-C can end it through its process id.
job_start() {
    while (($(jobs -pr | wc -l) >= $1)); do
        wait -n || true
    done
    job_run "${@:2}" &
}

job_run() {
    local status=0
    isolated "${@:2}" >"$WORK/$1.log" 2>&1 || status=$?
    if ((status != 0 && status != 130)); then
        mv "$WORK/$1.log" "$OUTPUT/$1.failed.log"
        echo "$OUTPUT/$1.failed.log" >>"$WORK/failures"
    fi
}

# Fails, naming their logs, if any job did.
jobs_succeeded() {
    [[ -e $WORK/failures ]] || return 0
    say "these runs broke down, and what they did not measure is missing above:"
    cat "$WORK/failures" >&2
    return 1
}
