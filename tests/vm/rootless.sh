# shellcheck shell=bash
# `dtlsvpn run` and `dtlsvpn forward` for a user of a stock system, under the AppArmor profile that
# the package installs where user namespaces are restricted. And SCTP through a forward.
. "$(dirname "$0")/scenario.sh"

readonly AS_USER=(setpriv --reuid user --regid user --clear-groups env HOME=/home/user)

# This kernel lacks Ubuntu's sysctl, so the package's script is shown one.
install_as_on_ubuntu() {
    unshare --mount sh -ec "mount -t tmpfs lab /proc/sys/kernel
        echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        dpkg --install $SHARED/dtlsvpn.deb"
}

set_up() {
    modprobe --all sctp tun
    networkd_client
    install_as_on_ubuntu
    udevadm trigger --settle /dev/net/tun
    set_up_server --dns "$FAR"
    set_up_client --full-tunnel
    systemctl start dtlsvpnd@server
    useradd --create-home user
    install -D -m 600 -o user /etc/dtlsvpn/client.conf /home/user/.config/dtlsvpn/work.conf
    install "$SHARED/sctp-streams" /usr/local/bin
}

# says NAME LINE...: has that `sctp-streams send` send those messages.
says() {
    printf '%s\n' "${@:2}" >"$1.in"
}

# open_association NAME HOST ADDRESS PORT
open_association() {
    mkfifo "$1.in"
    spawn "$1" "$2" sh -c "exec sctp-streams send $3 $4 <>$1.in"
}

test_a_program_runs_in_the_tunnel_past_resolved_and_outside_our_profile() {
    expect prints '^dtlsvpn \(enforce\)' cat /sys/kernel/security/apparmor/profiles
    count_leaks "ip daddr $FAR udp dport 9 accept; ip6 daddr $FAR6 udp dport 9" # the host's own
    # shellcheck disable=SC2016 # for the program's shell
    "${AS_USER[@]}" dtlsvpn run work --timeout 90 -- sh -ec "getent ahostsv4 $FAR_NAME; ping -nc 1 $FAR6
        cat /proc/self/attr/current"' /proc/$PPID/attr/current' &>run.log
    expect logged run "^$FAR "
    expect logged run '^unconfined$'
    expect logged run '^dtlsvpn \(enforce\)$'
    expect_no_leak
}

test_sctp_keeps_boundaries_streams_identifiers_and_order() {
    spawn far-echo internet sctp-streams echo "$FAR" 7000
    spawn near-echo client sctp-streams echo 127.0.0.1 7001
    start forward client "${AS_USER[@]}" dtlsvpn forward work -L "sctp/7000:$FAR:7000" \
        -R sctp/7001:127.0.0.1:7001 -L "sctp/7002:$FAR:7002"
    wait_for logged forward '3 of 3 forwards'
    printf '%s\n' '0 0 0 1' '0 46 0 1500' '299 4294967295 1 100' '7 3 0 150000' '7 3 0 2' >messages
    on client timeout "$PATIENCE" sctp-streams send 127.0.0.1 7000 <messages >local.log
    on server timeout "$PATIENCE" sctp-streams send "$TUNNEL_CLIENT" 7001 <messages >remote.log
    expect diff <(sort -snk 1,1 messages) <(sort -snk 1,1 local.log)
    expect diff <(sort -snk 1,1 messages) <(sort -snk 1,1 remote.log)
    expect logged far-echo '^300 streams in, 300 out$'
    wait_for logged far-echo 'shut down'
    wait_for logged near-echo 'shut down'
    expect not on client sctp-streams send 127.0.0.1 7002 <messages
    expect logged forward "cannot reach $FAR:7002: Connection refused"
}

test_a_loss_in_one_stream_holds_up_no_other() {
    open_association streams client 127.0.0.1 7000
    says streams '1 0 0 5'
    wait_for logged streams '^1 0 0 5$'
    on internet nft 'add table ip loss; add chain ip loss in { type filter hook input priority 0; };' \
        'add rule ip loss in ip protocol sctp ip length > 1000 drop'
    says streams '1 0 0 1100' '1 0 0 11' '2 0 0 12' '1 0 1 13'
    wait_for logged streams '^2 0 0 12$'
    wait_for logged streams '^1 0 1 13$'
    expect not logged streams '^1 0 0 11'
    on internet nft delete table ip loss
    wait_for logged streams '^1 0 0 11$'
    expect test "$(tail -n 2 streams.log | xargs)" = '1 0 0 1100 1 0 0 11'
}

test_the_association_survives_a_handover_and_is_aborted_at_the_end() {
    unplug cable
    says streams '3 0 0 14'
    wait_for logged streams '^3 0 0 14$'
    stop forward
    finish streams 1
    wait_for logged far-echo aborted
    expect not pgrep --uid user
}

test_the_profile_goes_with_the_package() {
    dpkg --remove dtlsvpn
    expect not test -L /etc/apparmor.d/dtlsvpn
    expect not grep -q dtlsvpn /sys/kernel/security/apparmor/profiles
}

run_scenario
