#!/usr/bin/env bash
# Runs the tests of the key exchange again, with an OpenSSL that has ML-KEM. It needs no test hosts.
. "$(dirname "$0")/../lab/lab.sh"

readonly NEW_OPENSSL=${NEW_OPENSSL:-$LAB_SOURCE/../../build/openssl}

[[ -x $BUILD_DIR/tests/sim/key_exchange_test ]] || skip "Check is missing: run tools/deps, then make"
if [[ $(openssl list -kem-algorithms) != *X25519MLKEM768* ]]; then
    [[ -e $NEW_OPENSSL/lib/libcrypto.so.3 ]] || skip "no OpenSSL 3.5: set NEW_OPENSSL to its prefix"
    export LD_LIBRARY_PATH=$NEW_OPENSSL/lib
fi

# With this, the programs fail unless they find the KEM.
export EXPECT_ML_KEM=1
"$BUILD_DIR/tests/sim/key_exchange_test"
"$BUILD_DIR/tests/sim/key_schedule_test"
