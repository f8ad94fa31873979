#!/usr/bin/env bash
# The kill switch at boot: the units' order, and their commands as systemd would run them.
. "$(dirname "$0")/client_host.sh"

readonly UNITS=$LAB_DIR/units PROFILE=$LAB_DIR/etc/dtlsvpn/laptop.conf

# The units as they are installed, but for the programs of this build and files in the lab.
install_units() {
    local file
    mkdir -p "$UNITS" etc/dtlsvpn
    for file in "$LAB_SOURCE"/../../src/share/*.service.in; do
        sed "s|@sbindir@|$BUILD_DIR|; s|@sysconfdir@|$LAB_DIR/etc|; s|@runstatedir@|/run|" \
            "$file" >"$UNITS/$(basename "$file" .in)"
    done
}

# setting UNIT KEY
setting() {
    sed -n "s/%i/laptop/g; s/^$2=//p" "$UNITS/${1/@laptop/@}"
}

# Runs what the daemon's unit pulls in, with those units' capabilities.
run_early_units() {
    local unit kept command
    for unit in $(setting dtlsvpnd@.service Wants); do
        kept=$(setting "$unit" CapabilityBoundingSet | sed 's/ *CAP_/,+/g; s/.*/\L&/')
        read -ra command < <(setting "$unit" ExecStart)
        on client setpriv --no-new-privs --bounding-set "-all$kept" "${command[@]}" 2>early.log
    done
}

# Takes the client back to before its network starts, and through the start.
boot() {
    on client nft flush ruleset
    unlease cable
    unlease wifi
    run_early_units
    lease cable 46
    lease wifi 46
}

# boot_network LINE...: with these lines in front of a full tunnel's profile.
boot_network() {
    wide_network
    install_units
    tunnel_init
    tunnel_add client --full-tunnel
    write_profile "$@"
    watch_for_leaks
}

write_profile() {
    printf '%b\n' "$@" | cat - client.conf >"$PROFILE"
}

is_blocked() {
    is_stopped client "$FAR" && is_stopped client "$FAR6" &&
        prints dtlsvpn-kill-switch on client nft list tables
}

start_laptop() {
    start client client dtlsvpnd --control "$LAB_DIR/client.sock" "$@" "$PROFILE"
    wait_for control client status
}

seal_profile() {
    echo 'correct horse battery staple' >passphrase
    dtlsvpn seal "$PROFILE" --passphrase-file passphrase 2>>setup.log
}

test_enabled_unit_pulls_in_one_that_precedes_the_network() {
    local early=dtlsvpn-kill-switch@laptop.service
    needs systemd-analyze
    install_units
    SYSTEMD_LOG_LEVEL=debug systemd-analyze verify --man=no "$UNITS/dtlsvpnd@laptop.service" \
        "$UNITS/$early" >dump 2>&1
    expect grep -q "Wants: $early" dump
    expect grep -q "After: $early" dump
    sed -n "/-> Unit $early:/,/-> ExecStart/p" dump >early.dump
    expect grep -q 'Wants: network-pre.target' early.dump
    expect grep -q 'Before: network-pre.target' early.dump
    expect not grep -Eq 'After: (sysinit|basic).target' early.dump
    systemd-analyze verify --man=no "$UNITS/$early" >verify.log 2>&1
    expect not logged verify dtlsvpn
}

test_nothing_leaves_from_boot_until_the_tunnel_is_up() {
    boot_network 'kill-switch = on'
    boot
    expect is_blocked
    expect logged early 'kill switch blocks.*dtlsvpn down'
    tunnel_start server
    start_laptop
    await_tunnel
    run_early_units # again, which must not disturb a daemon
    wait_for reaches_far
    stop client
    expect is_blocked
    expect not has_leaked
}

test_mistake_in_the_profile_does_not_open_the_host() {
    local mistake
    boot_network
    for mistake in 'kepalive = 5s' 'keepalive = soon' 'no setting at all' '[section]' \
        '-----BEGIN CERTIFICATE-----' 'format = 9'; do
        write_profile "$mistake" 'Kill-Switch = "yes" # at all times'
        expect refuses 2 laptop.conf dtlsvpnd --check "$PROFILE"
        boot
        expect is_blocked
    done
    for mistake in 'kill-switch = onn' 'kill-switch on' '# B\xfcro\0\nkill-switch = on'; do
        write_profile "$mistake"
        boot
        expect is_blocked
    done
    expect not has_leaked
    on client dtlsvpn down 2>down.log
    wait_for reaches_far
}

test_only_on_blocks_at_boot() {
    local line
    boot_network 'kill-switch = on'
    boot
    expect is_blocked
    for line in 'kill-switch = auto' 'kill-switch = off' '#kill-switch = on'; do
        write_profile "$line"
        boot
        wait_for reaches_far
    done
    cp server/server.conf "$PROFILE"
    boot
    wait_for reaches_far
}

test_sealed_profile_blocks_at_boot_whether_it_has_run_or_not() {
    boot_network 'kill-switch = on'
    seal_profile
    boot
    expect is_blocked
    start_laptop --passphrase-file passphrase
    stop client
    boot
    expect is_blocked
    expect refuses 1 'kill switch' ip netns exec client dtlsvpn status
    expect not logged early 'has not run before'
    expect not has_leaked
}

test_sealed_file_that_wants_no_kill_switch_is_blocked_only_until_it_is_first_opened() {
    boot_network
    cp -r server/. etc/dtlsvpn
    cp server/server.conf "$PROFILE"
    seal_profile
    run_early_units # as for `systemctl start`, perhaps over ssh
    wait_for reaches_far
    boot
    expect is_blocked
    start_laptop --passphrase-file passphrase
    wait_for reaches_far
    stop client
    boot
    wait_for reaches_far

    # What was noted holds for that file only.
    write_profile 'kill-switch = on'
    seal_profile
    boot
    expect is_blocked
}

test_sealed_server_is_never_blocked_on_a_guess() {
    boot_network
    seal_profile
    cp "$PROFILE" server.conf
    unlease cable
    unlease wifi
    on client dtlsvpnd --early-kill-switch server.conf
    expect not prints dtlsvpn-kill-switch on client nft list tables
}

run_tests "$@"
