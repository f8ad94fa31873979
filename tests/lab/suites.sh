# shellcheck shell=bash
# What the DHE layer of `multitls` comes to on this host, since a hardened libssl may lack DHE and DSS.

host_has_dhe() {
    openssl ciphers DHE-RSA-CHACHA20-POLY1305 >/dev/null 2>&1
}

# shellcheck disable=SC2034 # for the scripts that read this one
if host_has_dhe; then
    readonly MULTITLS_SUITE_3=DHE-DSS-CAMELLIA256-SHA256
else
    readonly MULTITLS_SUITE_3=ECDHE-RSA-CAMELLIA256-SHA384
fi
