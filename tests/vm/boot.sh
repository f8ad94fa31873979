# shellcheck shell=bash
# A boot with `kill-switch = on`. systemd-networkd has one uplink and NetworkManager the other, and
# the routers count packets from before either starts.
. "$(dirname "$0")/scenario.sh"

add_uplinks() {
    client_network
    add_ethernet eth0 cable
    add_ethernet eth1 second
}

set_up() {
    add_uplinks
    set_up_full_tunnel
    profile_says 'kill-switch = on'
    networkd_configures eth0 100
    printf '%s\n' '[keyfile]' 'unmanaged-devices=interface-name:eth0' \
        >/etc/NetworkManager/conf.d/eth0.conf
    # Only the order of the units is to keep the network back, and not their speed.
    mkdir /etc/systemd/system/dtlsvpn-kill-switch@.service.d
    printf '%s\n' '[Service]' 'ExecStartPre=sleep 20' \
        >/etc/systemd/system/dtlsvpn-kill-switch@.service.d/slow.conf
    systemctl enable systemd-networkd systemd-resolved NetworkManager dtlsvpnd@client
}

at_reboot() {
    add_uplinks
    count_leaks
}

expect_online_and_blocked() {
    wait_for is_online eth0
    wait_for is_online eth1
    expect not reaches client "$FAR"
    expect not reaches client "$FAR6"
    expect not resolvectl query "$FAR_NAME"
    expect_no_leak
}

test_the_unit_is_enabled() {
    expect systemctl is-enabled dtlsvpnd@client
    reboot_guest
}

test_nothing_leaks_from_boot_while_the_server_is_away() {
    expect_online_and_blocked
    expect status_is client '.blocked'
}

test_the_tunnel_comes_up_when_the_server_does() {
    systemctl start dtlsvpnd@server
    await_full_tunnel
    wait_for resolves_far_host
    expect_no_leak
}

test_nothing_leaks_after_the_unit_is_stopped() {
    systemctl stop dtlsvpnd@client
    expect_online_and_blocked
    echo 'a mistake' >>/etc/dtlsvpn/client.conf
    reboot_guest
}

test_nothing_leaks_from_boot_with_a_mistake_in_the_profile() {
    wait_for systemctl is-failed dtlsvpnd@client
    expect_online_and_blocked
}

test_down_lifts_the_block() {
    dtlsvpn down
    wait_for leaks_to cable
    wait_for reaches_far_host
}

run_scenario
