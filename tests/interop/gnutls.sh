# shellcheck shell=bash
# GnuTLS's own server on the host `server`, as the daemon `gnutls`.

# gnutls_start CERTIFICATE KEY [OPTION...]: on UDP port 4433, for one client at a time.
gnutls_start() {
    needs gnutls-serv ss
    spawn gnutls server gnutls-serv --udp --echo --port 4433 --x509certfile "$1" \
        --x509keyfile "$2" "${@:3}"
    wait_for listens server 4433
}

# listens HOST PORT: whether a UDP socket is bound there.
listens() {
    [[ -n $(on "$1" ss -Hlun "sport = :$2") ]]
}
