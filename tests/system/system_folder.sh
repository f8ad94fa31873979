# shellcheck shell=bash
# For tests that put files in the system's configuration folder. Read it after common.sh.

# Sets $SYSTEM to that folder of this build's, empty, and seen by the lab alone.
private_system_folder() {
    SYSTEM=$(default_files_folder)
    make_private "$SYSTEM" 2>/dev/null || skip "cannot make $SYSTEM private"
    is_private "$SYSTEM" || skip "cannot make $SYSTEM private"
    mkdir -p "$SYSTEM" || skip "cannot make $SYSTEM"
}
