# shellcheck shell=bash
# Many clients beside the lab's one, on direct_network or any other. See `lab-crowd --help`.
#
#     crowd eth0 ------------ to-crowd server
#     198.19.0.2              198.19.0.1
#     and all of 10.128.0.0/9

# crowd_register CLIENTS [SETTING...]: needs client.conf and a running server.
crowd_register() {
    add_host crowd
    add_cable crowd eth0 server to-crowd
    add_address crowd eth0 198.19.0.2/24
    add_address server to-crowd 198.19.0.1/24
    add_gateway crowd 198.19.0.1
    ip -n crowd route add local 10.128.0.0/9 dev lo
    ip -n server route add 10.128.0.0/9 via 198.19.0.2
    start crowd crowd lab-crowd "$LAB_DIR/client.conf" "$LAB_DIR/server/clients" "clients=$1" "${@:2}"
    within $((120 + $1 / 200)) logged crowd registered || fail "the crowd has not registered"
    control server reload >/dev/null 2>&1
}

crowd_connect() {
    signal crowd USR1
}

crowd_move() {
    signal crowd USR2
}

# crowd_is FILTER: whether a jq condition holds for its latest totals.
crowd_is() {
    tail -n 1 "$LAB_DIR/crowd.log" | grep '}$' | jq -en "input | $1" >/dev/null
}
