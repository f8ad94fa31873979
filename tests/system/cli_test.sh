#!/usr/bin/env bash
# The dtlsvpn command as a user meets it. It needs no privilege and no test hosts: each test has a
# folder of its own, and socat on a Unix socket stands in for the daemon.
set -uo pipefail
. "$(dirname "$0")/../lab/suites.sh"

SOURCE=$(realpath "$(dirname "$0")/../..")
PATH=$(realpath "${BUILD_DIR:-.}"):$PATH
export LC_ALL=C ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99
readonly SOURCE EXIT_SKIP=77 PATIENCE=60

fail() {
    echo "failed: $*" >&2
    exit 1
}

needs() {
    command -v "$1" >/dev/null || {
        echo "$1 is missing: run tools/deps"
        exit "$EXIT_SKIP"
    }
}

# same ACTUAL EXPECTED
same() {
    [[ $1 == "$2" ]] || fail "got '$1', expected '$2'"
}

# has FILE TEXT
has() {
    grep -qF -- "$2" "$1" || fail "'$2' is not in: $(<"$1")"
}

# refused STATUS TEXT ARGUMENT...: dtlsvpn ends with that status and message, and no result.
refused() {
    local status=0
    dtlsvpn "${@:3}" >out 2>err || status=$?
    has err "$2"
    same "$status $(<out)" "$1 "
}

eventually() {
    local deadline=$((SECONDS + PATIENCE))
    until "$@"; do
        ((SECONDS < deadline)) || fail "waited in vain for: $*"
        sleep 0.05
    done
}

init() {
    dtlsvpn init --dir etc --endpoint vpn.example.org "$@"
}

add() {
    dtlsvpn add --dir etc "$@"
}

# listed FILTER
listed() {
    dtlsvpn list --dir etc --json | jq -r "$1" | xargs
}

every_file() {
    find . -type f ! -name out ! -name err -exec cksum {} + | sort
}

# Answers the request WORD with the file WORD.answer, which may be a pipe.
start_daemon() {
    needs socat
    # shellcheck disable=SC2016 # for the shell that socat starts
    echo 'read -r request && exec cat "$request.answer"' >daemon.sh
    socat -d -d UNIX-LISTEN:socket,fork EXEC:'sh daemon.sh' 2>daemon.log &
    daemon=$!
    eventually grep -qs 'listening on' daemon.log
}

stop_daemon() {
    kill "$daemon"
    wait "$daemon" || true
    rm daemon.log
}

# client_status [FILTER]
client_status() {
    jq -c "${1:-.}" >status.new <<'END'
{"role": "client", "interface": "dtlsvpn0", "drops": {"replayed": 3, "malformed": 0},
 "peers": [{"name": "server", "state": "up", "addresses": ["10.77.0.1"],
  "handshakes": 1, "handovers": 2, "rx_bytes": 1572864, "tx_bytes": 12, "post_quantum": "psk",
  "layers": [{"suite": "ECDHE-ECDSA-AES128-GCM-SHA256", "group": "X25519"}],
  "paths": [{"interface": "wlan0", "local": "192.168.2.12:40112", "remote": "203.0.113.1:4433",
             "state": "active", "rtt_ms": 20.4, "loss": 0.025, "mtu": 1500, "metered": false,
             "rx_bytes": 2097152, "tx_bytes": 4096, "retransmitted": 7, "capacity_mbit": 0.5,
             "rx_capacity_mbit": 47.25, "queue_ms": 12.5, "keepalive_ms": 9000},
            {"interface": "wwan0", "local": "100.64.0.2:40113", "remote": "203.0.113.1:4433",
             "state": "probing", "rtt_ms": null, "loss": 0, "mtu": null, "metered": true,
             "rx_bytes": 0, "tx_bytes": 98, "retransmitted": 0, "capacity_mbit": null,
             "rx_capacity_mbit": null, "queue_ms": null}]}]}
END
    mv status.new status.answer
}

# bonded_status [FILTER]: both links are active, and a third is spent.
bonded_status() {
    client_status '.peers[0].multipath = "bond" | .peers[0].paths[].copies = 0 |
        .peers[0].paths[1] += {remote: "203.0.113.2:4433", state: "active", rtt_ms: 80, loss: 0.05,
                               mtu: 1400, capacity_mbit: 1.5, queue_ms: 30, copies: 9} |
        .quotas = [{link: "wwan0", limit_bytes: 20e9, period: "month", used_bytes: 12345e6,
                    spent: false, resets_at: 1801440000, problem: "its file was damaged"},
                   {link: "wwan1", limit_bytes: 5e8, period: "day", used_bytes: 500001000,
                    spent: true, resets_at: 1798848000, problem: null, remedy: "raise it"},
                   {link: "wwan1", limit_bytes: 1e12, period: null, used_bytes: 0, spent: false,
                    resets_at: null, problem: null}] | '"${1:-.}"
}

test_every_command_has_help_with_an_example() {
    local command
    for command in "" init add revoke list request accept profiles status metrics events reload \
        down portal bypass; do
        dtlsvpn ${command:+"$command"} --help >out
        has out "Usage: dtlsvpn $command"
        has out Example
    done
    [[ $(dtlsvpn --version) == "dtlsvpn "[0-9]* ]]
}

test_wrong_usage_is_named() {
    refused 2 "a command is missing"
    refused 2 "unknown command 'stats'" stats
    refused 2 "unknown option '--colour'; see 'dtlsvpn list --help'" list --colour
    refused 2 "list takes no --watch" list --watch
    refused 2 "--dir needs a value" list --dir
    refused 2 "--dir is given twice" list --dir a --dir b
    refused 2 "needs a client's NAME" add --dir etc
    refused 2 "unexpected argument 'b'" add --dir etc a b
    refused 2 "run 'dtlsvpn init' first" add --dir etc a
}

test_init_and_add_write_private_files_and_say_what_comes_next() {
    umask 0
    dtlsvpn init --dir "my site/etc" --endpoint '[2001:db8::1]:443' --endpoint b.example 2>err
    has err "UDP port 443"
    has err "dtlsvpnd 'my site/etc/server.conf'"
    dtlsvpn add laptop --dir "my site/etc" 2>err
    has err "dtlsvpnd laptop.conf"
    same "$(stat -c %a "my site/etc/server.conf" laptop.conf | xargs)" "600 600"
    same "$(sed -n 's/^endpoint = //p' laptop.conf | xargs)" "[2001:db8::1]:443 b.example:4433"
    same "$(grep -rl 'PRIVATE KEY' "my site")" "my site/etc/server.conf"
}

test_suggested_command_quotes_a_path_and_cannot_drive_a_terminal() {
    dtlsvpn init --dir $'it\'s\xc2\x9b' --endpoint a.example 2>err
    has err "dtlsvpnd 'it'\\''s?/server.conf'"
}

test_options_for_a_full_tunnel_become_settings() {
    init --nat --dns 192.0.2.53 --dns 2001:db8::53 2>err
    has err "dtlsvpn add NAME --full-tunnel"
    same "$(setting etc/server.conf nat) $(setting etc/server.conf dns | xargs)" \
        "on 192.0.2.53 2001:db8::53"
    add laptop --full-tunnel 2>err
    same "$(setting laptop.conf full-tunnel) $(grep -c Note err)" "on 0"

    sed -Ei '/^(nat|dns) /d' etc/server.conf
    add phone --full-tunnel 2>err
    has err "lacks 'nat = on'"
    has err "has no 'dns'"
    dtlsvpn init --dir split --endpoint a.example --nat 2>err
    same "$(grep -c -e --full-tunnel err)" 0
    refused 2 "--dns ns.example: must be an IP address" init --dir b --endpoint a --dns ns.example
}

test_each_server_gets_its_own_ipv6_network() {
    init
    dtlsvpn init --dir other --endpoint a
    same "$(grep -h '^network = fd.*/64$' etc/server.conf other/server.conf | sort -u | wc -l)" 2
}

test_bad_init_makes_nothing() {
    refused 2 "needs --endpoint" init --dir etc
    refused 2 "[2001:db8::1]" init --dir etc --endpoint 2001:db8::1
    refused 2 'a\x0alisten=1' init --dir etc --endpoint $'a\nlisten=1'
    refused 2 "the network is 10.1.0.0/24" init --dir etc --endpoint a --network 10.1.0.1/24
    refused 2 "default route" init --dir etc --endpoint a --route 0.0.0.0/0
    refused 2 "no client could ask that address" init --dir etc --endpoint a --dns 127.0.0.53
    refused 2 "set twice" init --dir etc --endpoint a --listen 1 --listen 2
    [[ ! -e etc ]]
}

pin_of() {
    openssl x509 -in "$1" -noout -pubkey | openssl pkey -pubin -outform der | sha256sum | cut -c-64
}

test_openssl_reads_the_files_and_agrees_on_the_pins() {
    needs openssl
    init
    add laptop --output - >profile
    has profile "server-key = sha256:$(pin_of etc/server.conf)"
    same "$(listed '.[].public_key')" "sha256:$(pin_of profile)"
    same "$(openssl pkey -in profile -pubout)" "$(openssl x509 -in profile -noout -pubkey)"
}

test_every_commented_setting_is_valid_and_in_the_manual() {
    init
    add laptop
    local key
    sed -sn 's/^#\?\([a-z-]*\) = .*/\1/p' etc/server.conf etc/clients/* laptop.conf >keys
    has keys renew-keys
    while read -r key; do
        has "$SOURCE/doc/dtlsvpn.conf.5" ".It Ic $key "
    done <keys

    cp etc/server.conf etc/certificate.pem
    cp etc/server.conf etc/key.pem
    sed -i '/^#ca /!s/^#\([a-z]\)/\1/' etc/server.conf etc/clients/laptop.conf laptop.conf
    same "$(listed '.[].subnets[]')" 192.168.2.0/24
    cp laptop.conf etc/server.conf
    refused 2 "is a client's profile" list --dir etc
}

readonly AES=ECDHE-ECDSA-AES128-GCM-SHA256 CHACHA=ECDHE-ECDSA-CHACHA20-POLY1305

# setting FILE KEY
setting() {
    sed -n "s/^$2 = //p" "$1"
}

# has_row FILE CELLS: a table's row, whatever its spacing.
has_row() {
    tr -s ' ' <"$1" | grep -qxF -- "$2" || fail "no row '$2' in: $(<"$1")"
}

test_one_modern_layer_names_no_suite() {
    init --layers 1 --suites modern >out
    add laptop
    has out "ECDHE X25519"
    same "$(grep -cE '^(suites|group|#?layer)' etc/server.conf laptop.conf | xargs)" \
        "etc/server.conf:0 laptop.conf:0"
    dtlsvpnd --check --set cipher=chacha20 laptop.conf >out
    has_row out "1 $CHACHA ECDHE X25519 ECDSA P-256 ChaCha20-Poly1305 Poly1305 38 bytes"
}

test_modern_layers_are_written_out_and_shown() {
    needs openssl
    init --layers 4 >table
    has_row table "1 $AES ECDHE X25519 ECDSA P-256 AES-128-GCM GMAC 46 bytes"
    has_row table "2 gnutls:ECDHE-RSA-CHACHA20-POLY1305 ECDHE P-384 RSA 3072 ChaCha20-Poly1305 Poly1305 29 bytes"
    has_row table "3 gnutls:PSK-CAMELLIA256-GCM-SHA384 PSK PSK 256 Camellia-256-GCM GMAC 37 bytes"
    has_row table "4 ECDHE-ECDSA-AES256-CCM ECDHE brainpoolP384r1 ECDSA brainpoolP384r1 AES-256-CCM CBC-MAC 128 37 bytes"
    has_row table "total 149 bytes"
    has table "layer 3 has no forward secrecy"
    same "$(grep -c Note table) $(grep -c modern etc/server.conf)" "1 0"

    add laptop
    same "$(dtlsvpnd --check laptop.conf | tail -n +2)" "$(<table)"
    same "$(grep -c 'BEGIN PRIVATE KEY' laptop.conf)" 3
    same "sha256:$(openssl x509 -in laptop.conf -noout -pubkey |
        openssl pkey -pubin -outform der | sha256sum | cut -c-64)" "$(listed '.[].public_keys[0]')"
}

test_multitls_tells_of_its_third_layer_and_notes_its_static_rsa() {
    needs openssl
    init --layers 3 --suites MultiTLS >out 2>err
    if host_has_dhe; then
        has err "Making a DSA key for layer 3"
        has out "DSA 3072"
    else
        has err "lacks DHE-DSS-CAMELLIA256-SHA256, so layer 3 gets $MULTITLS_SUITE_3"
    fi
    same "$(setting etc/server.conf suites)" "$CHACHA, AES128-CCM8, $MULTITLS_SUITE_3"
    has out "layer 2 has no forward secrecy"
    same "$(grep -c layer4 etc/server.conf)" 0
}

test_listed_suite_that_the_host_lacks_is_refused_not_replaced() {
    local dhe=DHE-PSK-CHACHA20-POLY1305
    needs openssl
    if host_has_dhe; then
        init --suites "$AES,$dhe"
        same "$(setting etc/server.conf suites)" "$AES, $dhe"
    else
        refused 2 "this host's OpenSSL lacks $dhe" init --dir etc --endpoint a.example \
            --suites "$AES,$dhe"
    fi
}

test_list_of_suites_gives_the_layers_and_shared_mechanisms_are_noted() {
    init --suites "${AES,,},$CHACHA" >out
    same "$(setting etc/server.conf suites) $(setting etc/server.conf layer2-group)" "$AES, $CHACHA X25519"
    same "$(sed -n 's/^Note: all layers use \([^,]*\),.*/\1;/p' out | xargs)" \
        "ECDHE for key exchange; ECDSA for authentication; SHA256 for key derivation;"
    has out "all layers run on OpenSSL"
}

test_init_refuses_a_bad_stack_and_makes_nothing() {
    local init=(init --dir etc --endpoint a.example)
    refused 2 "--layers 0: must be a number from 1 to 4" "${init[@]}" --layers 0
    refused 2 "--layers 5: must be a number from 1 to 4" "${init[@]}" --layers 5
    refused 2 "must be modern, multitls or a list" "${init[@]}" --suites modren
    refused 2 "--layers 3, but --suites lists 2" "${init[@]}" --layers 3 --suites "$AES,$CHACHA"
    refused 2 "--suites needs a value" "${init[@]}" --suites ,
    refused 2 "does not encrypt" "${init[@]}" --suites "$AES,NULL-SHA256"
    refused 2 "anonymous" "${init[@]}" --suites "$AES,ADH-AES128-GCM-SHA256"
    refused 2 "layer 2 repeats the suite of layer 1" "${init[@]}" --suites "$AES,$AES"
    refused 2 "CCM_8 suite cannot be outermost" "${init[@]}" --suites AES128-CCM8
    refused 2 "pre-shared key cannot be outermost" "${init[@]}" --suites PSK-AES128-CCM
    refused 2 "the nearest is $AES" "${init[@]}" --suites ECDHE-ECDSA-AES128-GCM
    [[ ! -e etc ]]
}

test_each_client_has_its_own_psk_which_is_never_shown() {
    init --suites "$AES,PSK-AES128-CCM"
    add a
    add b
    local psk
    psk=$(setting a.conf layer2-psk)
    [[ $psk =~ ^[[:xdigit:]]{64}$ && $psk != "$(setting b.conf layer2-psk)" ]]
    same "$(setting etc/clients/a.conf layer2-psk)" "$psk"
    same "$(listed '.[].public_keys[1]')" "null null"

    sed -i "s/^layer2-psk = .*/layer2-psk = $psk/" etc/clients/b.conf
    chmod 644 etc/clients/a.conf
    { dtlsvpn list --dir etc && dtlsvpn list --dir etc --json && dtlsvpnd --check etc/server.conf; } >out 2>&1
    has out "other users can read the pre-shared key in etc/clients/a.conf"
    has out "a pre-shared key is used twice: for a in layer 2, and for b in layer 2"
    same "$(grep -ci "$psk" out) $(grep -c 'read .*b\.conf' out)" "0 0"
}

test_add_leaves_the_key_of_a_ca_layer_to_be_supplied() {
    init --suites "$AES,$CHACHA"
    echo "layer2-ca = server.conf" >>etc/server.conf
    add laptop 2>err
    has err "common name laptop, as laptop-layer2.crt, and its key, as laptop-layer2.key"
    same "$(setting laptop.conf layer2-certificate)" laptop-layer2.crt
    same "$(grep -c 'BEGIN PRIVATE KEY' laptop.conf) $(listed '.[].public_keys[1]')" "1 null"
    dtlsvpnd --check etc/server.conf >out
    has out "ECDSA P-256, CA"
    if dtlsvpnd --check laptop.conf 2>err; then fail "valid without its certificate"; fi
    has err "laptop-layer2.crt: No such file"
}

test_addresses_are_kept_for_good_and_rest_after_revoke() {
    init --network 10.1.0.0/29 --network fd00::/64
    add a
    add b --address 10.1.0.5 --subnet 192.168.2.0/24,192.168.3.0/24 --route 172.16.0.0/12
    add c --allow 10.0.0.5:22/tcp --allow internet --expires 2036-12-31
    dtlsvpn revoke a --dir etc
    dtlsvpn list --dir etc >out
    diff - out <<'END'
NAME  ADDRESSES              CONNECTION (UTC)  ALLOW               EXPIRES (UTC)
b     10.1.0.5               never seen        routes              -
      fd00::3
      subnet 192.168.2.0/24
      subnet 192.168.3.0/24
      route 172.16.0.0/12
c     10.1.0.3               never seen        internet            2036-12-31 00:00
      fd00::4                                  10.0.0.5/32:22/tcp
END
    add d
    same "$(listed '.[2].addresses[]')" "10.1.0.4 fd00::5"
    refused 1 "there is no client a" revoke a --dir etc

    # In a full network, the address that has rested longest is taken.
    add e
    dtlsvpn revoke c --dir etc
    sed -i "s/^[^ ]*/$(date -ud '29 days ago' +%F)/" etc/clients/c.revoked
    add f
    same "$(listed '.[-1].addresses[]')" "10.1.0.3 fd00::7"
    sed -i "s/^[^ ]*/$(date -ud '31 days ago' +%F)/" etc/clients/a.revoked
    add g
    same "$(listed '.[-1].addresses[]')" "10.1.0.2 fd00::2"
}

# keys_agree CLIENT PROFILE: the server has that profile's key.
keys_agree() {
    same "$(setting "etc/clients/$1.conf" public-key)" "sha256:$(pin_of "$2")"
}

test_replace_changes_the_keys_and_no_other_line() {
    init --suites "$AES,PSK-AES128-CCM"
    add a --subnet 192.168.2.0/24 --expires 2036-12-31 --full-tunnel
    local file=etc/clients/a.conf
    sed -i -e '1i # Ann, in sales' -e 's/^public-key.*/& ; her old laptop/' -e '/^allow/d' "$file"
    chmod 400 "$file"
    cp "$file" before
    add a --replace --output new.conf 2>err
    has err "Replaced a."
    has err "It may reach: any"
    same "$(diff before "$file" | sed -n 's/^> \([^ ]*\) .*/\1/p' | xargs)" \
        "public-key post-quantum-secret layer2-psk"
    has "$file" "public-key = sha256:$(pin_of new.conf) ; her old laptop"
    same "$(setting "$file" layer2-psk)" "$(setting new.conf layer2-psk)"
    same "$(setting new.conf full-tunnel) $(stat -c %a "$file")" "on 400"
    has new.conf "accept = routes, dns, subnets"
}

test_replace_takes_options_in_place_of_settings() {
    init --network 10.1.0.0/24 --network fd00::/64
    add a --route 10.2.0.0/16,10.3.0.0/16 --expires 2036-12-31
    sed -i 's|^route = 10.3.*|& # the lab|' etc/clients/a.conf
    add a --replace --output 1.conf --address 10.1.0.9 --route 10.4.0.0/16 --expires never \
        --subnet 192.168.2.0/24
    same "$(listed '.[0] | .addresses[], .routes[], .subnets[], .allow[], .expires')" \
        "10.1.0.9 fd00::2 10.4.0.0/16 192.168.2.0/24 routes null"
    has etc/clients/a.conf "# the lab"
    same "$(grep -c '^full-tunnel' 1.conf)" 0

    add a --replace --output 2.conf --full-tunnel
    same "$(setting 2.conf full-tunnel) $(listed '.[0].allow[]')" "on routes internet"
    add b --allow 10.0.0.5
    add b --replace --output 3.conf --full-tunnel
    same "$(listed '.[1] | .addresses[0], .allow[]')" "10.1.0.3 10.0.0.5/32"

    sed -i '/^full-tunnel/d' etc/clients/a.conf
    add a --replace --output 4.conf 2>err
    has err "does not say whether it had a full tunnel"
}

test_replace_that_fails_changes_nothing() {
    init --network 10.1.0.0/24
    add a
    dtlsvpn request b --dir device >b.csr
    add b --request b.csr
    local before replace=(add --dir etc --replace)
    before=$(every_file)
    refused 1 "there is no client c to replace" "${replace[@]}" c
    refused 1 "a.conf exists" "${replace[@]}" a
    refused 2 "belongs to the client b" "${replace[@]}" a --output new --address 10.1.0.3
    refused 2 "--expires soon: must be a date" "${replace[@]}" a --output new --expires soon
    refused 2 "b.csr has the key that is to be replaced" "${replace[@]}" b --output new --request b.csr
    same "$(every_file)" "$before"
}

# killed_at N ARGUMENT...: whether `add` gets as far as its Nth wait for the disk, and dies there.
killed_at() {
    local status=0
    ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 strace -o /dev/null -e trace=fsync \
        -e "inject=fsync:signal=KILL:when=$1" dtlsvpn add --dir etc "${@:2}" || status=$?
    ((status == 128 + 9))
}

test_add_that_is_killed_at_any_step_is_whole_or_can_be_repeated() {
    needs strace
    init
    local step option old orphans=0
    for option in '' --replace; do
        for ((step = 1; ; step++)); do
            rm -f a.conf
            [[ $option ]] || rm -f etc/clients/a.conf
            old=$(listed '.[].public_key')
            killed_at "$step" a $option || break
            if [[ $(listed '.[].public_key') == "$old" ]]; then
                [[ ! -e a.conf ]] || orphans=$((orphans + 1))
                add a $option
            fi
            keys_agree a a.conf
            same "$(find etc/clients -name '.a+*')" ""
        done
    done
    ((orphans >= 2)) # each kind has died between its two files
}

test_list_shows_connections_and_what_expires_soon() {
    init --network 10.1.0.0/24
    local soon
    soon=$(date -ud '3 days 1 hour' '+%F %R')
    add laptop --full-tunnel
    add phone --expires "$soon"
    add spare --expires 2020-01-01
    client_status '.role = "server" | .peers = [
        .peers[0] + {name: "laptop", connected_since: 1700000000, last_seen: 1700000600},
        {name: "phone", state: "down", last_seen: 1600000000, certificate_expires: 1650000000}]'
    start_daemon
    dtlsvpn list --dir etc --control socket >out
    diff - out <<END
NAME    ADDRESSES  CONNECTION (UTC)            ALLOW     EXPIRES (UTC)
laptop  10.1.0.2   up since 2023-11-14 22:13   routes    -
                   udp 203.0.113.1:4433        internet
phone   10.1.0.3   last seen 2020-09-13 12:26  routes    $soon
                                                         in 3 days
                                                         cert 2022-04-15
                                                         expired
spare   10.1.0.4   never seen                  routes    expired
END
    dtlsvpn list --dir etc --control socket --json >out
    same "$(jq -c 'map([.connected, .expires_soon, .days_left.access])' out)" \
        '[[true,false,null],[false,true,3],[false,true,-1]]'
}

test_adds_at_once_never_share_an_address() {
    init --network 10.1.0.0/24
    local i adds=()
    for i in {1..12}; do
        add "c$i" &
        adds+=($!)
    done
    for i in "${adds[@]}"; do
        wait "$i"
    done
    same "$(listed '[.[].addresses[]] | unique | length')" 12
}

test_of_two_adds_of_one_name_at_once_one_wins() {
    init
    local i
    for i in 1 2 3 4; do
        add twin --output "$i.conf" 2>>err &
    done
    wait
    same "$(grep -c 'the client twin exists' err)" 3
    same "$(listed '.[].public_key')" "sha256:$(pin_of ./[1-4].conf)"
}

test_file_that_cannot_be_written_whole_never_appears() {
    init
    local before
    before=$(every_file)
    # The client's record fits in 2 KiB, and its profile does not.
    (trap '' XFSZ && ulimit -f 2 && refused 1 "cannot write a.conf" add a --dir etc)
    same "$(every_file)" "$before"
}

test_name_that_is_not_plain_is_refused() {
    init
    local name
    for name in '' . .. .a a/b 'a b' $'a\nb' 'a;b' 'a"' é "$(printf 'a%.0s' {1..64})"; do
        refused 2 "cannot be a client's name: use at most 63 letters" add --dir etc -- "$name"
    done
    add Anna_B.2-x@example.org
}

test_failed_command_changes_nothing() {
    init --network 10.1.0.0/29
    add a --subnet 192.168.2.0/24
    echo precious >taken.conf
    local before
    before=$(every_file)

    refused 1 "never overwritten" init --dir etc --endpoint b
    refused 1 "the client a exists" add a --dir etc --output again.conf
    refused 1 "taken.conf exists" add taken --dir etc
    refused 1 "cannot write no/b.conf" add b --dir etc --output no/b.conf
    refused 2 "clients folder" add b --dir etc --output etc/clients/c.conf
    refused 2 "cannot be a client's name" add ../b --dir etc
    refused 2 "cannot be a client's name" revoke ../server --dir etc
    refused 2 "belongs to the client a" add b --dir etc --address 10.1.0.2
    refused 2 "192.168.0.0/16 overlaps 192.168.2.0/24 of the client a" \
        add b --dir etc --subnet 192.168.0.0/16
    refused 2 "host bits" add b --dir etc --subnet 192.168.3.1/24
    add b --output - >/dev/full && fail "the profile was lost, and add succeeded"
    same "$(every_file)" "$before"
}

test_full_network_is_named() {
    init --network 10.1.0.0/30
    add a
    refused 1 "no address is free in 10.1.0.0/30" add b --dir etc
}

test_revoke_works_among_broken_files() {
    init
    add a
    add b
    sed -i '1i adress = 1' etc/clients/*.conf
    refused 2 "etc/clients/a.conf:1: adress = 1: unknown key" list --dir etc
    refused 2 "a is removed, but" revoke a --dir etc
    dtlsvpn revoke b --dir etc
    same "$(listed length)" 0
}

test_key_that_others_can_read_gets_a_warning() {
    init
    same "$(listed length 2>&1)" 0
    chmod o+r etc/server.conf
    listed length 2>err
    has err "other users can read the private key in etc/server.conf"
}

test_status_shows_a_client_to_people_and_to_scripts() {
    client_status
    start_daemon
    dtlsvpn status --control socket --json | cmp - status.answer
    dtlsvpn status --control socket >out
    diff - out <<'END'
dtlsvpn0: client
dropped: replayed 3

server: up, at 10.77.0.1
  layer 1  ECDHE-ECDSA-AES128-GCM-SHA256, X25519
  keys     post-quantum, by a stored secret
  traffic  1.5 MiB received, 12 B sent
  so far   handshakes 1, handovers 2
  LINK             STATE    RTT      LOSS  MTU   LOCAL               REMOTE            KEEPALIVE
  wlan0            active   20.4 ms  2.5%  1500  192.168.2.12:40112  203.0.113.1:4433  9 s
  wwan0 (metered)  probing  -        0.0%  -     100.64.0.2:40113    203.0.113.1:4433  -
  LINK   QUEUE    MBIT/S OUT  MBIT/S IN  SENT     RECEIVED  RESENT
  wlan0  12.5 ms  0.50        47.25      4.0 KiB  2.0 MiB   7
  wwan0  -        -           -          98 B     0 B       0
END
    client_status '.peers[0].paths |= .[1:]'
    same "$(dtlsvpn status --control socket | grep -c LINK)" 1
}

test_status_shows_a_bond_and_its_quotas() {
    bonded_status
    start_daemon
    dtlsvpn status --control socket >out
    diff - <(sed -n '2,7p; /mode/p; /QUEUE/,$p' out) <<'END'
quota: wwan0 has used 12.35 GB of 20 GB/month (61%)
  problem  its file was damaged
quota: wwan1 has used 500 MB of 500 MB/day (100%)
  spent    it carries nothing more until 2027-01-02 00:00 UTC
  to lift  raise it
quota: wwan1 has used 0 B of 1 TB (0%)
  mode     bond, 2 active paths
  LINK   QUEUE    MBIT/S OUT  MBIT/S IN  SENT     RECEIVED  RESENT  COPIES
  wlan0  12.5 ms  0.50        47.25      4.0 KiB  2.0 MiB   7       0
  wwan0  30.0 ms  1.50        -          98 B     0 B       0       9
END
}

test_status_shows_a_servers_connected_clients_first() {
    client_status '.role = "server" | .drops = {} | .peers[0].name = "phone" |
        .peers[0].paths |= [.[0] | .interface = null] |
        .peers = [{name: "laptop", state: "down", addresses: [], layers: [], paths: []}] + .peers'
    start_daemon
    dtlsvpn status --control socket >out
    same "$(sed -n '1p; 3p; $p' out)" \
        $'dtlsvpn0: server, 1 of 2 clients up\nphone: up, at 10.77.0.1\nlaptop: down'
    has out "  STATE   RTT "
}

test_status_shows_a_problem_as_plain_text() {
    client_status '.peers[0].problem = "no answer\u001b[2J\n\u009b"'
    start_daemon
    dtlsvpn status --control socket >out
    has out "  problem  no answer?[2J??"
}

test_metrics_give_the_status_in_base_units() {
    client_status '.peers[0].rx_bytes = 123456789012345 |
        .peers[0].paths += [.peers[0].paths[1] | .remote = "[2001:db8::1]:4433"]'
    start_daemon
    dtlsvpn metrics --control socket >out
    diff - <(grep -Ev '^#| 0$' out) <<'END'
dtlsvpn_up 1
dtlsvpn_info{role="client",interface="dtlsvpn0"} 1
dtlsvpn_drops_total{reason="replayed"} 3
dtlsvpn_peers{state="up"} 1
dtlsvpn_peer_multipath_info{peer="server",mode="failover"} 1
dtlsvpn_peer_up{peer="server"} 1
dtlsvpn_peer_handshakes_total{peer="server"} 1
dtlsvpn_peer_handovers_total{peer="server"} 2
dtlsvpn_peer_receive_bytes_total{peer="server"} 123456789012345
dtlsvpn_peer_transmit_bytes_total{peer="server"} 12
dtlsvpn_peer_rtt_seconds{peer="server"} 0.0204
dtlsvpn_peer_loss_ratio{peer="server"} 0.025
dtlsvpn_peer_mtu_bytes{peer="server"} 1500
dtlsvpn_peer_queue_seconds{peer="server"} 0.0125
dtlsvpn_peer_receive_capacity_bytes_per_second{peer="server"} 5906250
dtlsvpn_peer_transmit_capacity_bytes_per_second{peer="server"} 62500
dtlsvpn_path_up{peer="server",remote="203.0.113.1:4433",link="wlan0"} 1
dtlsvpn_path_active{peer="server",remote="203.0.113.1:4433",link="wlan0"} 1
dtlsvpn_path_receive_bytes_total{peer="server",remote="203.0.113.1:4433",link="wlan0"} 2097152
dtlsvpn_path_transmit_bytes_total{peer="server",remote="203.0.113.1:4433",link="wlan0"} 4096
dtlsvpn_path_transmit_bytes_total{peer="server",remote="203.0.113.1:4433",link="wwan0"} 98
dtlsvpn_path_transmit_bytes_total{peer="server",remote="[2001:db8::1]:4433",link="wwan0"} 98
dtlsvpn_path_retransmitted_packets_total{peer="server",remote="203.0.113.1:4433",link="wlan0"} 7
dtlsvpn_path_rtt_seconds{peer="server",remote="203.0.113.1:4433",link="wlan0"} 0.0204
dtlsvpn_path_loss_ratio{peer="server",remote="203.0.113.1:4433",link="wlan0"} 0.025
dtlsvpn_path_queue_seconds{peer="server",remote="203.0.113.1:4433",link="wlan0"} 0.0125
dtlsvpn_path_receive_capacity_bytes_per_second{peer="server",remote="203.0.113.1:4433",link="wlan0"} 5906250
dtlsvpn_path_transmit_capacity_bytes_per_second{peer="server",remote="203.0.113.1:4433",link="wlan0"} 62500
dtlsvpn_link_paths{link="wlan0",state="active"} 1
dtlsvpn_link_paths{link="wwan0",state="probing"} 2
END
    has out '# TYPE dtlsvpn_drops_total counter'
    has out 'dtlsvpn_drops_total{reason="malformed"} 0'
}

test_a_servers_metrics_have_series_only_for_active_paths() {
    client_status '.role = "server" | .peers[0].name = "phone" | .peers[0].paths[].interface = null'
    start_daemon
    dtlsvpn metrics --control socket >out
    diff - <(grep '^dtlsvpn_path' out) <<'END'
dtlsvpn_path_receive_bytes_total{peer="phone",remote="203.0.113.1:4433"} 2097152
dtlsvpn_path_transmit_bytes_total{peer="phone",remote="203.0.113.1:4433"} 4096
dtlsvpn_path_retransmitted_packets_total{peer="phone",remote="203.0.113.1:4433"} 7
END
    has out 'dtlsvpn_peer_queue_seconds{peer="phone"} 0.0125'
}

test_metrics_combine_a_bonds_paths_and_give_its_quotas() {
    bonded_status
    start_daemon
    dtlsvpn metrics --control socket >out
    diff - <(grep -E '^dtlsvpn_(peer_(mu|rtt|loss|mtu|queue|transmit_c)|path_cop|quota)' out |
        grep -v ' 0$') <<'END'
dtlsvpn_peer_multipath_info{peer="server",mode="bond"} 1
dtlsvpn_peer_rtt_seconds{peer="server"} 0.0204
dtlsvpn_peer_loss_ratio{peer="server"} 0.05
dtlsvpn_peer_mtu_bytes{peer="server"} 1400
dtlsvpn_peer_queue_seconds{peer="server"} 0.03
dtlsvpn_peer_transmit_capacity_bytes_per_second{peer="server"} 250000
dtlsvpn_path_copied_packets_total{peer="server",remote="203.0.113.2:4433",link="wwan0"} 9
dtlsvpn_quota_limit_bytes{link="wwan0",period="month"} 20000000000
dtlsvpn_quota_limit_bytes{link="wwan1",period="day"} 500000000
dtlsvpn_quota_limit_bytes{link="wwan1",period="none"} 1000000000000
dtlsvpn_quota_used_bytes{link="wwan0",period="month"} 12345000000
dtlsvpn_quota_used_bytes{link="wwan1",period="day"} 500001000
dtlsvpn_quota_spent{link="wwan1",period="day"} 1
dtlsvpn_quota_reset_timestamp_seconds{link="wwan0",period="month"} 1801440000
dtlsvpn_quota_reset_timestamp_seconds{link="wwan1",period="day"} 1798848000
dtlsvpn_quota_problem{link="wwan0",period="month"} 1
END
}

test_a_servers_metrics_detail_a_bonds_paths_and_repeat_no_series() {
    bonded_status '.role = "server" | .peers[0].paths[].interface = null | .peers[0].paths |= . + [
        .[1] + {local: "100.64.0.3:4433"}, .[1] + {remote: "192.0.2.1:1", state: "standby"},
        .[1] + {remote: "192.0.2.2:2", state: "probing"}]'
    start_daemon
    dtlsvpn metrics --control socket >out
    same "$(grep -v '^#' out | cut -d ' ' -f 1 | sort | uniq -d)" ""
    diff - <(grep -E '^dtlsvpn_path_(active|transmit_bytes)' out) <<'END'
dtlsvpn_path_active{peer="server",remote="203.0.113.1:4433"} 1
dtlsvpn_path_active{peer="server",remote="203.0.113.2:4433"} 1
dtlsvpn_path_active{peer="server",remote="192.0.2.1:1"} 0
dtlsvpn_path_transmit_bytes_total{peer="server",remote="203.0.113.1:4433"} 4096
dtlsvpn_path_transmit_bytes_total{peer="server",remote="203.0.113.2:4433"} 196
dtlsvpn_path_transmit_bytes_total{peer="server",remote="192.0.2.1:1"} 98
END
}

# They would fall to 0 and come back, and all that they had counted would count again.
test_metrics_leave_out_a_paths_counters_between_connections() {
    client_status '.peers[0].state = "connecting"'
    start_daemon
    dtlsvpn metrics --control socket >out
    has out 'dtlsvpn_path_up{'
    same "$(grep '^dtlsvpn_path.*_total' out)" ""
}

test_metrics_keep_text_inside_its_label_and_leave_out_what_is_unknown() {
    client_status '.role = "server" | .peers[0].name = "a\"} 1\nb\\\u001b\u009b" |
        .peers += [{name: "idle", state: "down", handshakes: 0, paths: []}]'
    start_daemon
    dtlsvpn metrics --control socket >out
    has out 'dtlsvpn_peer_up{peer="a\"} 1\nb\\??"} 1'
    same "$(grep idle out)" \
        $'dtlsvpn_peer_up{peer="idle"} 0\ndtlsvpn_peer_handshakes_total{peer="idle"} 0'
}

test_missing_or_broken_daemon_is_named() {
    refused 1 "no daemon is running at socket" status --control socket
    start_daemon
    : >status.answer
    refused 1 "without an answer" status --control socket
    printf '{"role": ' >status.answer
    refused 1 "cut short" status --control socket --json
    echo hello >status.answer
    refused 1 "not a JSON object" status --control socket
    ln -sf /dev/zero status.answer
    refused 1 "exceeds 256 MiB" status --control socket
}

test_reload_reports_the_daemons_verdict() {
    start_daemon
    echo '{"ok": true}' >reload.answer
    dtlsvpn reload --control socket
    echo '{"error": "server.conf:3: unknown key"}' >reload.answer
    refused 1 "server.conf:3: unknown key" reload --control socket
}

test_events_appear_as_they_happen() {
    mkfifo events.answer
    start_daemon
    dtlsvpn events --control socket >out &
    local reader=$! event='{"time": 1700000000.25, "event": "connected", "peer": "server"}'
    {
        echo "$event"
        eventually grep -q connected out
    } >events.answer
    wait "$reader"
    same "$(<out)" "$event"
}

test_watch_prints_snapshots_and_outlives_the_daemon() {
    client_status
    start_daemon
    dtlsvpn status --control socket --watch --json >out 2>err &
    eventually grep -qs '"up"' out
    stop_daemon
    eventually grep -q "no daemon is running" err
    client_status '.peers[0].state = "stalled"'
    start_daemon
    eventually grep -q '"stalled"' out
}

test_watch_redraws_a_terminal_and_gives_it_back() {
    needs script
    client_status
    start_daemon
    cat >session.sh <<'END'
stty rows 20 cols 100
tty >terminal
stty -g >before
sh -c 'echo $$ >viewer; exec dtlsvpn status --control socket --watch'
echo $? >result
stty -g >after
END
    mkfifo keyboard
    TERM=xterm script -qfc 'sh session.sh' /dev/null <>keyboard >screen &
    local session=$!
    eventually grep -qs 'last 27 s' screen
    eventually grep -q 'rtt  20ms .*==' screen
    stty -F "$(<terminal)" cols 120
    eventually grep -q 'last 37 s' screen
    stop_daemon
    eventually grep -q 'no daemon is running' screen
    client_status '.peers[0].state = "stalled"'
    start_daemon
    eventually grep -q stalled screen
    kill -INT "$(<viewer)"
    wait "$session"
    same "$(<result) $(<after)" "0 $(<before)"
    [[ $(<screen) == $'\e[?1049h'*$'\e[?25h\e[?1049l' ]]
}

test_watch_draws_blocks_in_a_utf8_locale_and_can_do_without_colour() {
    needs script
    client_status
    start_daemon
    mkfifo keyboard
    # shellcheck disable=SC2016 # for the shell that script starts
    LC_ALL=C.UTF-8 NO_COLOR=1 TERM=xterm script -qfc \
        'echo $$ >viewer; exec dtlsvpn status --control socket --watch' /dev/null <>keyboard >screen &
    eventually grep -qs '▁' screen
    kill "$(<viewer)"
    wait "$!"
    same "$(grep -c $'\e\\[[0-9]*m' screen)" 0
}

# In a subshell, so that the first command to fail ends the test and its background programs.
run_test() (
    set -eE
    needs jq
    folder=$(mktemp -d)
    trap 'jobs -pr | xargs -r kill || true; rm -rf "$folder"' EXIT
    trap 'echo "failed at line $LINENO: $BASH_COMMAND" >&2' ERR
    cd "$folder"
    "$1"
)

main() {
    local name output status behaviour verdict=$EXIT_SKIP
    for name in $(compgen -A function test_); do
        output=$(run_test "$name" 2>&1)
        status=$? behaviour=$(tr _ ' ' <<<"${name#test_}")
        if ((status == EXIT_SKIP)); then
            echo "ok - $behaviour # SKIP ${output##*$'\n'}"
        elif ((status == 0)); then
            echo "ok - $behaviour"
            verdict=$((verdict == 1))
        else
            echo "not ok - $behaviour"
            echo "# ${output//$'\n'/$'\n'# }"
            verdict=1
        fi
    done
    return "$verdict"
}

main
