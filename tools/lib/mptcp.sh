# shellcheck shell=bash
# Linux's Multipath TCP in place of a VPN of vpns.sh, with the kernel's own path manager and
# scheduler. The client opens the connection through its NATs, and adds a subflow on each other link.
# All these settings belong to a test host's network namespace.

mptcp_label() {
    echo MPTCP
}

mptcp_configure() {
    local host
    for host in client server; do
        set_sysctl "$host" net.mptcp.enabled=1
        ip -n "$host" mptcp limits set subflows 8
    done
    # shellcheck disable=SC2034 # for transfer_start
    TRANSFER_WRAPPER=(mptcpize run)
}

mptcp_serve() {
    add_address server lo "$TUNNEL_SERVER/32"
    ip -n internet route add "$TUNNEL_SERVER" via "$SERVER"
}

mptcp_connect() {
    local router n
    for router in "${!ROUTER_LINK[@]}"; do
        n=${ROUTER_NUMBER[$router]}
        ((n == 1)) || ip -n client mptcp endpoint add "192.168.$n.2" dev "${ROUTER_LINK[$router]}" subflow
    done
}

# A connection falls back to plain TCP in silence.
mptcp_check() {
    on server nstat --ignore --noupdate --zeros --json MPTcpExtMPJoinAckRx |
        jq -e '.kernel.MPTcpExtMPJoinAckRx > 0' >/dev/null || fail "MPTCP has added no subflow"
}
