# shellcheck shell=bash
# Brings up a stack of layers between the lab's `client` and `server`, whose innermost has the
# addresses $TUNNEL_CLIENT and $TUNNEL_SERVER. A stack's name is one of these, for K from 1 to 4:
#
#     modern-K, multitls-K    dtlsvpn, with those suites
#     socat-K                 the construction of the MultiTLS paper, with its suites
#
# Some keys take seconds to make, so they stay in the folder $KEYS from one lab to the next.

. "$TOP/tests/lab/suites.sh"

readonly PAPER_SUITES=(ECDHE-ECDSA-CHACHA20-POLY1305 AES128-CCM8 "$MULTITLS_SUITE_3"
    ECDHE-RSA-AES256-GCM-SHA384)

# stack_up NAME: takes the names of `vpn_up` too.
stack_up() {
    case $1 in
    modern-? | multitls-?) layered_up "${1%-*}" "${1#*-}" ;;
    socat-?) socat_up "${1#*-}" ;;
    *) vpn_up "$1" ;;
    esac
    wait_for reaches client "$TUNNEL_SERVER"
}

# keys_once NAME COMMAND...: runs the command, which fills $KEYS/NAME, unless that is there.
keys_once() {
    [[ ! -d $KEYS/$1 ]] || return 0
    mkdir "$KEYS/$1"
    "${@:2}"
}

## dtlsvpn

# layered_configure SUITES K
layered_configure() {
    tunnel_init --suites "$1" --layers "$2"
    tunnel_add client
    mv server client.conf "$KEYS/$1-$2"
}

# layered_up SUITES K
layered_up() {
    local host
    keys_once "$1-$2" layered_configure "$@"
    cp -a "$KEYS/$1-$2"/* .
    dtlsvpn_serve
    dtlsvpn_connect
    expect status_is client ".peers[0].layers | length == $2"
    [[ $1 != multitls ]] ||
        expect test "$(status client '.peers[0].layers | map(.suite) | join(" ")')" = \
            "${PAPER_SUITES[*]:0:$2}"
    # A short transfer would otherwise race the search for the MTU.
    for host in client server; do
        wait_for status_is "$host" 'any(.peers[0].paths[]; .state == "active" and .mtu == 1500)'
    done
}

## MultiTLS: for each layer, a TUN device and a TLS connection through the layer before

# socat_configure LAYER: a key and certificate for each end, of the kind that the suite needs.
socat_configure() {
    local end key=(rsa:3072) folder=$KEYS/socat-$1
    case ${PAPER_SUITES[$1 - 1]} in
    *-ECDSA-*) key=(ec -pkeyopt ec_paramgen_curve:P-256) ;;
    *-DSS-*)
        openssl dsaparam -out dsa.pem 3072
        key=(dsa:dsa.pem)
        ;;
    esac
    openssl genpkey -genparam -algorithm DH -pkeyopt group:ffdhe3072 -out "$folder/dh.pem"
    for end in client server; do
        openssl req -x509 -newkey "${key[@]}" -noenc -subj "/CN=$end" \
            -keyout "$folder/$end.key" -out "$folder/$end.crt"
    done
} 2>>setup.log

# socat_start LAYER HOST OTHER-HOST TUNNEL-ADDRESS TLS-ADDRESS: CCM_8 needs security level 0 in
# newer OpenSSLs.
socat_start() {
    local tls=$5,nodelay,min-version=TLS1.2,max-version=TLS1.2
    tls+=,cipher=${PAPER_SUITES[$1 - 1]}@SECLEVEL=0,dhparam=dh.pem
    tls+=,cert=$2.crt,key=$2.key,cafile=$3.crt,commonname=$3
    spawn "$2-$1" "$2" env -C "$KEYS/socat-$1" socat -d -d "$tls" \
        "TUN:$4/24,tun-name=layer$1,iff-no-pi,iff-up"
}

# socat_up K
socat_up() {
    local layer host network outer=$SERVER
    for ((layer = 1; layer <= $1; layer++)); do
        network=10.78.$layer
        ((layer < $1)) || network=${TUNNEL_SERVER%.*}
        keys_once "socat-$layer" socat_configure "$layer"
        socat_start "$layer" server client "$network.1" "OPENSSL-LISTEN:4433,bind=$outer"
        wait_for logged "server-$layer" 'listening on'
        socat_start "$layer" client server "$network.2" "OPENSSL:$outer:4433"
        for host in client server; do
            wait_for logged "$host-$layer" 'starting data transfer loop'
            expect logged "$host-$layer" 'SSL proto version used: TLSv1\.2$'
            expect logged "$host-$layer" "SSL connection using ${PAPER_SUITES[$layer - 1]}\$"
        done
        outer=$network.1
    done
}
