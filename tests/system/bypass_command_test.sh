#!/usr/bin/env bash
# `dtlsvpn bypass`.
. "$(dirname "$0")/client_host.sh"

readonly SITE=www.site.test PORT=7000 MEMBER=4242 STRANGER=4243

# teller NAME HOST SOCAT-ADDRESS: a service that tells each caller its address.
teller() {
    # shellcheck disable=SC2016 # for socat's shell
    spawn "$1" "$2" socat -d -d "$3,fork,reuseaddr" 'SYSTEM:echo "$SOCAT_PEERADDR",nofork'
    wait_for logged "$1" listening
}

# router_dns ROUTER ADDRESS: its name server, which gives $SITE that address.
router_dns() {
    start "$1-dns" "$1" dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts \
        --local=/test/ "--host-record=$SITE,$2"
    on "$1" nft insert rule inet router input iifname lan accept
    wait_for logged "$1-dns" started
}

# wide_network, and a full tunnel that takes all queries to a name server that is not there.
# bypass_network [CLIENT'S OPTION...]
bypass_network() {
    needs dnsmasq socat
    private_defaults
    wide_network
    private_etc
    printf '%s\n' "member:x:$MEMBER:$MEMBER::/:/bin/sh" >>/etc/passwd
    printf '%s\n' "member:x:$MEMBER:" vpn:x:44:member >>/etc/group
    router_dns cable "$FAR"
    teller far internet "TCP6-LISTEN:$PORT"
    tunnel_init --dns "$TUNNEL_SERVER"
    tunnel_add client --full-tunnel
    tunnel_start server
    remember_client
    start client client dtlsvpnd "$@" client.conf
    wait_for prints 'dev dtlsvpn' ip -n client route get "$FAR"
    wait_for reaches_far
}

bypass() {
    on client dtlsvpn bypass -- "$@"
}

# seen_as ADDRESS HOST COMMAND...: whether the teller there sees that IPv4 address, when socat runs
# under that command.
seen_as() {
    local bytes
    IFS=. read -ra bytes <<<"$1"
    prints "^$1$|ffff:$(printf '%02x%02x:%02x%02x' "${bytes[@]}")]$" \
        "${@:3}" socat -u "TCP:$2:$PORT" -
}

# Starts a program that runs each `inside COMMAND...`.
open_bypass() {
    [[ -p commands ]] || mkfifo commands
    exec {COMMANDS}<>commands
    TMPDIR=$LAB_DIR spawn bypass client dtlsvpn bypass -- sh -c 'echo $$ >program.pid; exec sh <commands'
    expect inside true
}

inside() {
    rm -f inside.status
    echo "${*@Q} >inside.log 2>&1; echo \$? >inside.status" >&"$COMMANDS"
    wait_for test -s inside.status
    cat inside.log
    [[ $(<inside.status) == 0 ]]
}

# Like watch_for_leaks, but for what the program is given to send.
watch_for_others() {
    local www='udp dport 53 @th,160,32 0x03777777'
    watch_for_leaks "th dport $PORT" "$www" 'icmp type echo-request ip length 1028' \
        'icmpv6 type echo-request ip6 length 1008'
}

others_stay_inside() {
    try_to_leak
    expect seen_as "$TUNNEL_CLIENT" "$FAR" on client
    expect not on client socat -u "TCP:$GATEWAY:7001,connect-timeout=0.1" -
    on client socat -u - "UDP:$GATEWAY:53" <<<'a query of another program' || true
}

test_one_program_follows_the_hosts_routes_and_no_other_gets_out() {
    bypass_network
    teller lan cable "TCP4-LISTEN:$PORT"
    spawn echo internet socat "UDP4-RECVFROM:$PORT,bind=$FAR,fork" EXEC:cat
    printf '%s\n' 'search site.test' >>/etc/resolv.conf
    watch_for_others
    open_bypass
    expect logged client 'bypass. lets one program leave'
    expect seen_as "$(public_address cable)" "$SITE" inside
    expect seen_as "$(public_address cable)" www inside
    expect seen_as 192.168.1.2 "$GATEWAY" inside
    expect prints '^\[2001:0db8:' inside socat -u "TCP:[$FAR6]:$PORT" -
    wait_for prints hello inside sh -c "echo hello | socat -t 0.2 - UDP:$FAR:$PORT"
    expect inside ping -n -c 1 -s 1000 -W "$PATIENCE" "$FAR"
    expect inside ping -n -c 1 -s 1000 -W "$PATIENCE" "$FAR6"
    others_stay_inside

    router_dns wifi 192.168.2.1
    teller lan2 wifi "TCP4-LISTEN:$PORT"
    unlease cable
    echo 'nameserver 192.168.2.1' >/etc/resolv.conf
    expect seen_as "$(public_address wifi)" "$FAR" inside
    wait_for seen_as 192.168.2.2 "$SITE" inside
    wait_for reaches_far
    others_stay_inside
    expect not has_leaked
    stop bypass 143
}

# Its answer does not pass the strict reverse-path filter.
pings_outside() {
    bypass ping -n -c 1 -W 0.1 "$FAR" || true
    has_counted pings cable
}

test_program_passes_every_profile_and_outlives_one() {
    bypass_network
    dtlsvpn init --dir other --endpoint "$SERVER:4434" --tcp off --network 10.78.0.0/16 --route "$FAR/32"
    dtlsvpn add office --dir other --output office.conf
    start other server dtlsvpnd --control other.sock other/server.conf
    start office client dtlsvpnd office.conf
    wait_for prints 'dev dtlsvpn1' ip -n client route get "$FAR"
    expect seen_as "$(public_address cable)" "$SITE" on client dtlsvpn bypass office --
    open_bypass
    expect seen_as "$(public_address cable)" "$SITE" inside
    count pings cable prerouting icmp type echo-request
    wait_for pings_outside
    stop client
    wait_for logged bypass 'can make new ones'
    expect seen_as "$(public_address cable)" "$SITE" inside
    expect seen_as 10.78.0.2 "$FAR" on client
    stop bypass 143
    wait_for not prints 61440 ip -n client rule
}

test_connections_behave_as_on_the_host() {
    bypass_network
    teller local client "TCP4-LISTEN:$PORT,bind=127.0.0.1"
    expect seen_as 127.0.0.1 127.0.0.1 bypass
    expect prints '^own$' bypass sh -c "socat TCP4-LISTEN:$PORT,reuseaddr,fork 'SYSTEM:echo own,nofork' &
        until ss -ltn | grep -q :$PORT; do sleep 0.05; done; socat -u TCP:127.0.0.1:$PORT -; kill \$!"
    local connect=(ip netns exec client dtlsvpn bypass -- socat -u)
    expect refuses 1 'connect.*refused' "${connect[@]}" "TCP:[::1]:$PORT" -
    expect refuses 1 'connect.*refused' "${connect[@]}" "TCP:$FAR:7001" -
    ip -n client route add unreachable 192.0.2.99
    expect refuses 1 'connect.*unreachable' "${connect[@]}" TCP:192.0.2.99:7001 -

    # The program ends long before its last byte has left.
    head -c 3000000 /dev/urandom >large
    spawn sink internet socat -d -d -u TCP4-LISTEN:7001,rcvbuf=4096 CREATE:copy
    wait_for logged sink listening
    bypass bash -c "cat large >/dev/tcp/$FAR/7001"
    finish sink
    expect cmp large copy
}

test_way_out_closes_with_the_command_and_with_the_daemon() {
    bypass_network
    spawn stream internet socat TCP4-LISTEN:7001,fork,reuseaddr EXEC:cat
    local victim program
    for victim in bypass client; do
        open_bypass
        program=$(<program.pid)
        echo "trap '' TERM; socat -u TCP:$FAR:7001,retry=600,interval=0.05 - &" >&"$COMMANDS"
        wait_for prints "$FAR:7001" on client ss -tn state established
        if [[ $victim == bypass ]]; then crash bypass; else crash_daemon client; fi
        wait_for not prints "$FAR:7001" on client ss -tn state established
        count "after-$victim" cable prerouting tcp dport "$PORT"
        expect not inside socat -u "TCP:$FAR:$PORT" -
        expect not has_counted "after-$victim" cable
        kill -s KILL "$program"
        wait_for has_ended "$program"
    done
    finish bypass 137
    expect logged bypass 'the daemon has ended'
    expect refuses 1 'touch is not run: no daemon is running.*kill switch of the profile client' \
        ip netns exec client dtlsvpn bypass -- touch ran
    on client dtlsvpn down client
    expect is_restored client
}

test_only_root_and_the_control_group_may_and_the_program_is_the_callers() {
    setpriv --reuid "$MEMBER" true 2>/dev/null || skip "this lab has only one user: run as root"
    bypass_network --set control-group=vpn
    install -D "$BUILD_DIR/dtlsvpn" bin/dtlsvpn # where the others can reach it
    install -D -m 644 /dev/stdin /etc/ssh/ssh_config.d/site.conf <<<'Port 2222'
    PATH=$LAB_DIR/bin:$PATH
    local client=(ip netns exec client)
    local member=("${client[@]}" setpriv --reuid "$MEMBER" --regid "$MEMBER" --init-groups)
    expect seen_as "$(public_address cable)" "$SITE" "${member[@]}" dtlsvpn bypass --
    # shellcheck disable=SC2016 # for the inner shell
    expect prints "^$MEMBER CapEff:\s0+ $MEMBER Port 2222$" "${member[@]}" dtlsvpn bypass -- sh -c \
        'cd /etc/ssh/*.d; echo $(id -u) "$(grep CapEff /proc/self/status)" $(stat -c %u *; cat *)'
    expect prints "^$MEMBER$" on client env "SUDO_UID=$MEMBER" dtlsvpn bypass -- id -u
    expect refuses 1 'only root and the members of .* control-group' "${client[@]}" \
        setpriv --reuid "$STRANGER" --regid "$STRANGER" --clear-groups dtlsvpn bypass -- echo ran

    count theirs client output meta skuid "$MEMBER" ip daddr "$FAR" tcp dport "$PORT"
    "${member[@]}" dtlsvpn bypass -- socat -u "TCP:$FAR:$PORT" -
    expect has_counted theirs client

    expect refuses 1 'ping needs sudo' "${member[@]}" dtlsvpn bypass -- \
        sh -c "until ping -n -c 1 -W 0.1 $FAR >/dev/null || grep -q sudo refusal.log; do :; done; false"
    on client sysctl -qw net.ipv4.ping_group_range='0 2147483647'
    expect "${member[@]}" dtlsvpn bypass -- ping -n -c 1 -W "$PATIENCE" "$FAR"

    # A process in a chroot may not make a user namespace.
    mkdir /run/root
    mount --rbind / /run/root
    expect refuses 1 'user namespace.*sudo' "${client[@]}" chroot /run/root \
        setpriv --reuid "$MEMBER" --regid "$MEMBER" --init-groups dtlsvpn bypass -- echo ran
}

is_stopped_process() {
    [[ $(ps -o state= -p "$1") == T ]]
}

test_program_has_the_terminal_the_signals_and_the_exit_status() {
    needs script
    nat_network
    tunnel_up
    local command=(ip netns exec client dtlsvpn bypass --control client.sock)
    expect refuses 7 '^out$' "${command[@]}" -- sh -c 'echo out >&2; exit 7'
    expect refuses 127 'cannot run ./absent' "${command[@]}" -- ./absent
    expect refuses 2 'needs -- and then a COMMAND' "${command[@]}"
    expect refuses 2 'put -- before the COMMAND' "${command[@]}" ping "$FAR"
    expect refuses 1 'is a server' dtlsvpn bypass --control server.sock -- true
    expect prints '^piped$' "${command[@]}" -- cat <(echo piped)

    cat >program.sh <<'SCRIPT'
trap 'echo interrupted' INT
trap 'echo told' USR1
trap 'kill -s TSTP $$; echo resumed' USR2
trap 'exit 5' TERM
test -t 0 && echo $PPID >command.pid
while :; do sleep 0.05; done
SCRIPT
    mkfifo keyboard
    exec {KEYS}<>keyboard
    spawn terminal - sh -c 'exec script -qfc "sh -i" /dev/null <keyboard'
    echo "${command[*]} -- sh program.sh" >&"$KEYS"
    wait_for test -s command.pid
    printf '\003' >&"$KEYS"
    wait_for logged terminal interrupted
    kill -s USR1 "$(<command.pid)"
    wait_for logged terminal told
    expect test "$(grep -c interrupted terminal.log)" = 1
    kill -s USR2 "$(<command.pid)"
    wait_for is_stopped_process "$(<command.pid)"
    echo 'fg; echo "status $?"; exit' >&"$KEYS"
    wait_for logged terminal resumed
    kill -s TERM "$(<command.pid)"
    wait_for logged terminal 'status 5'
    finish terminal
}

unset SUDO_UID PKEXEC_UID DOAS_USER # the labs have other users
run_tests "$@"
