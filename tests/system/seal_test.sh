#!/usr/bin/env bash
# `dtlsvpn seal` and `unseal` by passphrase. Damage to each byte is in tests/unit/seal_test.c.
. "$(dirname "$0")/sealing.sh"

readonly SAMPLE=$SAMPLES/passphrase.sealed
readonly SAMPLE_RECOVERY_KEY=279f8-99ea8-615ec-c313f-d6a06-42a78-cd71b-29c7f

# poke FILE OFFSET BYTES
poke() {
    printf %b "$3" | dd "of=$1" bs=1 "seek=$2" conv=notrunc status=none
}

test_a_file_is_sealed_and_unsealed_in_its_place() {
    make_files
    ln -s file link
    ln file twin
    dtlsvpn seal link --passphrase-file right >out 2>seal.log
    expect test ! -s out -a -L link
    expect not grep -q 'Sealed in' file
    expect prints '^600$' stat -c %a file
    expect logged seal 'other hard links are still plain'
    expect refuses 2 'is sealed already' dtlsvpn seal file --passphrase-file right
    expect stays_shut 2 'file: wrong passphrase$' file --passphrase-file wrong
    expect stays_shut 2 'without a recovery key' file --recovery

    printf 'correct horse battery staple\r\n' >windows
    dtlsvpn unseal file --passphrase-file windows
    expect cmp file original
    expect prints '^600$' stat -c %a file
    expect has_no_draft
}

test_16_mib_go_through_a_pipe_and_one_byte_more_is_refused() {
    make_files
    head -c 16M /dev/urandom >original
    # shellcheck disable=SC2002 # a pipe gives it piece by piece
    cat original | dtlsvpn seal - --passphrase-file right --recovery --output - >file 2>seal.log
    grep -Ex '([0-9a-f]{5}-){7}[0-9a-f]{5}' seal.log >recovery
    expect opens file --recovery --passphrase-file recovery
    echo >>original
    expect refuses 2 'too large: the limit is 16777216' dtlsvpn seal original --passphrase-file right
}

test_the_sample_of_version_1_opens() {
    make_files
    expect opens "$SAMPLE" --passphrase-file right
    expect opens "$SAMPLE" --recovery --passphrase-file <(echo "$SAMPLE_RECOVERY_KEY")
    expect opens "$SAMPLE" --recovery --passphrase-file <(tr 'a-f-' 'A-F ' <<<"$SAMPLE_RECOVERY_KEY")
    cp "$SAMPLE" file
    expect stays_shut 2 'wrong recovery key' file --recovery \
        --passphrase-file <(echo "${SAMPLE_RECOVERY_KEY/2/3}")
    expect stays_shut 2 'a recovery key is 40 digits' file --recovery --passphrase-file right
}

test_openssl_alone_can_follow_the_manual() {
    needs openssl
    make_files
    dtlsvpn seal file --passphrase-file right --recovery >recovery
    expect test "$(hex file 0 22)" = 8964746c7376706e2d7365616c0d0a00010500000030
    expect test "$(hex file 147 32)" = "$(head -c 147 file | sha256sum | cut -c -64)"
    expect test "$(stat -c %s file)" = $((179 + 48 + 16))
    expect opens_by_hand file 57 "$(derive file "$(stretch file right)$(printf %064d 0)" main)"
    expect opens_by_hand file 97 "$(derive file "$(tr -d - <recovery)" recovery)"
}

test_a_damaged_file_is_refused_before_any_question() {
    make_files
    expect stays_shut 2 'not a sealed file' file
    head -c 200 "$SAMPLE" >file
    expect stays_shut 2 'the file was cut short' file
    cat "$SAMPLE" >file
    poke file 30 x
    expect stays_shut 2 'its header is damaged' file
    cat "$SAMPLE" >file
    poke file 54 '\x28'
    expect stays_shut 2 'absurd scrypt costs \(N = 2\^40, r = 8, p = 1\)' file
    cat "$SAMPLE" >file
    poke file 16 '\x03'
    expect stays_shut 2 'version 3 of the format' file
    tr -d '\r' <"$SAMPLE" >file
    expect stays_shut 2 'copied as text' file
}

test_changed_content_gives_no_output_at_all() {
    make_files
    cat "$SAMPLE" >file
    poke file 220 x
    local key=(--recovery --passphrase-file recovery)
    echo "$SAMPLE_RECOVERY_KEY" >recovery
    expect stays_shut 2 'fails authentication' file "${key[@]}"
    expect stays_shut 2 'fails authentication' file "${key[@]}" --output -
    expect stays_shut 2 'fails authentication' file "${key[@]}" --output new
    expect test ! -e new
}

test_the_terminal_asks_twice_and_shows_nothing() {
    make_files
    at_terminal differ 'dtlsvpn seal file'
    answer differ 'Choose a passphrase for file: ' 'correct horse'
    answer differ 'again: ' 'correct hoarse'
    finish differ 2
    expect logged differ 'the two passphrases differ'
    expect cmp file original

    at_terminal seal 'dtlsvpn seal file'
    answer seal 'Choose a' "$(<right)"
    answer seal 'again: ' "$(<right)"
    finish seal
    expect not grep horse seal.log differ.log
    expect opens file --passphrase-file right
}

test_ctrl_c_at_the_prompt_gives_the_echo_back() {
    make_files
    at_terminal seal 'trap : INT; dtlsvpn seal file; echo "status $?"; stty -a'
    answer seal 'Choose a' $'\003'
    finish seal
    expect logged seal 'status 130'
    expect logged seal ' echo '
    expect cmp file original
}

test_a_seal_that_cannot_finish_leaves_the_original() {
    make_files
    mkdir disk
    mount -t tmpfs -o size=1m disk disk
    head -c 700K /dev/urandom | tee original >disk/file
    expect not dtlsvpn seal disk/file --passphrase-file right --recovery >recovery 2>full.log
    expect logged full 'No space left'
    expect logged full 'throw that recovery key away'
    expect cmp disk/file original

    cp original file
    # This ends it by a signal, with part of the result written.
    expect not prlimit --fsize=100000 dtlsvpn seal file --passphrase-file right
    expect cmp file original
    expect not dtlsvpn seal file --passphrase-file right --recovery >/dev/full
    expect cmp file original
    expect has_no_draft
}

test_an_edit_while_the_passphrase_is_awaited_is_not_lost() {
    make_files
    mkfifo slow
    spawn seal - dtlsvpn seal file --passphrase-file slow
    { echo more | tee -a original >>file && cat right; } >slow
    finish seal 1
    expect logged seal 'has changed meanwhile'
    expect cmp file original
}

test_a_build_without_tpm2_tss_seals_by_passphrase() {
    make_files
    local program=$BUILD_DIR/tests/system/dtlsvpn-without-tpm
    expect refuses 2 'built without TPM support' "$program" seal file --tpm
    expect refuses 2 'built without TPM support' "$program" unseal "$SAMPLES/tpm.sealed" --output -
    "$program" seal file --passphrase-file right
    expect opens file --passphrase-file right
}

test_wrong_usage_is_explained() {
    make_files
    : >empty
    expect refuses 2 'no terminal .* give --passphrase-file' setsid --wait dtlsvpn seal file
    expect refuses 2 'the passphrase in empty is empty' dtlsvpn seal file --passphrase-file empty
    expect refuses 2 'passphrase file none: No such' dtlsvpn seal file --passphrase-file none
    expect refuses 2 '/dev/zero: too large' dtlsvpn seal file --passphrase-file /dev/zero
    expect refuses 2 'its own passphrase file' dtlsvpn seal file --passphrase-file ./file
    expect refuses 2 'none: No such file' dtlsvpn seal none
    expect refuses 2 'no regular file.* give --output' dtlsvpn seal -
    expect refuses 1 'standard input is empty' dtlsvpn seal - --output new <empty
    expect test ! -e new
    expect refuses 1 'original exists' dtlsvpn seal file --output original
    expect refuses 2 '--pcrs needs --tpm' dtlsvpn seal file --pcrs 7
    local list
    for list in 24 '7,' sha1:7 -1 0007x; do
        expect refuses 2 'must be numbers from 0 to 23' dtlsvpn seal file --tpm --pcrs "$list"
    done
    expect cmp file original
}

run_tests "$@"
