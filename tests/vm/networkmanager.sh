# shellcheck shell=bash
# A laptop: NetworkManager and resolved, with a cable and with Wi-Fi.
. "$(dirname "$0")/scenario.sh"

# Debian leaves the check to a package of its own, which names a page on the Internet.
set_up_connectivity_check() {
    printf '%s\r\n' 'HTTP/1.0 204 No Content' 'X-NetworkManager-Status: online' '' >page
    spawn web internet socat TCP6-LISTEN:80,fork,reuseaddr 'SYSTEM:sed /^.$/q >&2; cat page'
    printf '%s\n' '[connectivity]' "uri=http://$FAR_NAME/" >/usr/lib/NetworkManager/conf.d/check.conf
}

# connectivity_is STATE [check]: what NetworkManager tells programs, with `check` after a new one.
connectivity_is() {
    prints "^$1$" nmcli networking connectivity "${@:2}"
}

# wifi_is_metered true|false
wifi_is_metered() {
    peer_is client "[.paths[] | select(.interface == \"wlan0\").metered] | unique == [$1]"
}

set_up() {
    client_network
    add_ethernet eth0 cable
    add_wifi
    set_up_connectivity_check
    systemctl start systemd-resolved NetworkManager
    wait_for prints "^$SSID$" nmcli --get-values SSID device wifi list
    nmcli device wifi connect "$SSID" password "$PASSPHRASE" name wifi
    wait_for is_online eth0
    wait_for is_online wlan0
    expect logged hostapd EAPOL-4WAY-HS-COMPLETED
    wait_for connectivity_is full check
    expect logged web ^GET
    set_up_full_tunnel
}

test_a_full_tunnel_has_a_path_on_each_link() {
    start_client
    await_links eth0 wlan0
    count_leaks
    talk_to_far_host
}

test_resolved_asks_through_the_tunnel() {
    wait_for prints "$FAR" resolvectl dns dtlsvpn0
    wait_for resolves_far_host
    expect_no_leak
}

test_programs_are_told_that_they_are_online() {
    wait_for connectivity_is full check
    expect_no_leak
}

test_the_metered_flag_is_followed() {
    expect wifi_is_metered false
    nmcli connection modify wifi connection.metered yes
    wait_for wifi_is_metered true
    nmcli connection modify wifi connection.metered no
    wait_for wifi_is_metered false
}

test_the_journal_tells_mistakes_from_news() {
    echo 'a mistake' >>/etc/dtlsvpn/client.conf
    systemctl reload dtlsvpnd@client
    wait_for prints 'client\.conf' journal_of client --priority warning
    sed -i '$d' /etc/dtlsvpn/client.conf
    expect prints '^server: connected over' journal_of client --priority notice..info
}

test_connections_move_to_wifi_when_the_cable_is_pulled() {
    expect_handover wlan0 unplug cable
    wait_for prints unavailable nmcli --get-values GENERAL.STATE device show eth0
    wait_for resolves_far_host
    expect_undisturbed
}

test_they_move_back_to_the_cable() {
    plug cable
    await_links eth0 wlan0
    expect_undisturbed
    expect_one_handshake
}

test_they_wait_while_the_only_access_point_is_away() {
    expect_handover wlan0 unplug cable
    stop hostapd
    wait_for prints 'Not connected' iw wlan0 link
    wait_for peer_is client '.state != "up"'
    start_access_point
    wait_for path_is wlan0 active
    expect_undisturbed
}

test_they_move_to_the_cable_when_wifi_is_disconnected() {
    profile_says 'prefer = wlan0'
    control client reload
    plug cable
    await_links wlan0 eth0
    expect_handover eth0 nmcli device disconnect wlan0
}

test_a_restart_of_NetworkManager_and_resolved_disturbs_nothing() {
    systemctl restart NetworkManager systemd-resolved
    wait_for prints '[(]connected' nmcli --get-values GENERAL.STATE device show eth0
    wait_for prints "$FAR" resolvectl dns dtlsvpn0
    wait_for resolves_far_host
    wait_for connectivity_is full check
    expect_undisturbed
}

test_programs_are_told_when_the_server_is_gone() {
    forget_talks
    systemctl stop dtlsvpnd@server
    wait_for connectivity_is limited
    expect_no_leak
}

test_a_stop_gives_the_host_back() {
    systemctl stop dtlsvpnd@client
    wait_for leaks_to cable
    wait_for reaches_far_host
    wait_for resolves_far_host
    wait_for connectivity_is full
}

run_scenario
