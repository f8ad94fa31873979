#!/usr/bin/env bash
# `dtlsvpn run`, as a user without privilege.
# shellcheck disable=SC2016 # many scripts here are for the program's shell
. "$(dirname "$0")/rootless.sh"

readonly RUN=("${USER_ON_CLIENT[@]}" dtlsvpn run work)

# open_run [OPTION...]: starts a program that runs each `inside COMMAND...`.
open_run() {
    [[ -p commands ]] || mkfifo -m 666 commands
    exec {COMMANDS}<>commands
    spawn run - "${RUN[@]}" "$@" -- sh -c 'cd; exec sh <../commands'
    expect inside true
}

inside() {
    rm -f "$USER_HOME/status"
    echo "${*@Q} >output 2>&1; echo \$? >status" >&"$COMMANDS"
    wait_for test -s "$USER_HOME/status"
    cat "$USER_HOME/output"
    [[ $(<"$USER_HOME/status") == 0 ]]
}

test_the_program_sees_only_the_tunnel_and_the_host_is_untouched() {
    rootless_network --full-tunnel
    web_server internet
    ssh_server server
    install -D -m 644 /dev/stdin /etc/ssh/ssh_config.d/site.conf <<<'User root'
    echo 'Include /etc/ssh/ssh_config.d/*.conf' >/etc/ssh/ssh_config
    remember_client
    watch_for_leaks
    open_run
    expect prints '^lo dtlsvpn0$' inside sh -c 'ip -brief link | cut -d " " -f 1 | xargs'
    expect prints "^$USER_ID CapEff:\s0+$" inside sh -c 'echo $(id -u) "$(grep CapEff /proc/self/status)"'
    expect prints 'ffff:0a4d:0002' inside curl -4sS "http://$SITE"
    expect prints 'fd77:.*:0002' inside curl -6sS "http://$SITE"
    expect prints "^$TUNNEL_CLIENT " inside "${SSH[@]}" "$TUNNEL_SERVER" echo '$SSH_CLIENT'
    expect inside ping -n -c 1 -W "$PATIENCE" "$FAR"
    expect not inside ping -n -c 1 -W 0.1 "$GATEWAY"
    expect prints '^private: ' inside dtlsvpn status
    expect user_status_is '.host.rootless and .peers[0].state == "up"'
    expect not has_leaked
    expect is_restored client
    expect as_user dtlsvpn doctor
    expect prints "^nameserver $GATEWAY$" cat /etc/resolv.conf
    expect refuses 1 'runs already' "${RUN[@]}" -- echo ran
    expect not inside dtlsvpn run work -- true
    expect grep -q 'runs already' "$USER_HOME/output"

    # The host's resolver changes its file, and a cache for names starts.
    echo 'nameserver 127.0.0.53' >/etc/resolv.new
    mv /etc/resolv.new /etc/resolv.conf
    mkdir /run/nscd
    spawn nscd - socat UNIX-LISTEN:/run/nscd/socket,mode=666 /dev/null
    wait_for test -S /run/nscd/socket
    wait_for inside test -c /run/nscd/socket
    wait_for prints "^nameserver $TUNNEL_SERVER$" inside cat /etc/resolv.conf
    stop run 143
    expect nothing_is_left
    expect not logged run .
}

test_it_roams_bonds_and_falls_back_to_tcp() {
    rootless_network
    echo_server server 7000
    : >talk.in
    spawn talk - "${RUN[@]}" --verbose -- socat 'OPEN:talk.in,rdonly,ignoreeof!!STDOUT' "TCP:$TUNNEL_SERVER:7000"
    expect_echo talk
    unplug cable
    expect_echo talk
    expect user_path_is wlan0 active
    black_hole wifi meta l4proto udp
    expect_echo talk
    expect user_status_is 'any(.peers[0].paths[]; .state == "active" and .transport == "tcp")'
    expect peer_is server '.handshakes == 1'
    expect logged talk handover
    stop talk 143

    mend wifi
    plug cable
    open_run --set multipath=redundant
    wait_for user_status_is '[.peers[0].paths[] | select(.state == "active").interface] | unique | length == 2'
    count second wifi forward udp dport 4433 meta length '>' 1000
    wait_for inside ping -n -c 5 -i 0.2 -s 1111 "$TUNNEL_SERVER"
    expect has_counted second wifi 5
    stop run 143
}

test_it_says_what_the_hosts_settings_forbid() {
    rootless_network
    set_sysctl client net.ipv4.conf.all.rp_filter=1
    open_run
    expect logged run 'wlan0 has a strict rp_filter.*rp_filter = 2'
    expect prints '^limit: wlan0 has a strict rp_filter' as_user dtlsvpn status
    unlease cable
    wait_for inside ping -n -c 1 -W 1 "$TUNNEL_SERVER"
    wait_for user_status_is 'all(.host.limits[]; contains("rp_filter") | not)'
    stop run 143

    chmod 600 /dev/net/tun
    expect refuses 1 'chmod 666 /dev/net/tun' "${RUN[@]}" -- echo ran
    rm /dev/net/tun
    expect refuses 1 'modprobe tun' "${RUN[@]}" -- echo ran
    mknod -m 666 /dev/net/tun c 10 200

    # A process in a chroot may not make a user namespace, and the sysctls there tell why not.
    mkdir /run/root
    mount --rbind / /run/root
    local forbidden=(chroot /run/root "${AS_USER[@]}" dtlsvpn run work -- echo ran)
    mount -t tmpfs lab /run/root/proc/sys/kernel
    expect refuses 1 'user namespace.*seccomp profile' "${forbidden[@]}"
    echo 1 >/run/root/proc/sys/kernel/apparmor_restrict_unprivileged_userns
    expect refuses 1 'copy the AppArmor profile /.*/apparmor-profile to' "${forbidden[@]}"
    echo 0 >/run/root/proc/sys/kernel/unprivileged_userns_clone
    expect refuses 1 'sysctl kernel.unprivileged_userns_clone=1' "${forbidden[@]}"
    expect nothing_is_left
}

test_nothing_is_left_when_the_program_ends_or_we_are_killed() {
    rootless_network
    local orphan='setsid sh -c "trap \"\" TERM; : >~/orphan; exec sleep 200" & until rm ~/orphan; do sleep 0.1; done 2>/dev/null'
    expect "${RUN[@]}" -- sh -c "$orphan"
    expect nothing_is_left
    wait_for peer_is server '.state == "down"'

    open_run
    expect inside sh -c "$orphan"
    signal run KILL
    finish run 137
    wait_for nothing_is_left

    open_run
    as_user dtlsvpn down work
    finish run 1
    expect logged run 'the tunnel has ended, and sh with it'
    expect nothing_is_left
}

test_all_that_the_program_has_written_arrives() {
    needs socat
    nat_network delay=20 rate=8
    add_user
    tunnel_init
    give_profile
    tunnel_start server
    head -c 1000000 /dev/urandom >sent
    spawn sink server socat -u TCP-LISTEN:7000 CREATE:received
    wait_for listens server 7000
    "${RUN[@]}" -- bash -c "cat sent >/dev/tcp/$TUNNEL_SERVER/7000"
    finish sink
    expect cmp sent received
}

test_the_program_has_the_input_the_signals_and_the_exit_status() {
    rootless_network
    expect refuses 7 '^out$' "${RUN[@]}" -- sh -c 'echo out >&2; exit 7'
    expect prints '^piped$' "${RUN[@]}" -- cat <<<piped
    expect refuses 127 'cannot run ./absent' "${RUN[@]}" -- ./absent
    expect refuses 2 'run needs -- and then a COMMAND' "${RUN[@]}"
    expect refuses 2 'no file home2, and no home2.conf in' "${USER_ON_CLIENT[@]}" dtlsvpn run home2 -- true
    expect refuses 2 'Permission denied' "${USER_ON_CLIENT[@]}" dtlsvpn run client.conf -- true
    expect refuses 2 'is a server' ip netns exec client dtlsvpn run server/server.conf -- true
    expect prints "^$USER_ID$" on client env "SUDO_UID=$USER_ID" dtlsvpn run client.conf -- id -u
    expect prints "^$USER_ID$" on client env "SUDO_UID=$USER_ID" dtlsvpn run work -- id -u
    expect prints 'dev dtlsvpn0' "${RUN[@]}" --dns 10.9.9.9 -- ip route get 10.9.9.9
    expect prints '^nameserver 10.9.9.9$' "${RUN[@]}" --dns 10.9.9.9 -- cat /etc/resolv.conf

    spawn run - "${RUN[@]}" -- sh -c 'trap "echo told" USR1; trap "exit 5" TERM; echo ready
        while :; do sleep 0.05; done'
    wait_for logged run ready
    signal run USR1
    wait_for logged run told
    stop run 5

    stop server
    expect refuses 1 'echo is not run: no tunnel after 1 s' "${RUN[@]}" --timeout 1 -- echo ran
    expect nothing_is_left
}

test_a_terminal_serves_the_passphrase_and_then_the_program() {
    needs script
    rootless_network
    local profile=$USER_HOME/.config/dtlsvpn/work.conf
    install -m 600 -o "$USER_ID" /dev/stdin "$USER_HOME/passphrase" <<<'correct horse battery'
    as_user dtlsvpn seal "$profile" --passphrase-file "$USER_HOME/passphrase" --output "$profile.sealed"
    mv "$profile.sealed" "$profile"
    cat >program.sh <<'SCRIPT'
trap 'echo interrupted' INT
test -t 0 && echo ready
until read -r line; do :; done
ping -n -c 1 -W 30 "$line"
SCRIPT
    mkfifo -m 666 keyboard
    exec {KEYS}<>keyboard
    spawn terminal - "${USER_ON_CLIENT[@]}" sh -c 'exec script -qefc "exec dtlsvpn run work -- sh program.sh" /dev/null <keyboard'
    wait_for logged terminal '[Pp]assphrase'
    echo 'correct horse battery' >&"$KEYS"
    wait_for logged terminal ready
    printf '\003' >&"$KEYS"
    wait_for logged terminal interrupted
    echo "$TUNNEL_SERVER" >&"$KEYS"
    finish terminal
    expect logged terminal '1 received'
}

test_ctrl_z_returns_to_the_shell_from_a_program_that_stops_itself() {
    needs script
    rootless_network
    cat >program.sh <<'SCRIPT'
trap 'kill -s STOP $$; echo resumed; exit' TSTP
echo ready
until read -r line; do :; done
SCRIPT
    mkfifo -m 666 keyboard
    exec {KEYS}<>keyboard
    spawn terminal - "${USER_ON_CLIENT[@]}" sh -c 'exec script -qfc "sh -i" /dev/null <keyboard'
    echo 'dtlsvpn run work -- sh program.sh' >&"$KEYS"
    wait_for logged terminal ready
    printf '\032' >&"$KEYS"
    wait_for logged terminal Stopped
    echo fg >&"$KEYS"
    wait_for logged terminal resumed
}

run_tests "$@"
