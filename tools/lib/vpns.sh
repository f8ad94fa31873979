# shellcheck shell=bash
# Brings up dtlsvpn or another VPN between the lab's `client` and `server`, at $TUNNEL_CLIENT and
# $TUNNEL_SERVER, with $TUNNEL_SERVER6 and the sites of `add_sites` routed through it. Each VPN has
# three functions, which run in the lab (tests/lab/lab.sh). A hyphen in NAME is an underscore here.
#
#     NAME_configure    makes keys and files
#     NAME_serve        starts the daemon `server`, at $SERVER
#     NAME_connect      starts the daemon `client`
#
# For tools/bench it may have these too. Only the last runs in the lab.
#
#     NAME_fetch        gets its programs
#     NAME_label        prints what to call it in tables
#     NAME_lacks        prints the measures that it cannot do, on one line
#     NAME_check        fails if the measure just taken is not valid
#
# The file NAME.sh of `tools/bench --with` defines the same, and does nothing else.

readonly PEERS=(openvpn wireguard-go openconnect nebula)

# vpn_has NAME FUNCTION
vpn_has() {
    declare -F "${1//-/_}_$2" >/dev/null
}

# vpn_optional NAME FUNCTION: calls it, if there is one.
vpn_optional() {
    ! vpn_has "$@" || "${1//-/_}_$2"
}

# tun_up HOST DEVICE: gives a bare device that host's addresses, and a route to the other's site.
tun_up() {
    local addresses=("$TUNNEL_CLIENT/16" "$TUNNEL_CLIENT6/64") site=$SERVER_SITE
    [[ $1 != server ]] || addresses=("$TUNNEL_SERVER/16" "$TUNNEL_SERVER6/64") site=$CLIENT_SITE
    wait_for ip -n "$1" link set "$2" up
    add_address "$1" "$2" "${addresses[@]}"
    ip -n "$1" route add "$site" dev "$2"
}

# A key and a self-signed certificate for each end.
make_certificates() {
    local end
    for end in client server; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$end" \
            -keyout "$end.key" -out "$end.crt" 2>>setup.log
    done
}

# package_label NAME PACKAGE
package_label() {
    echo "$1 $(dpkg-query -Wf '${source:Upstream-Version}' "$2" 2>/dev/null | sed 's/+.*//')"
}

# vpn_up NAME [OPTION OF DTLSVPN'S CLIENT...]
vpn_up() {
    local vpn=${1//-/_}
    "${vpn}_configure"
    "${vpn}_serve"
    "${vpn}_connect" "${@:2}"
    wait_for reaches client "$TUNNEL_SERVER"
}

## Tunnels from outside

declare -A OUTSIDERS=() # by name: the file of --with, or the folder of a build

# add_outsider NAME PATH
add_outsider() {
    [[ $1 =~ ^[a-z0-9][a-z0-9-]{0,23}$ ]] ||
        bad_usage "'$1' is no name for a tunnel: take up to 24 small letters, digits and hyphens"
    [[ " dtlsvpn none ${PEERS[*]} ${USUAL_TUNNELS[*]:-} ${OTHER_TUNNELS[*]:-} ${!OUTSIDERS[*]} " != *" $1 "* ]] ||
        bad_usage "there is a tunnel named $1 already"
    OUTSIDERS[$1]=$(realpath "$2")
}

# add_file FILE: leaves the tunnel's name in $REPLY.
add_file() {
    local step
    [[ -f $1 && -r $1 ]] || bad_usage "--with takes a file, and cannot read '$1'"
    REPLY=$(basename "$1" .sh)
    add_outsider "$REPLY" "$1"
    # shellcheck source=/dev/null
    . "${OUTSIDERS[$REPLY]}"
    for step in configure serve connect; do
        vpn_has "$REPLY" "$step" || bad_usage "$1 has no function ${REPLY//-/_}_$step"
    done
}

# add_build NAME=FOLDER: likewise.
add_build() {
    [[ $1 == *=* && -x ${1#*=}/dtlsvpnd && -x ${1#*=}/dtlsvpn ]] ||
        bad_usage "--build takes NAME=FOLDER, with dtlsvpnd and dtlsvpn in that folder"
    REPLY=${1%%=*}
    add_outsider "$REPLY" "${1#*=}"
}

# add_commit COMMIT: likewise, for a build of that commit.
add_commit() {
    local commit folder
    commit=$(find_commit "$1") || bad_usage "--commit takes a commit of this checkout's history"
    "$TOP/tools/deps" build || exit
    folder=$("$TOP/tools/build-commit" "$commit") || exit
    REPLY=${commit:0:7}
    add_outsider "$REPLY" "$folder"
}

# vpn_choose TUNNEL OUTSIDER'S-PATH: in a lab, sets $VPN to the name for `vpn_up`.
vpn_choose() {
    export VPN=$1
    if [[ -d $2 ]]; then
        PATH=$2:$PATH VPN=dtlsvpn
    elif [[ -n $2 ]]; then
        # shellcheck source=/dev/null
        . "$2"
    fi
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

## No tunnel

# route_plainly CLIENT'S-ADDRESS SERVER'S-ADDRESS: gives the two these further addresses, which reach
# each other through the client's preferred router, past its NAT.
route_plainly() {
    local link router n
    link=$(ip -n client -json route get "$SERVER" | jq -r '.[0].dev')
    for router in "${!ROUTER_LINK[@]}"; do
        [[ ${ROUTER_LINK[$router]} != "$link" ]] || break
    done
    n=${ROUTER_NUMBER[$router]}
    add_address client lo "$1/32"
    add_address server lo "$2/32"
    ip -n client route add "$2" via "192.168.$n.1" src "$1"
    ip -n server route add "$1" via 203.0.113.254 src "$2"
    ip -n "$router" route add "$1" via "192.168.$n.2"
    ip -n internet route add "$1" via "$(public_address "$router")"
    ip -n internet route add "$2" via "$SERVER"
    on "$router" nft "add chain inet router plain { type filter hook prerouting priority raw; };" \
        "add rule inet router plain ip saddr { $1, $2 } notrack"
}

none_label() {
    echo "no tunnel"
}

none_configure() {
    route_plainly "$TUNNEL_CLIENT" "$TUNNEL_SERVER"
}

none_serve() { :; }
none_connect() { :; }

## OpenVPN, tuned for speed. Only in its server mode does it follow a client that moves.

openvpn_label() {
    package_label OpenVPN openvpn
}

openvpn_configure() {
    make_certificates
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
        --server-ipv6 "${TUNNEL_SERVER6%1}/64" \
        --dh none --proto udp6 --keepalive 10 60 --client-config-dir clients \
        --route "${CLIENT_SITE%/*}" 255.255.255.0 --push "route ${SERVER_SITE%/*} 255.255.255.0" "$@"
    wait_for logged server 'Initialization Sequence Completed'
}

openvpn_connect() {
    openvpn_start client server --client --nobind "$@" --remote "$SERVER" --remote "$SERVER6"
}

## OpenVPN over TCP, with the kernel's own tuning of its buffers

openvpn_tcp_label() {
    echo "$(openvpn_label), TCP"
}

openvpn_tcp_configure() {
    openvpn_configure
}

openvpn_tcp_serve() {
    openvpn_serve --proto tcp6-server --tcp-nodelay --sndbuf 0 --rcvbuf 0
}

openvpn_tcp_connect() {
    openvpn_connect --proto tcp-client --sndbuf 0 --rcvbuf 0
}

## wireguard-go, with the keep-alive that it advises behind a NAT

# The labs run in another folder.
wireguard_go_resolve() {
    [[ -n ${WIREGUARD_GO:-} ]] || return 0
    WIREGUARD_GO=$(command -v "$WIREGUARD_GO") || bad_usage "WIREGUARD_GO names no program"
    WIREGUARD_GO=$(realpath "$WIREGUARD_GO")
}

wireguard_go_version() {
    "${WIREGUARD_GO:-wireguard-go}" --version | sed -n '1s/.* v//p'
}

# Its versions end in a date. Those before 23 February 2023 have no offloads.
wireguard_go_is_old() {
    [[ $(wireguard_go_version) =~ ^0\.0\.([0-9]{8}) ]] && ((BASH_REMATCH[1] < 20230223))
}

wireguard_go_label() {
    if wireguard_go_is_old; then
        echo "wireguard-go, predates offloads"
    else
        echo "wireguard-go $(wireguard_go_version)"
    fi
}

wireguard_go_configure() {
    (umask 077 && wg genkey >client.key && wg genkey >server.key)
}

# wireguard_go_listens HOST: until then, `wg` would take its socket for a stale one and delete it.
wireguard_go_listens() {
    [[ $(on "$1" ss --unix --listening) == *"wg-$1.sock"* ]]
}

# wireguard_go_start HOST OTHER-HOST PEER'S-SETTING...
wireguard_go_start() {
    start "$1" "$1" "${WIREGUARD_GO:-wireguard-go}" --foreground "wg-$1"
    wait_for wireguard_go_listens "$1"
    on "$1" wg set "wg-$1" listen-port 51820 private-key "$1.key" \
        peer "$(wg pubkey <"$2.key")" allowed-ips 0.0.0.0/0,::/0 "${@:3}"
    tun_up "$1" "wg-$1"
}

wireguard_go_serve() {
    wireguard_go_start server client
}

wireguard_go_connect() {
    wireguard_go_start client server endpoint "$SERVER:51820" persistent-keepalive 25
}

## OpenConnect and ocserv, over DTLS 1.2

readonly OCSERV=$TOP/build/ocserv

# Installing ocserv would add a user to this machine and start a server on it, so it is unpacked.
openconnect_fetch() {
    [[ ! -x $OCSERV/usr/sbin/ocserv ]] && ! command -v ocserv >/dev/null || return 0
    say "unpacking Debian's ocserv in build/ocserv"
    mkdir -p "$OCSERV"
    quietly env -C "$OCSERV" apt-get download ocserv ||
        fail "cannot download ocserv: run apt-get update, or put an ocserv on the PATH"
    dpkg-deb --extract "$OCSERV"/ocserv_*.deb "$OCSERV"
}

openconnect_label() {
    package_label OpenConnect openconnect
}

openconnect_configure() {
    make_certificates
    mkdir clients
    printf '%s\n' "explicit-ipv4 = $TUNNEL_CLIENT" "iroute = $CLIENT_SITE" >clients/client
    cat >ocserv.conf <<CONF
auth = certificate
ca-cert = $PWD/client.crt
cert-user-oid = 2.5.4.3
server-cert = $PWD/server.crt
server-key = $PWD/server.key
tcp-port = 443
udp-port = 443
socket-file = $PWD/ocserv.sock
config-per-user = $PWD/clients
device = tun
ipv4-network = ${TUNNEL_SERVER%.*}.0/24
ipv6-network = ${TUNNEL_SERVER6%1}/64
tls-priorities = NORMAL:%SERVER_PRECEDENCE:-CIPHER-ALL:+AES-128-GCM
keepalive = 32400
dpd = 90
CONF
}

openconnect_serve() {
    start server server env "PATH=$PATH:$OCSERV/usr/sbin" ocserv --foreground --debug 1 \
        --config "$PWD/ocserv.conf"
    wait_for logged server 'sec-mod initialized'
}

# Its usual script would change this machine's DNS settings.
openconnect_connect() {
    local mtu address6
    start client client openconnect --non-inter --certificate client.crt --sslkey client.key \
        --servercert "$(openssl x509 -in server.crt -noout -fingerprint | sed 's/.*=//; s/://g')" \
        --interface tun0 --base-mtu 1500 --script \
        "[ \$reason != connect ] || echo \$INTERNAL_IP4_MTU \$INTERNAL_IP6_ADDRESS >$PWD/lease" \
        "$SERVER"
    wait_for logged client 'Established DTLS connection.*DTLS1\.2.*AES-128-GCM'
    wait_for test -s lease
    read -r mtu address6 <lease
    wait_for ip -n client link set tun0 mtu "$mtu" up
    add_address client tun0 "$TUNNEL_CLIENT/16" "$address6/64"
    ip -n client route add "$SERVER_SITE" dev tun0
    ip -n server route add "$CLIENT_SITE" dev tun0
}

# It carries on over its TLS connection when DTLS fails, and sends a few packets that way when the
# link is full. Beyond the login, that may be a twentieth of the bytes since the last check.
openconnect_check() {
    local tls link
    tls=$(on client ss --tcp --info dport 443 | grep -oP 'bytes_(sent|received):\K\d+' | jq -s add)
    link=$(ip -n client -stats -json link show eth0 | jq '.[0].stats64 | .rx.bytes + .tx.bytes')
    ((tls - ${CHECKED_TLS:-0} < 8000 + (link - ${CHECKED_LINK:-0}) / 20)) ||
        fail "OpenConnect has moved $tls bytes over TLS, not DTLS"
    CHECKED_TLS=$tls CHECKED_LINK=$link
}

## Nebula, with the largest MTU that fits and with larger buffers

nebula_label() {
    package_label Nebula nebula
}

# Its certificates hold no IPv6 address before version 1.10.
nebula_lacks() {
    echo ipv6
}

nebula_configure() {
    nebula-cert ca -name lab
    nebula-cert sign -name server -ip "$TUNNEL_SERVER/16" -subnets "$SERVER_SITE"
    nebula-cert sign -name client -ip "$TUNNEL_CLIENT/16" -subnets "$CLIENT_SITE"
}

# nebula_start HOST OTHER-ADDRESS OTHER-SITE
nebula_start() {
    cat >"$1.yml" <<CONF
pki: {ca: ca.crt, cert: $1.crt, key: $1.key}
static_host_map: {"$TUNNEL_SERVER": ["$SERVER:4242"]}
listen: {host: 0.0.0.0, port: 4242, read_buffer: 4194304, write_buffer: 4194304}
cipher: aes
tun: {dev: tun0, mtu: 1440, unsafe_routes: [{route: $3, via: $2}]}
firewall:
  inbound: [{port: any, proto: any, host: any}]
  outbound: [{port: any, proto: any, host: any}]
CONF
    start "$1" "$1" nebula -config "$1.yml"
    wait_for logged "$1" 'Nebula interface is active'
}

nebula_serve() {
    nebula_start server "$TUNNEL_CLIENT" "$CLIENT_SITE"
}

nebula_connect() {
    nebula_start client "$TUNNEL_SERVER" "$SERVER_SITE"
}
