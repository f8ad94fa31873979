# shellcheck shell=bash
# A machine that is administered over its uplink starts a full tunnel. The administrator is at the far
# host, whose address then belongs to the tunnel, and the router forwards the ssh port.
. "$(dirname "$0")/scenario.sh"

readonly SSH=(ssh -i "$LAB_DIR/key" -o BatchMode=yes -o StrictHostKeyChecking=no -o LogLevel=error)

set_up() {
    networkd_client
    set_up_full_tunnel
    ssh-keygen -q -t ed25519 -N '' -f key
    install -D -m 600 key.pub /root/.ssh/authorized_keys
    systemctl start ssh
    on cable nft -f - <<'RULES'
table ip ssh {
    chain forwarded { type nat hook prerouting priority dstnat; tcp dport 22 dnat to 192.168.1.2; }
}
insert rule inet router forward ct status dnat accept
RULES
    FROM_AFAR=("${SSH[@]}" -b "$FAR" "$(public_address cable)")
}

test_sessions_from_afar_and_from_the_LAN_work() {
    start_talk ssh-far internet "${FROM_AFAR[@]}" cat
    start_talk ssh-lan second "${SSH[@]}" 192.168.2.2 cat
}

# A session that is idle as the tunnel starts, and whose first packet after that is the guest's.
test_a_session_starts_the_tunnel_and_lives_to_see_it_up() {
    expect prints '^up$' timeout "$PATIENCE" ip netns exec internet "${FROM_AFAR[@]}" \
        "systemctl start dtlsvpnd@client && until ping -c 1 -W 1 $TUNNEL_SERVER &>/dev/null; do
            sleep 0.2; done && echo up"
}

test_the_other_sessions_have_survived_and_all_else_takes_the_tunnel() {
    await_full_tunnel
    count_leaks 'tcp sport 22'
    talk_to_far_host
    expect_undisturbed
}

test_they_survive_a_restart_of_the_tunnel() {
    systemctl restart dtlsvpnd@client
    await_full_tunnel
    expect_undisturbed
}

test_a_new_session_is_refused() {
    expect not on internet "${FROM_AFAR[0]}" -o ConnectTimeout=10 "${FROM_AFAR[@]:1}" true
}

test_the_log_names_the_setting_that_lets_one_in() {
    expect prints "add 'inbound = 22/tcp'" journal_of client
    profile_says 'inbound = 22/tcp'
    systemctl restart dtlsvpnd@client
    await_full_tunnel
    start_talk ssh-new internet "${FROM_AFAR[@]}" cat
    expect_undisturbed
}

run_scenario
