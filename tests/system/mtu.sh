# shellcheck shell=bash
# What the tests of MTU share. An emulated link drops what is too large and sends no ICMP.
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# has_found HOST MTU: whether its search has ended there.
has_found() {
    logged "$1" "the MTU of .* is $2\$" && active_path_is "$1" ".mtu == $2"
}

# await_mtu UP [DOWN]: each end knows the direction in which it sends.
await_mtu() {
    wait_for has_found client "$1"
    wait_for has_found server "${2:-$1}"
}

# Counts the IPv4 datagrams, either way, that are fragments or might become so.
watch_fragments() {
    count fragments internet prerouting ip protocol udp ip frag-off != 0x4000
}

expect_no_fragments() {
    expect not has_counted fragments internet
}
