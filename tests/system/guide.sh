# shellcheck shell=bash
# Runs a guide's commands as they are printed. Read it after common.sh.
#
# "# on HOST[, with FILE]" says where the lines after it run, and what is copied there first. Each
# host has a home, /etc/dtlsvpn and /var/lib/dtlsvpn of its own. The lab has no systemd and installs
# no package, so `systemctl` and `apt` are the functions below; tools/vm tests the real ones.

# open_guide FILE: puts its blocks of commands in guide/.
open_guide() {
    private_defaults
    { make_private /etc/dtlsvpn && make_private /var/lib/dtlsvpn; } 2>/dev/null ||
        skip "cannot make /etc and /var/lib private"
    export SYSTEM SOCKETS LAB_DIR
    SYSTEM=$(default_files_folder) SOCKETS=$(default_sockets_folder)
    mkdir -p guide /etc/dtlsvpn /var/lib/dtlsvpn "$SYSTEM" "$SOCKETS"
    awk '/^```/ { file = $0 == "```sh" ? sprintf("guide/%02d", ++count) : ""; next }
        file { print >file }' "$1"
    GUIDE_BLOCKS=(guide/*)
}

# systemctl enable|disable --now dtlsvpnd@NAME
systemctl() {
    [[ $2 == --now && $3 == dtlsvpnd@* ]]
    local name=${3#*@}
    if [[ $1 == enable ]]; then
        dtlsvpnd "$SYSTEM/$name.conf" >>"$LAB_DIR/$LAB_HOST.log" 2>&1 &
        echo $! >"$HOME/../$name.pid"
        until dtlsvpn status "$name" &>/dev/null; do kill -0 $! && sleep 0.05 || return; done
    else
        kill "$(<"$HOME/../$name.pid")"
        tail --pid "$(<"$HOME/../$name.pid")" --sleep-interval 0.05 -f /dev/null
        rm "$HOME/../$name.pid"
    fi
}

# apt install -y FILE: restarts the units, as the package does.
apt() {
    [[ $1 == install && -e $3 ]]
    local file
    for file in "$HOME"/../*.pid; do
        systemctl disable --now "dtlsvpnd@$(basename "$file" .pid)"
        systemctl enable --now "dtlsvpnd@$(basename "$file" .pid)"
    done
}

enter_host() {
    cd "$LAB_DIR/hosts/$LAB_HOST" || return
    mount --bind etc /etc/dtlsvpn
    mount --bind etc "$SYSTEM"
    mount --bind state /var/lib/dtlsvpn
    mount --bind run "$SOCKETS"
    cd "$HOME" || return
}

# as_root_on HOST COMMANDS
as_root_on() {
    mkdir -p "hosts/$1"/{etc,state,run,home}
    on "$1" env -u STATE_DIRECTORY "LAB_HOST=$1" "HOME=$LAB_DIR/hosts/$1/home" bash -euo pipefail -c \
        "$(declare -f systemctl apt enter_host); enter_host; $2"
}

# stop_units HOST
stop_units() {
    local file
    for file in "hosts/$1"/*.pid; do
        as_root_on "$1" "systemctl disable --now dtlsvpnd@$(basename "$file" .pid)"
    done
}

# copy_to HOST FILE: the newest of that name on another host.
copy_to() {
    local source
    source=$(find hosts/*/home -name "$2" -not -path "hosts/$1/*" -printf '%T@ %p\n' | sort -n |
        sed -n '$s/^[^ ]* //p')
    install -D -m 600 "$source" "hosts/$1/home/$2"
}

# follow_block FILE [SED-SCRIPT]
follow_block() {
    local part host file
    rm -f part-*
    sed "${2:-}" "$1" | csplit -sz -f part- - '/^# on /' '{*}'
    for part in part-*; do
        IFS=', ' read -r _ _ host _ file <"$part"
        [[ -z $file ]] || copy_to "$host" "$file"
        cat "$part" >>guide.log
        as_root_on "$host" "$(<"$part")" >>guide.log 2>&1 || fail "the guide's commands: $(<"$part")"
    done
}

# follow_guide [SED-SCRIPT...]: the next block, once as it is and once changed by each script.
follow_guide() {
    local script
    for script in '' "$@"; do
        follow_block "${GUIDE_BLOCKS[0]}" "$script"
    done
    GUIDE_BLOCKS=("${GUIDE_BLOCKS[@]:1}")
}

# close_guide: fails if a block has not been run.
close_guide() {
    local host
    expect test "${#GUIDE_BLOCKS[@]}" = 0
    for host in hosts/*; do stop_units "${host#*/}"; done
}
