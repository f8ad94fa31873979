# shellcheck shell=bash
# What the presets' DHE layers come to on this host, since a hardened libssl may lack DHE and DSS.

host_has_dhe() {
    openssl ciphers DHE-RSA-CHACHA20-POLY1305 >/dev/null 2>&1
}

# shellcheck disable=SC2034 # for the scripts that read this one
if host_has_dhe; then
    readonly MODERN_SUITE_2=DHE-RSA-CHACHA20-POLY1305 MODERN_GROUP_2=ffdhe3072
    readonly MULTITLS_SUITE_3=DHE-DSS-CAMELLIA256-SHA256
else
    readonly MODERN_SUITE_2=ECDHE-RSA-CHACHA20-POLY1305 MODERN_GROUP_2=P-384
    readonly MULTITLS_SUITE_3=ECDHE-RSA-CAMELLIA256-SHA384
fi
