# shellcheck shell=bash
# Brings up dtlsvpn or another VPN between the lab's `client` and `server`, at $TUNNEL_CLIENT and
# $TUNNEL_SERVER, with the sites of `add_sites` routed through it. Each VPN has three functions:
#
#     NAME_configure    makes keys and files
#     NAME_serve        starts the daemon `server`
#     NAME_connect      starts the daemon `client`

# vpn_up NAME [OPTION OF DTLSVPN'S CLIENT...]
vpn_up() {
    local vpn=${1//-/_}
    "${vpn}_configure"
    "${vpn}_serve"
    "${vpn}_connect" "${@:2}"
    wait_for reaches client "$TUNNEL_SERVER"
}

## dtlsvpn, with its defaults

dtlsvpn_configure() {
    tunnel_init --endpoint "$SERVER" --endpoint "[$SERVER6]" --route "$SERVER_SITE"
    tunnel_add client --subnet "$CLIENT_SITE"
}

dtlsvpn_serve() {
    tunnel_start server
}

dtlsvpn_connect() {
    tunnel_start client "$@"
    wait_for status_is client '.peers[0].state == "up"'
}

## OpenVPN, tuned for speed. Only in its server mode does it follow a client that moves.

openvpn_configure() {
    local end
    for end in client server; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$end" \
            -keyout "$end.key" -out "$end.crt" 2>>setup.log
    done
    mkdir clients
    echo "iroute ${CLIENT_SITE%/*} 255.255.255.0" >clients/client
}

# openvpn_start HOST OTHER-HOST OPTION...
openvpn_start() {
    local fingerprint
    fingerprint=$(openssl x509 -in "$2.crt" -noout -fingerprint -sha256)
    start "$1" "$1" openvpn --dev tun0 --disable-dco --cert "$1.crt" --key "$1.key" \
        --peer-fingerprint "${fingerprint#*=}" --persist-tun \
        --fast-io --tun-mtu 1448 --mssfix 0 --sndbuf 4194304 --rcvbuf 4194304 \
        --data-ciphers AES-128-GCM "${@:3}"
}

openvpn_serve() {
    openvpn_start server client --server "${TUNNEL_SERVER%.*}.0" 255.255.255.0 --topology subnet \
        --dh none --proto udp6 --keepalive 10 60 --client-config-dir clients \
        --route "${CLIENT_SITE%/*}" 255.255.255.0 --push "route ${SERVER_SITE%/*} 255.255.255.0"
    wait_for logged server 'Initialization Sequence Completed'
}

openvpn_connect() {
    openvpn_start client server --client --nobind --remote "$SERVER" --remote "$SERVER6"
}

## wireguard-go, with the keep-alive that it advises behind a NAT

wireguard_go_configure() {
    (umask 077 && wg genkey >client.key && wg genkey >server.key)
}

# wireguard_go_start HOST OTHER-HOST ADDRESS OTHER-SITE PEER'S-SETTING...
wireguard_go_start() {
    start "$1" "$1" "${WIREGUARD_GO:-wireguard-go}" --foreground "wg-$1"
    wait_for on "$1" wg set "wg-$1" listen-port 51820 private-key "$1.key" \
        peer "$(wg pubkey <"$2.key")" allowed-ips 0.0.0.0/0 "${@:5}"
    ip -n "$1" link set "wg-$1" up
    add_address "$1" "wg-$1" "$3/16"
    ip -n "$1" route add "$4" dev "wg-$1"
}

wireguard_go_serve() {
    wireguard_go_start server client "$TUNNEL_SERVER" "$CLIENT_SITE"
}

wireguard_go_connect() {
    wireguard_go_start client server "$TUNNEL_CLIENT" "$SERVER_SITE" \
        endpoint "$SERVER:51820" persistent-keepalive 25
}
