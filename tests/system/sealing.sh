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

# boot NAME: powers that machine's TPM up, and makes it the one in use. Its state is in NAME/.
boot() {
    needs_tpm
    mkdir -p "$1"
    spawn "$1" - swtpm socket --tpm2 --tpmstate "dir=$1" --flags not-need-init,startup-clear \
        --server "type=unixio,path=$1/socket" --ctrl "type=unixio,path=$1/socket.ctrl" \
        --log "file=$1/log"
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
