# shellcheck shell=bash
# Captures in the lab, and what dtlsvpn-trace reads in them. The capture NAME is NAME.pcap.

[[ -v LAB_SOURCE ]] || . "$(dirname "${BASH_SOURCE[0]}")/../lab/lab.sh"

usual_init_options --tcp off # these tests read UDP

# The last packet of each capture is a ping of this size.
readonly MARK_SIZE=333

# capture NAME HOST INTERFACE [TCPDUMP OPTION...]
capture() {
    needs tcpdump dtlsvpn-trace
    start "$1-capture" "$2" tcpdump -Z root -U -B 16384 -i "$3" -w "$1.pcap" "${@:4}"
    wait_for logged "$1-capture" 'listening on'
}

is_marked() {
    [[ -n $(tcpdump -Z root -nr "$1.pcap" "icmp and ip[2:2] = $((MARK_SIZE + 28))") ]]
}

# end_captures NAME...: once they hold all that has happened. They must see the client's way to
# the server.
end_captures() {
    local name
    wait_for reaches client "$SERVER" -s "$MARK_SIZE"
    for name; do
        wait_for is_marked "$name"
        stop "$name-capture"
        expect logged "$name-capture" '^0 packets dropped by kernel'
    done
}

# In a filter, `the("move")` gives each event of that name, and `count("move")` their number.
# shellcheck disable=SC2016 # jq's variables
readonly EVENT_FUNCTIONS='def the($name): .[] | select(.event == $name);
    def count($name): [the($name)] | length;'

# told FILE FILTER [OPTION...]: applies a jq filter to the array of the events in a capture.
told() {
    dtlsvpn-trace -r "$1" --json "${@:3}" >events.json || fail "dtlsvpn-trace has failed on $1"
    jq -rcs "$EVENT_FUNCTIONS $2" events.json || fail "jq has failed on: $2"
}

# shows FILE CONDITION [OPTION...]: whether a jq condition holds for them. If it cannot be put,
# the test fails even under `not`. The timeline goes to timeline.log.
shows() {
    local verdict
    dtlsvpn-trace -r "$1" "${@:3}" >timeline.log
    verdict=$(told "$@") || exit
    [[ $verdict == true || $verdict == false ]] || fail "neither true nor false: $2"
    "$verdict"
}

# moved_to ADDRESS: whether the server sends to the client at that address, by now.
moved_to() {
    status_is server "any(.peers[0].paths[]; .state == \"active\" and (.remote | startswith(\"$1\")))"
}
