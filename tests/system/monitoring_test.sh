#!/usr/bin/env bash
# The metrics over HTTP, the alert rules and the dashboard, with a real Prometheus.
. "$(dirname "$0")/authority.sh"

TOP=$(realpath "$LAB_SOURCE/../..")
readonly SHARE=$TOP/src/share UNPACKED=${UNPACKED:-$TOP/build/unpacked}
readonly ADDRESS=127.0.0.1:9433 API=http://127.0.0.1:9090/api/v1

needs_prometheus() {
    PATH=$UNPACKED/prometheus/usr/bin:$PATH
    needs prometheus promtool curl
}

# The sockets are in their default folder, and no unit is enabled.
private_host() {
    private_defaults
    make_private /etc/systemd/system
    mkdir -p /etc/systemd/system/multi-user.target.wants
}

# enable_unit PROFILE
enable_unit() {
    touch "/etc/systemd/system/multi-user.target.wants/dtlsvpnd@$1.service"
}

# With the units' own address, command and capabilities.
serve_as_the_units_do() {
    local command kept
    needs systemd-socket-activate
    read -ra command < <(sed -n 's|^ExecStart=@bindir@/||p' "$SHARE/dtlsvpn-metrics@.service.in")
    kept=$(sed -n '/^CapabilityBoundingSet=/{s/.*=//; s/ *CAP_/,+/gp}' "$SHARE/dtlsvpn-metrics@.service.in")
    spawn exporter server systemd-socket-activate --accept --inetd \
        --listen "$(sed -n 's/^ListenStream=//p' "$SHARE/dtlsvpn-metrics.socket.in")" \
        --setenv "ASAN_OPTIONS=$ASAN_OPTIONS" --setenv "PATH=$PATH" \
        setpriv --no-new-privs --bounding-set "-all${kept,,}" "${command[@]}"
    wait_for listens server "${ADDRESS#*:}"
}

# By the manual's command for a host without systemd.
serve_with_socat() {
    needs socat
    spawn exporter server sh -c "exec $(grep '^socat ' "$TOP/doc/monitoring.md")"
    wait_for listens server "${ADDRESS#*:}"
}

scrape() {
    on server curl -fsS "http://$ADDRESS/metrics"
}

# has_samples LINE...: whether one scrape has them all. It stays in the file `scraped`.
has_samples() {
    local line
    scrape >scraped || return
    for line; do
        grep -Fqx -- "$line" scraped || { echo "it lacks $line" >&2 && return 1; }
    done
}

# expires_at FILE: of a certificate or a CRL, by OpenSSL's account.
expires_at() {
    local command=(x509 -enddate)
    [[ $1 != *.crl ]] || command=(crl -nextupdate)
    date +%s -d "$(openssl "${command[@]}" -noout -in "$1" | cut -d = -f 2)"
}

# expiry_sample PROFILE KIND SUBJECT FILE
expiry_sample() {
    printf 'dtlsvpn_certificate_expiry_timestamp_seconds{%s,layer="1",kind="%s",subject="%s"} %s' \
        "profile=\"$1\"" "$2" "$3" "$(expires_at "$4")"
}

# The shipped configuration and rules, with the waits taken out.
start_prometheus() {
    sed 's/_interval: .*/_interval: 500ms/' "$SHARE/prometheus.yml" >prometheus.yml
    sed '/^ *for:/d' "$SHARE/alerts.yml" >alerts.yml
    start prometheus server prometheus --config.file=prometheus.yml --storage.tsdb.path=data \
        --web.listen-address=127.0.0.1:9090
}

# yields QUERY [FILTER]: whether it has results, and a jq condition holds for the array of their labels.
yields() {
    on server curl -sS "$API/query" --data-urlencode "query=$1" |
        jq -e "debug | [.data.result[]?.metric] | length > 0 and (${2:-true})"
}

# fires ALERT [MATCHER]
fires() {
    yields "ALERTS{alertstate=\"firing\", alertname=\"$1\", ${2:-}}"
}

# Each query, and after a tab the labels that its panel shows. The variables stand at "All", and
# what is idle is not left out.
dashboard_queries() {
    jq -r '(.panels[] | [.transformations[]?.options.include.names[]?] as $columns | .targets[]? |
            [.expr, $columns - ["Value"] + [.legendFormat // "" | scan("{{(\\w+)}}")[]]]),
        (.templating.list[].query | capture("^label_values\\((?<expr>.*), (?<label>\\w+)\\)$") |
            [.expr, [.label]]) |
        "\(.[0])\t\(.[1])" | gsub("\\$__rate_interval"; "1m") |
        gsub("\\$(instance|profile|peer)"; ".*") | gsub(" > 0"; "")' "$SHARE/dashboard.json"
}

expect_rules_and_dashboard_to_find_their_series() {
    local query labels
    grep -Eo 'dtlsvpn_[a-z_]+(\{[^}]*\})?' "$SHARE/alerts.yml" | sort -u >selectors
    while read -r query; do
        wait_for yields "$query"
    done <selectors
    dashboard_queries >queries
    expect test "$(wc -l <queries)" -gt "$(grep -c '"expr"' "$SHARE/dashboard.json")"
    while IFS=$'\t' read -r query labels; do
        wait_for yields "$query" "all($labels - keys == [])"
    done <queries
}

test_each_alert_fires_and_stays_quiet() {
    local alert
    needs_prometheus
    expect promtool check config "$SHARE/prometheus.yml"
    expect promtool check rules "$SHARE/alerts.yml"
    expect promtool test rules "$TOP/tests/system/alerts_test.yml"
    sed -n 's/^ *- alert: Dtlsvpn//p' "$SHARE/alerts.yml" >alerts
    expect test -s alerts
    while read -r alert; do
        expect grep -q "alertname=\"Dtlsvpn$alert\"" "$TOP/tests/system/alerts_test.yml"
        expect grep -q "^| .$alert. |" "$TOP/doc/monitoring.md"
    done <alerts
}

test_prometheus_scrapes_both_ends_and_sees_the_server_stop() {
    needs_prometheus
    private_host
    direct_network
    serve_as_the_units_do
    start_prometheus
    new_ca site
    site_init
    enrol client
    enrol away
    sed -i '1i expires = 2099-01-01' server/clients/client.conf
    enable_unit server
    start server server dtlsvpnd server/server.conf
    start away client dtlsvpnd away.conf
    wait_for reaches client "$TUNNEL_SERVER"
    stop away
    start client client dtlsvpnd --set 'quota=eth0 1GB/month' client.conf
    wait_for has_samples 'dtlsvpn_peer_up{profile="server",peer="client"} 1'
    expect has_samples "$(expiry_sample server own "CN=$SERVER_NAME" vpn.crt)" \
        "$(expiry_sample server ca CN=site site.crt)" "$(expiry_sample server crl CN=site site.crl)" \
        "$(expiry_sample client own CN=client client.crt)" \
        "dtlsvpn_peer_certificate_expiry_timestamp_seconds{profile=\"server\",peer=\"away\"} $(expires_at away.crt)" \
        "dtlsvpn_build_info{profile=\"server\",version=\"$(dtlsvpnd --version | cut -d ' ' -f 2)\"} 1"
    expect promtool check metrics <scraped
    expect_rules_and_dashboard_to_find_their_series
    wait_for yields 'absent(ALERTS)'

    publish_crl site -crl_lastupdate 20200101000000Z
    wait_for fires DtlsvpnCertificateExpiring 'kind="crl"'
    stop server
    wait_for fires DtlsvpnDown 'profile="server"'
    expect yields '{profile="server", __name__=~"dtlsvpn_.*"}' 'map(.__name__) == ["dtlsvpn_up"]'
    expect not fires DtlsvpnDown 'profile="client"'
    expect not logged prometheus 'level=(warn|error).*(scrape|rule) manager'
    # SIGPIPE, from a scrape that has timed out on a busy machine, is no fault.
    expect not grep -P 'died with code (?!0$|13$)' exporter.log
}

test_reloads_refusals_and_odd_names_reach_the_metrics() {
    local odd=$'a"} 1\n\\ \xff'
    needs_prometheus
    private_host
    direct_network
    serve_with_socat
    expect has_samples 'dtlsvpn_up 0'
    enable_unit spare

    new_ca site
    new_request vpn 'Büro "1"\\ {x}'
    sign site server vpn
    cp site.crt old.crt
    run_ca site -selfsign -extensions authority -days 2000 -in site/ca.csr -out renewed.crt
    cat renewed.crt old.crt >site.crt
    site_init
    enrol client
    mv client.conf "$odd.conf"
    rm server/clients/client.conf
    start server server dtlsvpnd server/server.conf
    wait_for has_samples 'dtlsvpn_failed_handshakes_total{profile="server"} 0' \
        'dtlsvpn_reload_failed{profile="server"} 0' 'dtlsvpn_up{profile="spare"} 0' \
        "$(expiry_sample server ca CN=site renewed.crt)"
    start client client dtlsvpnd "$odd.conf"
    wait_for prints '^dtlsvpn_failed_handshakes_total\{profile="server"\} [1-9]' scrape
    wait_for has_samples 'dtlsvpn_up{profile="a\"} 1\n\\ ?"} 1'
    expect promtool check metrics <scraped
    expect test -z "$(sed 's/ [^ ]*$//' scraped | sort | uniq -d | grep -v '^#')"
    on server dtlsvpn metrics | expect promtool check metrics
    on client dtlsvpn metrics | expect promtool check metrics

    sed -i '1i interface = other0' server/server.conf
    on server dtlsvpn reload
    echo 'a mistake' >>server/server.conf
    expect not on server dtlsvpn reload
    expect has_samples 'dtlsvpn_'{reload_failed,restart_needed}'{profile="server"} 1'
    sed -i '1d; $d' server/server.conf
    on server dtlsvpn reload
    expect has_samples 'dtlsvpn_'{reload_failed,restart_needed}'{profile="server"} 0'

    kill -STOP "$(worker_of client)"
    wait_for has_samples 'dtlsvpn_up{profile="a\"} 1\n\\ ?"} 0' 'dtlsvpn_up{profile="server"} 1'
    kill -CONT "$(worker_of client)"
}

# answers REGEX REQUEST [ARGUMENT...]
answers() {
    prints "$1" dtlsvpn metrics --http "${@:3}" < <(printf '%b' "$2")
}

# scrapes_two_sockets REQUEST
scrapes_two_sockets() {
    (($(printf '%b' "$1" | dtlsvpn metrics --http | grep -c '^dtlsvpn_up{profile="/.*sock"} 1') == 2))
}

test_a_request_is_read_without_privilege_and_gets_only_metrics() {
    local get='GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n' host
    private_host
    direct_network
    tunnel_init
    for host in server client; do
        start "$host" "$host" dtlsvpnd server/server.conf
    done
    wait_for scrapes_two_sockets "$get"
    expect answers '^dtlsvpn_up\{profile="work"\} 0' "$get" work
    expect answers '^dtlsvpn_up\{profile="gone.sock"\} 0' "$get" --control gone.sock
    expect answers '^HTTP/1.1 200' 'GET /metrics?a=b HTTP/1.0\n\n'
    expect answers '^HTTP/1.1 404' 'GET /metrics2 HTTP/1.1\r\n\r\n'
    expect answers '^HTTP/1.1 404' 'down\n\n'
    expect answers '^HTTP/1.1 400' 'GET /metrics HTTP/1.1\r\n'
    expect answers '^HTTP/1.1 400' "GET /metrics HTTP/1.1\r\nA: $(printf '%9000s' '')\r\n\r\n"
    expect prints '^HTTP/1.1 400' dtlsvpn metrics --http </dev/null

    mkfifo request
    spawn scrape - sh -c 'exec dtlsvpn metrics --http <request'
    exec 3>request
    wait_for not grep -Fx "$(grep Seccomp_filters /proc/self/status)" "/proc/${PID[scrape]}/status"
    expect grep -q '^CapPrm:.0*$' "/proc/${PID[scrape]}/status"
    expect test -z "$(find "/proc/${PID[scrape]}/fd" -lname 'socket:*' -not -name '[012]')"
    printf '%b' "$get" >&3
    finish scrape
    expect logged scrape '^HTTP/1.1 200'
}

run_tests "$@"
