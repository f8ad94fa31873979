# shellcheck shell=bash
# Web servers and proxies, from packages that tools/deps has unpacked but not installed.
. "$(dirname "${BASH_SOURCE[0]}")/tcp.sh"

readonly UNPACKED=${UNPACKED:-$LAB_SOURCE/../../build/unpacked}

# needs_unpacked PACKAGE...: puts their programs on the PATH.
needs_unpacked() {
    local package
    for package; do
        [[ -d $UNPACKED/$package ]] || skip "$package is not unpacked in $UNPACKED: run tools/deps"
        PATH=$UNPACKED/$package/usr/sbin:$PATH
    done
}

# serve NAME HOST PORT COMMAND...: until it listens there.
serve() {
    spawn "$1" "$2" "${@:4}"
    wait_for listens "$2" "$3"
}
