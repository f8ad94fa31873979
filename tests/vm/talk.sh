# shellcheck shell=bash
# A talk is one connection of the client's that sends numbered lines all the time, and gets them
# back. It never connects again, so it has survived if new lines still come back.

TALKS=() ECHO_PORT=7000

count_up() {
    local line
    for ((line = 1; line <= 50000; line++)); do
        echo "$line"
        pause 0.2
    done
}

# start_talk NAME HOST COMMAND...: the command carries its input to an echo, and prints the answers.
start_talk() {
    touch "$1".{sent,echoed}
    count_up | tee "$1.sent" | on "${@:2}" >"$1.echoed" 2>"$1.log" &
    must_keep_running "$1" $!
    TALKS+=("$1")
    expect_talk_goes_on "$1"
}

# talk_over TCP|SCTP HOST ADDRESS [OPTIONS OF THE CLIENT'S SOCAT]: with an echo at that host's address.
talk_over() {
    local port=$((++ECHO_PORT)) version=4 address=$3
    local name=${1,,}-$port
    [[ $3 != *:* ]] || version=6 address=[$3]
    spawn "$name-echo" "$2" socat -dd "$1$version-LISTEN:$port,bind=$address" PIPE
    wait_for logged "$name-echo" listening
    start_talk "$name" client socat - "$1$version:$address:$port${4:+,$4}"
}

# TCP in both IP versions.
talk_to_far_host() {
    talk_over TCP internet "$FAR"
    talk_over TCP internet "$FAR6"
}

size_of() {
    stat --format %s "$1"
}

# exceeds FILE BYTES
exceeds() {
    (($(size_of "$1") > $2))
}

# Until each has sent some more lines, whatever becomes of them.
await_more_talk() {
    local name
    for name in "${TALKS[@]}"; do
        wait_for exceeds "$name.sent" $(($(size_of "$name.sent") + 20))
    done
}

expect_talk_goes_on() {
    local sent
    sent=$(size_of "$1.sent")
    wait_for exceeds "$1.echoed" "$sent"
    expect cmp --bytes "$sent" "$1".{sent,echoed}
}

expect_talks_go_on() {
    local name
    for name in "${TALKS[@]}"; do
        expect_talk_goes_on "$name"
    done
}

# From now on they may break.
forget_talks() {
    local name
    for name in "${TALKS[@]}"; do
        release "$name"
    done
    TALKS=()
}
