# shellcheck shell=bash
# What the scenarios with a firewall share.
. "$(dirname "${BASH_SOURCE[0]}")/scenario.sh"

# expect_closed_port HOST ADDRESS: the firewall is at work, and keeps that host from the guest's port.
expect_closed_port() {
    running closed-port || spawn closed-port "$GUEST" socat -dd TCP4-LISTEN:9,fork OPEN:/dev/null
    wait_for logged closed-port listening
    expect on "$GUEST" socat -u /dev/null TCP4:127.0.0.1:9
    expect not on "$1" socat -u /dev/null "TCP4:$2:9,connect-timeout=2"
}

# The server runs on the guest, and a full tunnel on the host `client` is trying to connect.
set_up_server_behind_firewall() {
    install_package
    set_up_server
    set_up_client --full-tunnel
    systemctl start dtlsvpnd@{server,client}
}

# follow_advice REGEX: runs the command with which the server's latest such warning ends.
follow_advice() {
    local warning="seems to drop $1.*; run: "
    wait_for prints "$warning" journal_of server
    bash -exc "$(journal_of server | sed -n "s/.*$warning//p" | tail --lines 1)"
}

await_tcp_port() {
    wait_for on internet socat -u /dev/null "TCP4:$SERVER:4433,connect-timeout=2"
}

expect_quiet_restart() {
    forget_talks
    systemctl restart dtlsvpnd@server
    await_full_tunnel
    journal_of server --invocation 0 >restart.log
    expect logged restart 'listening on UDP'
    expect not logged restart 'seems to drop'
}
