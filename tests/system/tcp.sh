# shellcheck shell=bash
# What the tests of TCP as a path share.
. "$(dirname "${BASH_SOURCE[0]}")/client_host.sh"

# block_udp ROUTER: until `mend`.
block_udp() {
    black_hole "$1" meta l4proto udp
}

# runs_over HOST TRANSPORT: whether that end sends its data so, and only so.
runs_over() {
    peer_is "$1" "[.paths[] | select(.state == \"active\").transport] | unique == [\"$2\"]"
}

# await_transport TRANSPORT: at both ends.
await_transport() {
    wait_for runs_over client "$1"
    wait_for runs_over server "$1"
}

# has_no_tcp_connection HOST: to the server, outside the tunnel.
has_no_tcp_connection() {
    [[ -z $(on "$1" ss --tcp --no-header state established "dst $SERVER") ]]
}
