#!/usr/bin/env bash
# Runs the tests of the key exchange again, with both ends on GnuTLS. It needs no test hosts.
. "$(dirname "$0")/../lab/lab.sh"

[[ -x $BUILD_DIR/tests/sim/key_exchange_test ]] || skip "Check is missing: run tools/deps, then make"

export PAIR_ON_GNUTLS=1
"$BUILD_DIR/tests/sim/key_exchange_test"
"$BUILD_DIR/tests/sim/key_schedule_test"
