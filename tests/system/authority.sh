# shellcheck shell=bash
# A site's CA, run with `openssl ca` as in doc/administration.md, and devices that make their keys.
# The CA named `site` lives in site/, and publishes site.crt and site.crl.
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# shellcheck disable=SC2034 # for the scripts that read this one
readonly AES=ECDHE-ECDSA-AES128-GCM-SHA256 CHACHA=ECDHE-ECDSA-CHACHA20-POLY1305 \
    SHARED=ECDHE-PSK-CHACHA20-POLY1305 DAY=86400
declare -A KEY_OPTIONS=([ec]='ec -pkeyopt ec_paramgen_curve:P-256' [rsa]=rsa:2048)

quietly() {
    "$@" >>setup.log 2>&1
}

# new_request FILE NAME [ec|rsa]: makes FILE.key and FILE.csr.
new_request() {
    # shellcheck disable=SC2086 # several words
    quietly openssl req -new -newkey ${KEY_OPTIONS[${3:-ec}]} -nodes -subj "/CN=$2" \
        -keyout "$1.key" -out "$1.csr"
}

# run_ca CA OPTION...
run_ca() {
    quietly openssl ca -batch -notext -config "$1/ca.cnf" "${@:2}"
}

# new_ca CA [ec|rsa] [PARENT]: valid for 1000 days, and its certificates for 100.
new_ca() {
    needs openssl
    mkdir "$1"
    : >"$1/index.txt"
    cat >"$1/ca.cnf" <<END
[ca]
default_ca = ca
database = $1/index.txt
new_certs_dir = $1
certificate = $1.crt
private_key = $1/ca.key
serial = $1/serial
rand_serial = yes
unique_subject = no
default_md = sha256
default_days = 100
default_crl_days = 40
policy = names
[names]
commonName = supplied
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = keyCertSign, cRLSign
[client]
extendedKeyUsage = clientAuth
[server]
extendedKeyUsage = serverAuth
subjectAltName = DNS:$SERVER_NAME
END
    new_request "$1/ca" "$1" "${2:-ec}"
    local self=(-selfsign)
    [[ -z ${3:-} ]] || self=()
    run_ca "${3:-$1}" "${self[@]}" -extensions authority -days 1000 -in "$1/ca.csr" -out "$1.crt"
    publish_crl "$1"
}

# sign CA client|server FILE [OPTION...]: makes FILE.crt from FILE.csr.
sign() {
    run_ca "$1" -extensions "$2" -in "$3.csr" -out "$3.crt" "${@:4}"
}

# publish_crl CA [OPTION...]: writes CA.crl in place.
publish_crl() {
    run_ca "$1" -gencrl -out "$1.crl" "${@:2}"
}

# revoke_certificate CA FILE
revoke_certificate() {
    run_ca "$1" -revoke "$2.crt"
    publish_crl "$1"
}

# certify_server FILE [ec|rsa]
certify_server() {
    new_request "$1" "$SERVER_NAME" "${2:-ec}"
    sign site server "$1"
}

# site_init [OPTION OF INIT...]: the server's first layer goes by the CA `site`.
site_init() {
    [[ -e vpn.crt ]] || certify_server vpn
    tunnel_init --ca site.crt --crl site.crl --cert vpn.crt --key vpn.key "$@"
}

# request HOST [OPTION...]: makes HOST.csr. The device's folder is HOST/.
request() {
    dtlsvpn request "$1" --dir "$1" "${@:2}" >"$1.csr" 2>"$1-request.log"
}

# answer HOST: makes HOST.answer.
answer() {
    dtlsvpn add "$1" --dir server --request "$1.csr" 2>"$1-add.log"
}

# accept HOST [OPTION...]: makes HOST.conf.
accept() {
    quietly dtlsvpn accept "$1.answer" --dir "$1" --output "$1.conf" "${@:2}"
}

# enrol HOST [CA [OPTION OF openssl ca...]]: all of those, for one layer that goes by a CA.
enrol() {
    request "$1"
    sign "${2:-site}" client "$1" "${@:3}"
    answer "$1"
    accept "$1" --cert "$1.crt"
}

# start_probe HOST: a dtlsvpn-ping that runs until the server ends it.
start_probe() {
    spawn probe "$1" dtlsvpn-ping -i 0.2 -W "$PATIENCE" --profile "$LAB_DIR/$1.conf"
    wait_for logged probe 'seq='
}

expect_probe_to_end() {
    finish probe
    expect logged probe 'has closed the connection'
}

# server_sees NAME STATE
server_sees() {
    status_is server "any(.peers[]; .name == \"$1\" and .state == \"$2\")"
}

# problem_is HOST REGEX
problem_is() {
    peer_is "$1" ".state == \"connecting\" and (.problem | test(\"$2\"))"
}
