#!/usr/bin/env bash
# TCP as a path through other people's programs: middleboxes, and web servers that share port 443.
. "$(dirname "$0")/unpacked.sh"

readonly SITE=www.site.test

# make_certificate NAME: in NAME.pem, with its key.
make_certificate() {
    needs openssl
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$1" \
        -keyout "$1.key" -out "$1.pem" 2>>setup.log
    cat "$1.key" >>"$1.pem"
}

# The router forwards nothing, and gives all TCP to whoever has its own port 3129.
intercepting_network() {
    nat_network
    black_hole router
    on router nft "add chain inet router divert { type nat hook prerouting priority dstnat; };" \
        "add rule inet router divert iifname lan meta l4proto tcp redirect to :3129"
}

expect_working_tunnel() {
    await_tunnel
    await_transport tcp
    expect transfers client server "$TUNNEL_SERVER"
    expect transfers server client "$TUNNEL_CLIENT"
}

# start_haproxy HOST PORT: with the configuration on standard input.
start_haproxy() {
    needs_unpacked haproxy
    printf '%s\n' global 'maxconn 100' 'nbthread 1' "$(cat)" >haproxy.cfg
    serve haproxy "$@" haproxy -db -f haproxy.cfg
}

test_middlebox_that_allows_only_real_tls_lets_the_tunnel_through() {
    needs socat
    intercepting_network
    start_haproxy router 3129 <<CONFIG
listen only-tls
    mode tcp
    bind :3129
    timeout connect 30s
    timeout client 2m
    timeout server 2m
    tcp-request inspect-delay 30s
    tcp-request content reject unless { req.ssl_hello_type 1 }
    tcp-response inspect-delay 30s
    tcp-response content reject unless { res.ssl_hello_type 2 }
    server vpn $SERVER:4433
CONFIG
    tunnel_files
    tunnel_start server
    count calls server input tcp dport 4433
    on client socat - "TCP:$SERVER:4433" <<<'this is not a ClientHello' &>>setup.log || true
    expect not has_counted calls server
    tunnel_start client
    expect_working_tunnel
}

test_middlebox_that_intercepts_tls_carries_the_tunnel_and_cannot_read_it() {
    needs socat
    intercepting_network
    make_certificate middlebox
    serve middlebox router 3129 socat -r intercepted \
        OPENSSL-LISTEN:3129,fork,cert=middlebox.pem,verify=0 "OPENSSL:$SERVER:4433,verify=0"
    tunnel_files
    tunnel_start server
    tunnel_start client
    expect_working_tunnel
    wait_for reaches client "$TUNNEL_SERVER" -s 500 -p "$(printf secret | od -An -tx1 | tr -d ' ')"
    expect test "$(stat -c %s intercepted)" -gt 2000000
    expect not grep -q secretsecret intercepted
}

# start_nginx PORT: a web site on 127.0.0.1:4443, and the configuration on standard input.
start_nginx() {
    needs curl
    needs_unpacked nginx libnginx-mod-stream
    make_certificate "$SITE"
    cat >nginx.conf <<CONFIG
load_module $UNPACKED/libnginx-mod-stream/usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
master_process off;
user root;
pid nginx.pid;
events {}
http {
    access_log off;
    $(printf '%s_temp_path temp; ' client_body proxy fastcgi uwsgi scgi)
    server {
        listen 127.0.0.1:4443 ssl;
        ssl_certificate $SITE.pem;
        ssl_certificate_key $SITE.pem;
        return 200 "the web site";
    }
}
$(cat)
CONFIG
    serve nginx server "$1" nginx -e stderr -p "$LAB_DIR" -c nginx.conf
}

# share_port [OPTION OF INIT...]: starts a server behind port 443, and writes its client's profile.
share_port() {
    tunnel_init "$@"
    sed -i '/^tcp-port/d' server/server.conf
    sed -i '1i tcp-port = 443\ntcp-listen = 127.0.0.1:8443' server/server.conf
    tunnel_add client
    tunnel_start server
}

expect_tunnel_beside_the_web_site() {
    expect_working_tunnel
    expect active_path_is server '.remote | startswith("127.0.0.1:")'
    expect prints 'the web site' on client curl -sS --noproxy '*' --cacert "$SITE.pem" \
        --resolve "$SITE:443:$SERVER" "https://$SITE/"
}

test_nginx_shares_port_443_by_the_name_of_the_endpoint() {
    nat_network
    on server nft "add table inet filter;" \
        "add chain inet filter input { type filter hook input priority filter; };" \
        "add rule inet filter input iifname != lo th dport { 4433, 8443 } drop"
    private_etc
    echo "$SERVER $SERVER_NAME" >>etc/hosts
    start_nginx 443 <<CONFIG
stream {
    map \$ssl_preread_server_name \$backend {
        $SERVER_NAME 127.0.0.1:8443;
        default 127.0.0.1:4443;
    }
    server {
        listen 443;
        listen [::]:443;
        ssl_preread on;
        proxy_pass \$backend;
    }
}
CONFIG
    share_port --endpoint "$SERVER_NAME"
    tunnel_start client
    expect_tunnel_beside_the_web_site
    wait_for logged server 'seems to drop UDP port 4433'
    expect not logged server 'seems to drop TCP'
}

test_haproxy_shares_port_443_by_the_profiles_sni() {
    nat_network
    block_udp router
    start_nginx 4443 </dev/null
    start_haproxy server 443 <<CONFIG
defaults
    mode tcp
    timeout connect 5s
    timeout client 10m
    timeout server 10m
frontend https
    bind :::443 v4v6
    tcp-request inspect-delay 5s
    tcp-request content accept if { req.ssl_hello_type 1 }
    use_backend vpn if { req.ssl_sni -i $SERVER_NAME }
    default_backend web
backend vpn
    server dtlsvpnd 127.0.0.1:8443
backend web
    server site 127.0.0.1:4443
CONFIG
    share_port
    tunnel_start client
    wait_for logged client '\(TCP.*:443\) is down' # it has met the web site
    stop client
    tunnel_start client --set "sni=$SERVER_NAME"
    expect_tunnel_beside_the_web_site
}

run_tests "$@"
