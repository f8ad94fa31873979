#!/usr/bin/env bash
# A network whose only way out is an HTTP proxy, and that proxy's password.
. "$(dirname "$0")/unpacked.sh"

readonly PROXY=$GATEWAY:3128
# Each password has $MARK in it. tinyproxy's configuration takes no punctuation.
readonly MARK=Zq7secret
readonly ODD_PASSWORD="p@ss:$MARK#1 5%" ODD_ESCAPED="p%40ss%3A$MARK%231%205%25"

# The client has no route but to its own network, where the router is the proxy.
proxy_only_network() {
    nat_network
    ip -n client -4 route flush default
    ip -n client -6 route flush default
    black_hole router
}

# start_tinyproxy ROUTER
start_tinyproxy() {
    needs tinyproxy
    printf '%s\n' 'Port 3128' "Listen $GATEWAY" 'ConnectPort 4433' "BasicAuth alice $MARK" \
        >tinyproxy.conf
    serve proxy "$1" 3128 tinyproxy -d -c tinyproxy.conf
}

# Started as root, squid would become a user that a lab may lack, or that cannot read the package.
start_squid() {
    needs openssl
    needs_unpacked squid squid-common
    local share=$UNPACKED/squid-common/usr/share/squid
    make_private /dev/shm
    echo "alice:$(openssl passwd -apr1 "$ODD_PASSWORD")" >passwords
    cat >squid.conf <<CONFIG
http_port $PROXY
auth_param basic program $UNPACKED/squid/usr/lib/squid/basic_ncsa_auth $LAB_DIR/passwords
acl vpn_port port 4433
acl known proxy_auth REQUIRED
http_access deny !vpn_port
http_access allow known
visible_hostname proxy.test
dns_nameservers 127.0.0.1
mime_table $share/mime.conf
icon_directory $share/icons
error_directory $LAB_DIR
err_page_stylesheet none
unlinkd_program /bin/cat
pinger_enable off
pid_filename none
access_log none
cache_log /dev/null
netdb_filename none
max_filedescriptors 256
CONFIG
    serve proxy router 3128 unshare --map-user=1 --map-group=1 squid -N -d 1 -f squid.conf
}

# start_client PROXY [OPTION...]: with that line in its profile.
start_client() {
    sed -i '/^proxy =/d' client.conf
    { echo "proxy = $1" && cat client.conf; } >edited.conf
    cat edited.conf >client.conf
    tunnel_start client --verbose "${@:2}"
    watch_events client
}

# tells COMMAND...: keeps what it prints, for `expect_no_password`.
tells() {
    "$@" &>>told.log </dev/null
}

stop_client() {
    tells control client status
    tells control client status --json
    tells control client metrics
    stop client
    crash client-events
}

# expect_refusal REGEX PROXY [OPTION...]
expect_refusal() {
    start_client "${@:2}"
    wait_for prints "$1" control client status
    stop_client
}

# expect_no_password USER:PASSWORD...: in anything that our programs have printed.
expect_no_password() {
    local each forms=(-e "$MARK")
    for each; do
        forms+=(-e "$(printf %s "$each" | base64 -w 0 | tr -d =)")
    done
    expect not grep -F "${forms[@]}" --exclude='proxy*.log' -- *.log
}

expect_tunnel_through_the_proxy() {
    await_tunnel
    expect active_path_is client ".transport == \"tcp\" and .remote == \"$PROXY\""
    expect transfers client server "$TUNNEL_SERVER"
    expect transfers server client "$TUNNEL_CLIENT"
}

# expect_refusals CREDENTIALS: the right ones.
expect_refusals() {
    expect_refusal 'the proxy wants a password \(407\)' "http://$PROXY"
    expect_refusal 'the proxy refuses the user and password' "http://alice:wrong$MARK@$PROXY"
    expect_refusal 'the proxy forbids a connection to port 22 \(403\)' "http://$1@$PROXY" \
        --set tcp-port=22
}

test_tinyproxy_carries_the_tunnel_and_each_refusal_is_named() {
    proxy_only_network
    start_tinyproxy router
    tunnel_files
    tunnel_start server
    expect_refusals "alice:$MARK"
    start_client "http://alice:$MARK@$PROXY"
    expect_tunnel_through_the_proxy
    stop server
    wait_for logged client-events disconnected
    wait_for prints "the proxy cannot reach $SERVER at port 4433" control client status
    stop_client
    expect_no_password "alice:$MARK" "alice:wrong$MARK"
}

test_squid_carries_the_tunnel_with_an_odd_password_and_each_refusal_is_named() {
    proxy_only_network
    start_squid
    tunnel_files
    tunnel_start server
    expect_refusals "alice:$ODD_ESCAPED"
    start_client "http://alice:$ODD_ESCAPED@$PROXY"
    expect_tunnel_through_the_proxy
    stop_client
    start_client "http://alice:$ODD_PASSWORD@$PROXY"
    await_tunnel
    stop_client
    expect_no_password "alice:$ODD_PASSWORD" "alice:wrong$MARK"
}

test_full_tunnel_goes_through_the_proxy_which_no_other_program_reaches() {
    needs socat
    wide_network
    black_hole cable
    black_hole wifi
    start_tinyproxy cable
    remember_client
    full_tunnel_up --set "proxy=http://alice:$MARK@$PROXY" --set exclude=wlan0
    expect reaches_far
    local port
    port=$(active_path client local)
    count other cable prerouting iifname lan ip protocol tcp tcp sport != "${port##*:}"
    expect not on client socat -u /dev/null "TCP:$PROXY,so-bindtodevice=eth0,connect-timeout=0.2"
    expect not has_counted other cable
    stop client
    expect is_restored client
}

# with_line LINE: writes a profile `typed.conf` that begins with it.
with_line() {
    (umask 077 && { echo "$1" && cat client.conf; } >typed.conf)
}

test_password_is_in_no_check_no_import_and_no_complaint() {
    direct_network
    tunnel_files
    local url="http://alice:$MARK@$PROXY" line
    with_line "proxy = $url"
    tells dtlsvpnd --check --verbose typed.conf
    tells dtlsvpn import --dir imported typed.conf
    expect logged told "$PROXY"
    rm -r imported

    for line in "proxy $url" "proxi = $url" "http_proxy=$url" "$url" "[$url]" \
        "proxy = http://alice:$MARK@$GATEWAY" "proxy = socks5://alice:$MARK@$PROXY" \
        "proxy = http://alice:$MARK" "proxy = http://alice:$MARK:$PROXY" "proxy = $MARK@$PROXY" \
        "proxy = http://alice:$MARK=x@[$PROXY" "proxy http://alice:$MARK=x@$PROXY" \
        "proxi = http://alice:$MARK #1@$PROXY" "proxy = http://alice:$MARK #1@$PROXY" \
        "proxy = $url"$'\n'"proxy = $url" \
        "endpoint = $url" "tcp-port = $url" "sni = alice:$MARK@$PROXY"; do
        with_line "$line"
        expect not tells dtlsvpnd --check typed.conf
        expect not tells dtlsvpn import --dir imported typed.conf
        tells dtlsvpnd --check --set "$line" client.conf || true
    done
    expect_no_password "alice:$MARK"
}

test_each_endpoint_is_tried_although_the_proxy_has_two_routes() {
    two_link_network
    tunnel_files --endpoint "203.0.113.254" --endpoint "$SERVER"
    tunnel_start server
    printf '%s\n' 'Port 3128' "Listen $SERVER" 'ConnectPort 4433' >tinyproxy.conf
    serve proxy server 3128 tinyproxy -d -c tinyproxy.conf
    start_client "http://$SERVER:3128" --set transport=tcp
    await_tunnel
}

test_client_looks_up_the_proxy_and_leaves_the_servers_name_to_it() {
    needs dnsmasq
    proxy_only_network
    private_etc
    start dns router dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-queries \
        --local=/test/ "--host-record=proxy.test,$GATEWAY" "--host-record=$SERVER_NAME,$SERVER"
    wait_for logged dns started
    start_tinyproxy router
    tunnel_init --endpoint "$SERVER_NAME"
    tunnel_add client --full-tunnel
    tunnel_start server
    start_client "http://alice:$MARK@proxy.test:3128" --set transport=tcp
    expect_tunnel_through_the_proxy
    expect logged dns "query.* $SERVER_NAME from $GATEWAY"
    expect not logged dns "query.* $SERVER_NAME from 192\.168\.1\.2"
}

run_tests "$@"
