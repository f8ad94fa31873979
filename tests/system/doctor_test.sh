#!/usr/bin/env bash
# `dtlsvpn doctor`, and the same checks in `dtlsvpnd --check` and in the daemon's log.
. "$(dirname "$0")/authority.sh"

readonly PASSWORD=Zq7secret

# examine HOST [ARGUMENT...]: leaves the report in HOST.json, and checks the exit status by it. With
# no argument it is of that host's daemon, or else of its file.
examine() {
    local end=("${@:2}") status=0
    if ((${#end[@]} == 0)); then
        end=("$1.conf")
        [[ $1 != server ]] || end=(server/server.conf)
        ! running "$1" || end=(--control "$1.sock")
    fi
    on "$1" dtlsvpn doctor --json "${end[@]}" </dev/null >"$1.json" 2>>doctor.log || status=$?
    [[ $status == $(jq '[.findings | length, 1] | min' "$1.json") ]] || fail "exit status $status"
}

# report_is HOST FILTER: whether a jq condition holds for its last report, which it shows if not.
report_is() {
    jq -e "$2" "$1.json" >/dev/null || { cat "$1.json" >&2 && return 1; }
}

# found HOST CHECK REGEX: whether the last report has such a finding.
found() {
    jq -r '.findings[] | "\(.check): \(.problem); \(.advice)"' "$1.json" | tee findings.log |
        grep -E -- "^$2: .*$3" >/dev/null
}

# finds HOST CHECK REGEX
finds() {
    examine "$1"
    found "$@"
}

# skipped HOST CHECK REGEX
skipped() {
    report_is "$1" "any(.skipped[]; .check == \"$2\" and (.reason | test(\"$3\")))"
}

# is_healthy HOST [ARGUMENT...]
is_healthy() {
    examine "$@"
    report_is "$1" '.findings == []'
}

# follow_remedies HOST: runs every command in its last report.
follow_remedies() {
    jq -r '.findings[].command // empty' "$1.json" | on "$1" sh -e >>remedies.log
}

# set_line FILE LINE
set_line() {
    sed -i -e "/^${2%% *} =/d" "$1"
    sed -i "1i $2" "$1"
}

# as_nobody HOST ARGUMENT...: like `examine`.
as_nobody() {
    install "$(command -v dtlsvpn)" .
    on "$1" setpriv --reuid nobody --clear-groups ./dtlsvpn doctor --json "${@:2}" >"$1.json"
}

everything() {
    host_state client
    host_state server
    find server client.conf "$STATE_DIRECTORY" -printf '%p %m %s %T@\n' | sort
}

test_a_healthy_pair_has_no_finding_and_is_neither_changed_nor_betrayed() {
    needs tinyproxy
    private_defaults
    two_link_network
    use_lab_dns
    name_server "$SERVER"
    printf '%s\n' 'Port 3128' 'ConnectPort 4433' "BasicAuth alice $PASSWORD" >tinyproxy.conf
    spawn proxy internet tinyproxy -d -c tinyproxy.conf
    tunnel_init --endpoint "$SERVER_NAME" --tcp 4433 --nat --dns "$TUNNEL_SERVER" \
        --suites "$AES,$SHARED"
    tunnel_add client --full-tunnel
    expect is_healthy server
    expect report_is server '.role == "server" and (.running | not)'

    # No name server answers in the tunnel, and the kill switch blocks all others.
    tunnel_start server
    start client client dtlsvpnd --set transport=udp client.conf
    wait_for prints '"state": "standby"' on client dtlsvpn status --json
    wait_for reaches client "$TUNNEL_SERVER"
    everything >before
    stream_start
    expect is_healthy server
    expect report_is server '.running and .skipped == [] and .versions.daemon == .versions.dtlsvpn'
    expect is_healthy client client
    expect report_is client '.skipped == [] and
        [.links[] | [.interface, .transport, .works, .mtu]] ==
        [["eth0", "udp", true, 1500], ["wlan0", "udp", true, 1500]]'
    expect_whole_stream
    expect peer_is server '.handshakes == 1'
    expect diff before <(everything)

    crash_daemon client
    set_line client.conf "proxy = http://alice:$PASSWORD@203.0.113.254:3128"
    wait_for listens internet 3128
    expect finds client kill-switch 'its daemon is not running'
    expect report_is client '(.findings | length) == 1 and
        ([.links[] | select(.works and .transport == "tcp")] | length) == 2'
    follow_remedies client
    expect prints '^dtlsvpn [0-9].*OpenSSL.*Linux' on client dtlsvpn doctor client.conf

    set_line client.conf "proxy = http://alice:wrong$PASSWORD@203.0.113.254:3128"
    expect finds client links 'eth0, tcp: .*proxy'
    { cat ./*.json && on client dtlsvpn doctor client.conf; } >>doctor.log 2>&1 || true
    sed -i 's/^\(layer2-psk = .*\)/\1x/' client.conf
    expect finds client files 'psk'
    {
        echo "$PASSWORD"
        sed -En 's/^layer2-psk = (.{20}).*/\1/p; /BEGIN PRIVATE/,/END/{/-----/!p}' client.conf \
            server/server.conf
    } >secrets
    expect test "$(wc -l <secrets)" -ge 6
    expect not grep -Ff secrets doctor.log client.json
}

test_faulty_files_are_named_by_doctor_and_by_check() {
    direct_network
    tunnel_files
    tunnel_start server
    mkdir -m 777 "it's open"
    mv client.conf "it's open"
    local file="it's open/client.conf" hook="it's open/up.sh"
    set_line "$file" 'on-up = up.sh'
    set_line "$file" 'on-down = gone.sh'
    install -m 646 /dev/null "$hook"
    chmod 666 "$file"
    examine client "$file"
    dtlsvpnd --check --allow-hooks "$file" >check.log 2>&1
    local problem
    for problem in "anyone can write to $file" "anyone can replace the files in .*it's open" \
        'other users can read the private key' "the hook $hook is not executable" \
        "anyone can write to $hook" 'the hook .*gone.sh cannot be run: No such file'; do
        expect found client files "$problem"
        expect logged check "warning: $problem"
    done
    follow_remedies client
    sed -i '/^on-down/d' "$file"
    expect is_healthy client "$file"

    mv "$file" "$hook" .
    set_line client.conf 'control-group = nosuchgroup'
    expect finds client files "no group 'nosuchgroup'"
    expect refuses 2 "no group 'nosuchgroup'" dtlsvpnd --check --allow-hooks client.conf
    sed -i '/^control-group/d; /^on-up/d' client.conf
    mkfifo fifo
    expect refuses 2 'key=fifo: fifo is a FIFO' dtlsvpnd --check --set key=fifo client.conf
    expect prints '^A valid' dtlsvpnd --check <(cat client.conf)
    sed '1i key = fifo' client.conf >piped.conf
    examine client piped.conf
    expect found client files 'key = fifo: fifo is a FIFO'
    examine client $'\e[2J\xff.conf'
    expect found client files 'No such file'
    expect not dtlsvpn doctor $'\e[2J.conf' >text.log
    expect logged text '^files: \?\[2J.conf: No such file'
}

test_what_cannot_be_checked_is_said() {
    setpriv --reuid nobody --clear-groups true || skip "there is no other user to be"
    direct_network
    tunnel_files
    tunnel_start server
    as_nobody server --control server.sock
    expect skipped server daemon 'only root'
    as_nobody client client.conf
    expect skipped client files 'Permission denied; try with sudo'
    chown nobody client.conf
    as_nobody client client.conf
    expect report_is client '.links[0].works'
    set_line client.conf 'full-tunnel = on'
    chown nobody client.conf
    as_nobody client client.conf
    expect skipped client links 'only root'

    (umask 077 && echo 'correct horse battery' >passphrase)
    quietly dtlsvpn seal client.conf --passphrase-file passphrase
    expect is_healthy client
    expect skipped client files sealed
    expect is_healthy client client.conf --passphrase-file passphrase
    expect report_is client '.links[0].works'
}

# on_day DAYS COMMAND...: as if it were so many days from now.
on_day() {
    shift_calendar $(($1 * DAY))
    LD_PRELOAD=$BUILD_DIR/tests/system/calendar.so CALENDAR_SHIFT=$LAB_DIR/calendar \
        ASAN_OPTIONS=verify_asan_link_order=0:$ASAN_OPTIONS "${@:2}"
}

test_a_servers_problems_are_found_and_their_commands_mend_them() {
    direct_network
    new_ca site
    site_init --route 192.168.7.0/24 --tcp 4433
    enrol client
    sed -i '/^allow/d' server/clients/client.conf
    on server nft 'add table inet mine;
        add chain inet mine in { type filter hook input priority 0; policy drop; };
        add chain inet mine on { type filter hook forward priority 0; policy drop; }'
    expect finds server forwarding 'does not forward'
    expect found server access 'the client client may reach anything'
    expect found server firewall 'UDP port 4433'
    expect found server firewall 'TCP port 4433'
    expect found server firewall 'forwarded'
    follow_remedies server
    expect is_healthy server

    expect on_day 31 finds server expiry 'the CRL of /CN=site expires'
    expect on_day -1800 finds server clock "before this end's certificate becomes valid"
    set_line server/clients/client.conf "expires = $(date -ud '+3 days' +%F)"
    expect finds server expiry 'the client client expires on'
    set_line server/clients/client.conf "expires = $(date -ud '+30 days' +%F)"

    ip -n server address add 10.77.5.1/24 dev eth0
    expect finds server networks "10.77.5.0/24 takes addresses of the tunnel's network"
    ip -n server address delete 10.77.5.1/24 dev eth0
    ip -n server link set eth0 mtu 1460
    expect finds server mtu 'eth0 carries 1460 bytes.*set mtu = 1382'
    set_line server/server.conf 'mtu = 1382'
    expect is_healthy server

    sed -i '/^route/d' server/server.conf
    set_sysctl server net.ipv4.ip_forward=0
    set_line server/clients/client.conf 'allow = internet'
    expect finds server forwarding 'is allowed the internet.*set nat = on'
    set_line server/server.conf 'nat = on'
    expect is_healthy server
}

test_each_links_way_is_tried_within_exclude_and_quotas() {
    two_link_network
    tunnel_files --tcp 4433
    tunnel_start server
    black_hole wifi meta l4proto udp
    on cable nft add rule inet router faults meta l4proto tcp reject with tcp reset
    expect finds client links 'wlan0, udp: no answer.*blocks UDP'
    expect found client links "eth0, tcp: the port is closed.*another 'tcp-port'"
    expect report_is client '(.findings | length) == 2'
    mend cable

    count hellos wifi prerouting iifname lan udp dport 4433
    count calls wifi prerouting iifname lan tcp flags == syn
    set_line client.conf 'exclude = wlan*'
    expect is_healthy client
    set_line client.conf 'exclude = wlan*, eth0'
    expect finds client links "eth0 has a route to the server, but the profile's 'exclude'"
    sed -i '/^exclude/d' client.conf
    set_line client.conf 'quota = wlan0 5MB'
    printf '{"format": 1, "time": %s, "used_bytes": 5000000, "incomplete": false, %s}\n' \
        "$EPOCHSECONDS" '"previous_start": 0, "previous_bytes": 0' \
        >"$STATE_DIRECTORY/client.wlan0.total.usage"
    expect finds client links 'quota of wlan0 is spent'
    set_line client.conf 'quota = wlan0 5100kB'
    expect is_healthy client
    expect skipped client links 'too little is left'
    expect not has_counted hellos wifi
    expect not has_counted calls wifi

    mend wifi
    set_line client.conf 'quota = wlan0 1GB'
    expect is_healthy client
    expect report_is client '[.links[] | select(.interface == "wlan0") | .mtu] == [null, null]'
    expect has_counted hellos wifi
    expect has_counted calls wifi

    quietly on server dtlsvpn revoke client --dir server --control server.sock
    expect finds client links 'unknown or revoked'
    expect report_is client '(.findings | length) == 1'
}

# restart_client [OPTION...]
restart_client() {
    stop client
    tunnel_start client "$@"
    await_tunnel
}

test_a_running_clients_clashes_name_servers_and_mtu_are_judged() {
    nat_network
    use_lab_dns
    echo 'nameserver 192.168.1.1' >resolv.conf
    tunnel_files --route 192.168.0.0/16
    start_both
    expect finds client networks 'covers the local route 192.168.1.0/24 on eth0.*local-lan = on'
    restart_client --set local-lan=on
    expect is_healthy client

    restart_client --set full-tunnel=on
    expect finds client dns 'those on the local network are out of reach'
    restart_client --set full-tunnel=on --set local-lan=on
    expect finds client dns 'looked up at 192.168.1.1 on eth0, outside the full tunnel'
    set_line server/server.conf "dns = $TUNNEL_SERVER"
    quietly control server reload
    wait_for status_is client '.host.redirects_dns'
    expect is_healthy client

    ip -n router link set wan mtu 1420
    expect finds client mtu 'the path through eth0 carries 1420 bytes.*set mtu = 1342'
    set_line server/server.conf 'mtu = 1342'
    quietly control server reload
    wait_for prints 'mtu 1342' ip -n client link show dtlsvpn0
    expect is_healthy client
}

# What firewalld does for `firewall-cmd --reload`, in two halves.
begin_firewalld_reload() {
    local hook
    for hook in input forward output; do
        echo "table inet firewalld_policy_drop { chain filter_$hook {
            type filter hook $hook priority filter + 9; policy drop;
            ct state established,related accept; }; }"
    done | on server nft -f -
    on server nft delete table inet firewalld
}

end_firewalld_reload() {
    on server nft -f "$LAB_SOURCE/../system/firewalld.nft"
    on server nft delete table inet firewalld_policy_drop
}

# hinted HOST: whether its log points to doctor, and only once.
hinted() {
    [[ $(grep -c 'dtlsvpn doctor' "$1.log") == 1 ]]
}

test_firewalld_raises_no_false_alarm_and_the_logs_point_to_doctor() {
    nat_network
    on server nft -f "$LAB_SOURCE/../system/firewalld.nft"
    tunnel_init --nat
    tunnel_add client --full-tunnel
    begin_firewalld_reload
    tunnel_start server
    tunnel_start client
    spawn doctor server dtlsvpn doctor --control server.sock
    wait_for hinted client
    wait_for hinted server
    end_firewalld_reload
    finish doctor
    await_tunnel
    wait_for reaches client 203.0.113.254
    expect is_healthy server
    expect not logged server 'seems to drop'

    # Outside the zone, eth0 really gets nothing that is forwarded.
    on server nft flush chain inet firewalld filter_FWD_public_allow
    expect not reaches client 203.0.113.254
    wait_for logged server 'drop packets that are forwarded.*--zone=trusted --add-interface=dtlsvpn0'
    expect test "$(grep -c 'seems to drop' server.log)" = 1
    expect hinted client
}

run_tests "$@"
