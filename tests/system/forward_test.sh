#!/usr/bin/env bash
# `dtlsvpn forward`, as a user without privilege. tests/vm/rootless.sh has SCTP.
# shellcheck disable=SC2016 # some scripts here are for socat's shell
. "$(dirname "$0")/rootless.sh"

readonly FORWARD=("${USER_ON_CLIENT[@]}" dtlsvpn forward work)

# forward OPTION...
forward() {
    start forward - "${FORWARD[@]}" "$@"
    wait_for logged forward 'forwards are listening'
}

forwarder() {
    pgrep --parent "${PID[forward]}" --exact dtlsvpn-forward
}

# udp_echo HOST ADDRESS PORT
udp_echo() {
    spawn "udp-$1" "$1" socat -b 65536 "UDP4-RECVFROM:$3,bind=$2,fork" PIPE
    wait_for listens "$1" "$3"
}

hex() {
    od -An -v -tx1 | tr -d ' \n'
}

# A datagram of each of these sizes comes back whole, and by itself.
# keeps_boundaries HOST ADDRESS PORT
keeps_boundaries() {
    on "$1" timeout "$PATIENCE" bash -ec 'exec 3<>"/dev/udp/$0/$1"
        for size in 1 700 8000; do
            head -c "$size" /dev/urandom >datagram
            dd if=datagram bs=65536 status=none >&3
            dd bs=65536 count=1 status=none <&3 | cmp - datagram
        done' "$2" "$3"
}

test_local_forwards_serve_curl_ssh_and_dig_on_loopback_alone() {
    needs dig
    rootless_network --full-tunnel
    web_server internet
    ssh_server server
    udp_echo internet "$FAR" 7000
    remember_client
    watch_for_leaks
    forward -L "8080:$SITE:80" -L "8086:[$FAR6]:80" -L 2222:localhost:22 \
        -L "udp/5353:$TUNNEL_SERVER:53" -L "udp/*:7000:$SITE:7000"
    expect prints hello as_user curl -sS http://127.0.0.1:8080
    expect prints 'hello .fd77:' as_user curl -sS 'http://[::1]:8086'
    expect prints "^$TUNNEL_CLIENT " as_user "${SSH[@]}" -p 2222 root@127.0.0.1 echo '$SSH_CLIENT'
    expect prints "^$FAR$" as_user dig +short -p 5353 @127.0.0.1 "$SITE"
    expect prints "^$FAR6$" as_user dig +short -p 5353 @::1 "$SITE" AAAA
    expect keeps_boundaries client 127.0.0.9 7000
    expect not has_leaked
    expect is_restored client

    expect keeps_boundaries cable 192.168.1.2 7000
    expect refuses 7 'connect' ip netns exec cable curl -sS http://192.168.1.2:8080
    expect prints '^forward: -L 2222:localhost:22$' as_user dtlsvpn status
    expect prints '^Seccomp:\s2$' cat "/proc/$(forwarder)/status"
    expect prints '^Seccomp:\s2$' cat "/proc/$(pgrep --newest --uid "$USER_ID" --full 'dtlsvpnd --worker')/status"
    stop forward
    expect nothing_is_left
}

test_remote_forwards_admit_the_server_alone_unless_told_otherwise() {
    rootless_network --full-tunnel
    web_server client
    udp_echo client 127.0.0.1 7000
    forward -R 80:127.0.0.1:80 -R '*:8080:[::1]:80' -R udp/53:127.0.0.1:7000
    expect prints hello on server curl -sS "http://$TUNNEL_CLIENT"
    expect prints hello on server curl -sS "http://[$TUNNEL_CLIENT6]"
    expect keeps_boundaries server "$TUNNEL_CLIENT" 53
    expect prints hello on internet curl -sS "http://$TUNNEL_CLIENT:8080"
    expect not on internet curl -sS "http://$TUNNEL_CLIENT"
    expect logged forward '-R 80:127.0.0.1:80: refused 203.0.113.254, which is not the server'
}

test_socks_looks_names_up_in_the_tunnel_and_carries_udp() {
    rootless_network --full-tunnel
    web_server internet
    udp_echo internet "$FAR" 7000
    watch_for_leaks
    forward -D 1080
    local curl=("${USER_ON_CLIENT[@]}" curl -sS --proxy socks5h://127.0.0.1:1080) answer port
    expect prints hello "${curl[@]}" "http://$SITE"
    expect prints 'hello .fd77:' "${curl[@]}" "http://[$FAR6]"
    expect refuses 97 '\(4\)' "${curl[@]}" http://absent.site.test
    expect refuses 97 '\(5\)' "${curl[@]}" "http://$FAR:81"
    expect not as_user curl -sS --proxy http://127.0.0.1:1080 "http://$SITE"
    expect logged forward 'cannot look up absent.site.test through the tunnel'
    expect logged forward 'does not speak SOCKS5'

    # The greeting, the request and the data come at once.
    printf '\5\1\0\5\1\0\3\15%s\0\120GET / HTTP/1.0\r\n\r\n' "$SITE" >hasty
    expect prints hello sh -c "ip netns exec client socat -t $PATIENCE - TCP:127.0.0.1:1080 <hasty | tail -n 1"

    printf '\5\1\0\5\3\0\1\0\0\0\0\0\0' >associate
    spawn association client socat 'OPEN:associate,rdonly,ignoreeof!!CREATE:answer' TCP:127.0.0.1:1080
    wait_for prints '^12$' stat -c %s answer
    answer=$(hex <answer) port=$((16#${answer: -4}))
    expect test "${answer%????}" = 0500050000017f000001
    printf '\0\0\0\3\15%s\33\130hi' "$SITE" >datagram
    on client timeout "$PATIENCE" bash -c \
        "exec 3<>/dev/udp/127.0.0.1/$port; cat datagram >&3; dd bs=999 count=1 status=none <&3 >echoed"
    expect test "$(hex <echoed)" = 00000001c00002011b586869
    stop association 143
    wait_for not listens client "$port"
    expect not has_leaked
}

test_tcp_keeps_half_close_back_pressure_and_resets() {
    rootless_network
    echo_server server 7000
    spawn digest server socat -t "$PATIENCE" TCP-LISTEN:7001,fork EXEC:sha256sum
    spawn stalled server socat -u TCP-LISTEN:7002 'SYSTEM:until test -e go; do sleep 0.1; done; wc -c >counted'
    spawn endless server socat -u /dev/zero TCP-LISTEN:7003,linger=0
    wait_for listens server 7001
    wait_for listens server 7002
    wait_for listens server 7003
    forward -L 7000:localhost:7000 -L 7001:localhost:7001 -L 7002:localhost:7002 -L 7003:localhost:7003

    head -c 20000000 /dev/urandom >sent
    expect test "$(on client socat -t "$PATIENCE" - TCP:127.0.0.1:7001 <sent)" = "$(sha256sum <sent)"

    spawn sender client bash -c 'head -c 100000000 /dev/zero >/dev/tcp/127.0.0.1/7002'
    wait_for prints persist on client ss -tno dport = :7002
    expect echoes client TCP:127.0.0.1:7000 "$PATIENCE"
    expect running sender
    touch go
    finish sender
    wait_for prints '^100000000$' cat counted

    spawn reader client bash -c 'exec <"/dev/tcp/127.0.0.1/7003"; head -c 1 | wc -c; cat >/dev/null'
    wait_for logged reader '^1$'
    crash endless
    finish reader 1
    expect logged reader 'reset by peer'

    spawn reader client bash -c 'exec <>"/dev/tcp/127.0.0.1/7000"; echo open >&0; cat'
    wait_for logged reader open
    stop forward
    finish reader 1
    expect logged reader 'reset by peer'
}

test_a_peer_that_is_gone_holds_up_nothing_and_its_last_words_arrive() {
    rootless_network
    head -c 10000 /dev/urandom >answer
    spawn mirror server socat TCP-LISTEN:7000 EXEC:cat,nofork
    spawn service client socat -u OPEN:answer TCP-LISTEN:7001
    spawn endless server socat -u /dev/zero TCP-LISTEN:7002
    wait_for listens server 7000
    wait_for listens client 7001
    wait_for listens server 7002
    forward -L 7000:localhost:7000 -R 7001:127.0.0.1:7001 -L 7002:localhost:7002

    # The mirror stalls, because its caller never reads.
    spawn deaf client socat -u /dev/zero TCP:127.0.0.1:7000,rcvbuf=4096
    wait_for prints persist on server ss -tno sport = :7000
    crash deaf
    wait_for not running mirror

    # The service has closed before its answer is through, and its caller talks meanwhile.
    on server nft 'add table ip loss; add chain ip loss in { type filter hook input priority 0; };' \
        'add rule ip loss in tcp sport 7001 ip length > 200 drop'
    : >caller.in
    spawn caller server socat -s 'OPEN:caller.in,rdonly,ignoreeof!!CREATE:received' "TCP:$TUNNEL_CLIENT:7001"
    finish service
    wait_for prints '^0 ' on client ss -Htn state close-wait dport = :7001
    echo once >>caller.in
    wait_for not prints . on client ss -Htn dport = :7001
    echo twice >>caller.in
    wait_for prints 'bytes_acked:12 ' on server ss -Htni dport = :7001
    on server nft delete table ip loss
    wait_for cmp answer received

    # A download does not go on for a caller that has first ended its own stream and then left.
    on client socat -t "$PATIENCE" /dev/null!!'SYSTEM:head -c 100000 >/dev/null' TCP:127.0.0.1:7002 || true
    wait_for not running endless
}

test_connections_outlive_handovers_outages_and_the_servers_restart() {
    rootless_network
    echo_server server 7000
    echo_server client 7001
    forward -L 7000:localhost:7000 -R 7001:127.0.0.1:7001
    open_session local client TCP:127.0.0.1:7000
    open_session remote server "TCP:$TUNNEL_CLIENT:7001"
    unplug cable
    expect_echo local
    expect_echo remote

    unplug wifi
    echo 'during the outage' >>local.in
    wait_for user_status_is 'all(.peers[0].paths[]; .state != "active")'
    plug cable
    wait_for logged local 'during the outage'
    expect_echo remote
    expect peer_is server '.handshakes == 1'

    stop server
    tunnel_start server
    expect_echo local
    expect_echo remote
}

test_a_bad_spec_a_busy_port_and_a_refusal_harm_no_other_forward() {
    rootless_network --allow "$TUNNEL_SERVER:7000-7001/tcp"
    echo_server server 7000
    echo_server server 7002
    echo_server client 6000
    forward -L 8080:nowhere -L 6000:localhost:7000 -L 80:localhost:7000 -L 7001:localhost:7001 \
        -L "7002:$TUNNEL_SERVER:7002" -L "7003:$FAR:7000" -L sctp/7000:localhost:7000 -L 7000:localhost:7000
    expect logged forward '-L 8080:nowhere: must be \[ADDRESS:\]PORT:HOST:PORT'
    expect logged forward '-L 6000:localhost:7000: cannot listen on 127.0.0.1:6000: Address (already )?in use'
    expect logged forward '-L 80:localhost:7000: .* from 1024 on'
    [[ -d /proc/net/sctp ]] || expect logged forward '-L sctp/7000:localhost:7000: this kernel has no SCTP'
    wait_for prints '^forward: -L 6000:localhost:7000 is off: cannot listen' as_user dtlsvpn status
    as_user dtlsvpn doctor >doctor.log || true
    expect logged doctor '-L 6000:localhost:7000: cannot listen'

    expect not echoes client TCP:127.0.0.1:7001
    wait_for logged forward 'cannot reach localhost:7001: Connection refused'
    expect not echoes client TCP:127.0.0.1:7003
    wait_for logged forward "cannot reach $FAR:7000: .*the tunnel has no route there"
    expect not echoes client TCP:127.0.0.1:7002 0.5
    wait_for peer_is server '.refused > 0'
    expect echoes client TCP:127.0.0.1:7000 "$PATIENCE"
    stop forward

    expect refuses 2 'needs a good -L, -R or -D' "${FORWARD[@]}"
    expect refuses 2 'the port to listen on' "${FORWARD[@]}" -D 70000
    expect refuses 1 'nothing is forwarded' "${FORWARD[@]}" -L 6000:localhost:7000
    expect nothing_is_left
}

test_a_thousand_ports_are_forwarded_and_a_kill_leaves_nothing() {
    rootless_network
    echo_server server 7000
    ulimit -Sn 1024
    forward --local={10001..11000}:localhost:7000
    expect logged forward '1000 of 1000 forwards'
    expect echoes client 'TCP:[::1]:11000' "$PATIENCE"
    wait_for user_status_is '.host | (.forwards | length) + .forwards_left_out == 1000'
    signal forward KILL
    finish forward 137
    wait_for nothing_is_left
}

run_tests "$@"
