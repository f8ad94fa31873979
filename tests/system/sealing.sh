# shellcheck shell=bash
# What the tests of sealing share: software TPMs, passphrases and a terminal.
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# No test may come near this machine's own TPM or credentials.
export TPM2TOOLS_TCTI=device:$LAB_DIR/no-tpm
unset CREDENTIALS_DIRECTORY

# shellcheck disable=SC2034 # for the scripts that use this one
readonly SAMPLES=$LAB_SOURCE/../system/sealed-v1

# Makes the files `right` and `wrong`, and `file` to be sealed, with a copy in `original`.
make_files() {
    echo 'correct horse battery staple' >right
    echo 'correct horse battery stable' >wrong
    echo 'Sealed in version 1, and to be opened for ever.' | tee original >file
}

needs_tpm() {
    needs swtpm tpm2_getcap
    [[ $(dtlsvpn seal /dev/null --tpm --tcti device: --output - 2>&1) != *'without TPM'* ]] ||
        skip "this build has no TPM support: run tools/deps, then configure"
}

# tcti NAME
tcti() {
    echo "swtpm:path=$LAB_DIR/$1/socket"
}

# boot NAME: powers that machine's TPM up, and makes it the one in use. Its state, and a log
# of all that crosses its bus, are in NAME/.
boot() {
    needs_tpm
    mkdir -p "$1"
    spawn "$1" - swtpm socket --tpm2 --tpmstate "dir=$1" --flags not-need-init,startup-clear \
        --server "type=unixio,path=$1/socket" --ctrl "type=unixio,path=$1/socket.ctrl" \
        --log "file=$1/log,level=5"
    TPM2TOOLS_TCTI=$(tcti "$1")
    wait_for tpm2_getcap pcrs
}

# power_off NAME
power_off() {
    tpm2_shutdown --clear --tcti "$(tcti "$1")"
    stop "$1"
}

# measure PCR NUMBER: as firmware does with what it boots.
measure() {
    tpm2_pcrextend "$1:sha256=$(printf %064d "$2")"
}

# swtpm has no resource manager, so whatever a program leaves in it stays there.
tpm_is_empty() {
    [[ -z $(tpm2_getcap handles-transient)$(tpm2_getcap handles-loaded-session) ]]
}

# slice FILE OFFSET SIZE
slice() {
    dd "if=$1" bs=1 "skip=$2" "count=$3" status=none
}

# hex FILE OFFSET SIZE
hex() {
    slice "$@" | od -An -v -tx1 | tr -d ' \n'
}

## Opening a sealed file with nothing but doc/sealing.md and openssl. Keys are in hexadecimal.

# stretch FILE PASSPHRASE-FILE
stretch() {
    openssl kdf -keylen 32 -kdfopt "pass:$(<"$2")" -kdfopt "hexsalt:$(hex "$1" 22 32)" \
        -kdfopt "n:$((1 << 0x$(hex "$1" 54 1)))" -kdfopt "r:$((0x$(hex "$1" 55 1)))" \
        -kdfopt "p:$((0x$(hex "$1" 56 1)))" SCRYPT | tr -d ':\n'
}

# derive FILE SECRET PURPOSE
derive() {
    openssl kdf -keylen 32 -kdfopt digest:SHA256 -kdfopt "hexkey:$2" \
        -kdfopt "hexsalt:$(hex "$1" 22 32)" -kdfopt "info:dtlsvpn seal 1 $3" HKDF | tr -d ':\n'
}

# opens_by_hand FILE OFFSET LOCK: whether the key that is wrapped there gives the original.
# `openssl enc` has no GCM, but its key stream is that of CTR from the counter 2.
opens_by_hand() {
    local size=$((0x$(hex "$1" 18 4)))
    slice "$1" "$2" 40 >wrapped
    openssl enc -d -id-aes256-wrap -K "$3" -iv a6a6a6a6a6a6a6a6 -in wrapped -out key &&
        slice "$1" $(($(stat -c %s "$1") - size - 16)) "$size" |
        openssl enc -d -aes-256-ctr -K "$(hex key 0 32)" -iv "$(printf %032d 2)" | cmp - original
}

## The commands

# opens FILE [OPTION...]: whether it unseals to the original.
opens() {
    dtlsvpn unseal "$@" --output - | cmp - original
}

# stays_shut STATUS REGEX FILE [OPTION...]: whether `unseal` refuses it and leaves it as it was.
stays_shut() {
    cp "$3" before
    refuses "$1" "$2" dtlsvpn unseal "${@:3}" && cmp "$3" before && has_no_draft
}

has_no_draft() {
    [[ -z $(find . -name '.dtlsvpn-*') ]]
}

# at_terminal NAME COMMAND: spawns a shell command on a terminal whose screen is NAME.log.
at_terminal() {
    needs script
    rm -f keyboard
    mkfifo keyboard
    exec 8<>keyboard
    # shellcheck disable=SC2016 # for the inner shell
    spawn "$1" - env SHELL=/bin/sh sh -c 'exec script -qfec "$1" /dev/null <keyboard' sh "$2"
}

# answer NAME PROMPT TEXT
answer() {
    wait_for logged "$1" "$2"
    printf '%s\n' "$3" >&8
}
