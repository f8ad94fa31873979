#!/usr/bin/env bash
# Sealing to a TPM. Each state of swtpm is one machine.
. "$(dirname "$0")/sealing.sh"

failed_tries() {
    echo $(($(tpm2_getcap properties-variable | sed -n 's/^TPM2_PT_LOCKOUT_COUNTER: //p')))
}

test_a_file_opens_on_its_own_machine_only_or_by_its_recovery_key() {
    make_files
    boot thief
    boot laptop
    dtlsvpn seal file --tpm --recovery >recovery
    expect not grep -q 'Sealed in' file
    expect opens file --tpm
    expect stays_shut 2 "another machine's TPM.*unseal --recovery" file --tcti "$(tcti thief)"

    power_off laptop
    expect stays_shut 1 'there is no TPM at swtpm:' file
    expect stays_shut 1 'there is no TPM at device:' file --tcti "device:$LAB_DIR/none"
    expect stays_shut 1 'there is no TPM at device:' file --tcti device:original
    expect refuses 1 'there is no TPM' dtlsvpn seal original --tpm
    expect opens file --recovery --passphrase-file recovery

    boot laptop
    expect opens file
    expect tpm_is_empty
    tpm2_clear
    expect stays_shut 2 'has been cleared' file
}

test_with_both_locks_each_is_needed_and_the_tpm_limits_guessing() {
    make_files
    boot thief
    boot laptop
    dtlsvpn seal original --tpm --output unattended
    dtlsvpn seal file --tpm --passphrase-file right
    expect opens file --passphrase-file right
    expect refuses 2 'no terminal' setsid --wait dtlsvpn unseal file
    expect stays_shut 2 'another machine' file --passphrase-file right --tcti "$(tcti thief)"
    expect test "$(failed_tries)" = 0

    tpm2_dictionarylockout --setup-parameters --max-tries 2 --recovery-time 1000 \
        --lockout-recovery-time 1000
    expect stays_shut 2 'wrong passphrase; the TPM allows only a few' file --passphrase-file wrong
    expect stays_shut 2 'wrong passphrase' file --passphrase-file wrong
    expect stays_shut 1 'the TPM is locked out' file --passphrase-file right
    expect opens unattended
    expect tpm_is_empty

    tpm2_dictionarylockout --clear-lockout
    expect opens file --passphrase-file right
}

test_a_tpm_that_would_not_limit_guessing_is_warned_of() {
    make_files
    boot laptop
    dtlsvpn seal original --tpm --output unattended 2>unattended.log
    expect not logged unattended warning
    dtlsvpn seal file --tpm --passphrase-file right 2>new.log
    expect logged new 'no lockout password'
    expect not logged new 'does not count'

    printf secret | tpm2_changeauth -c lockout file:-
    dtlsvpn seal original --tpm --passphrase-file right --output guarded 2>guarded.log
    expect not logged guarded warning
    expect opens file --passphrase-file right

    tpm2_dictionarylockout --auth secret --setup-parameters --max-tries 2 --recovery-time 0 \
        --lockout-recovery-time 1000
    dtlsvpn seal original --tpm --passphrase-file right --output lax 2>lax.log
    expect logged lax 'does not count wrong passphrases'
}

test_pcrs_bind_it_to_the_way_that_the_machine_booted() {
    make_files
    boot router
    measure 7 1
    dtlsvpn seal file --tpm --pcrs sha256:7,23 2>seal.log
    expect logged seal 'nothing is measured into PCR 23'
    expect not logged seal 'PCR 7'
    measure 8 1
    expect opens file

    power_off router
    boot router
    measure 7 2
    expect stays_shut 2 'boot state \(its PCRs\) has changed' file

    power_off router
    boot router
    measure 7 1
    expect opens file
    measure 23 1
    expect stays_shut 2 'boot state' file
    expect tpm_is_empty
}

test_tpm2_tools_can_follow_the_manual_and_no_secret_crosses_the_bus_in_clear() {
    needs openssl
    make_files
    boot laptop
    dtlsvpn seal file --tpm --pcrs 7 --passphrase-file right
    expect opens file --passphrase-file right
    grep -E '^( [0-9A-F]{2})+ *$' laptop/log | tr -d ' \n' >bus

    local stretched auth public_size=$((2 + 0x$(hex file 177 2)))
    stretched=$(stretch file right)
    auth=$(derive file "$stretched" auth)
    slice file 177 "$public_size" >public
    slice file $((177 + public_size)) $((2 + 0x$(hex file $((177 + public_size)) 2))) >private
    tpm2_createprimary -Q -G ecc256:null:aes128cfb -c parent \
        -a 'fixedtpm|fixedparent|sensitivedataorigin|userwithauth|noda|restricted|decrypt'
    tpm2_flushcontext --transient-object
    tpm2_load -Q -C parent -u public -r private -c object
    tpm2_flushcontext --transient-object
    # Without the PCRs the TPM itself refuses.
    expect not tpm2_unseal -c object -p "hex:$auth" -o secret
    tpm2_flushcontext --transient-object
    tpm2_startauthsession --policy-session -S session
    tpm2_policypcr -Q -S session -l sha256:7
    tpm2_policyauthvalue -Q -S session
    tpm2_unseal -c object -p "session:session+hex:$auth" -o secret
    expect opens_by_hand file 57 "$(derive file "$stretched$(hex secret 0 32)" main)"

    expect grep -qi "$(hex public 2 32)" bus
    expect not grep -qi -e "$auth" -e "$(hex secret 0 32)" bus
}

test_a_tpm_that_never_answers_is_given_up() {
    make_files
    boot laptop
    signal laptop STOP
    expect refuses 1 'the TPM has not answered within 15 s' dtlsvpn seal file --tpm
    expect cmp file original
}

test_a_tpm_that_cannot_do_the_job_is_refused() {
    make_files
    boot old
    tpm2_pcrallocate sha1:all+sha256:none >/dev/null
    power_off old
    boot old
    expect refuses 1 'no PCR 7 for SHA-256' dtlsvpn seal file --tpm --pcrs 7
    tpm2_changeauth --object-context owner secret
    expect refuses 1 'has an owner password' dtlsvpn seal file --tpm
    expect cmp file original
    expect tpm_is_empty
}

test_an_empty_file_can_be_sealed() {
    : | tee original >file
    boot laptop
    dtlsvpn seal file --tpm
    expect test -s file
    expect opens file
}

test_the_samples_of_version_1_open() {
    make_files
    install -D -m 600 "$SAMPLES/tpm2-00.permall" laptop/tpm2-00.permall
    boot laptop
    measure 7 7
    expect opens "$SAMPLES/tpm.sealed"
    expect opens "$SAMPLES/both.sealed" --passphrase-file right
}

run_tests "$@"
