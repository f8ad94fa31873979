#!/usr/bin/env bash
# What is installed beside the programs: the systemd unit, bash completion and the examples.
. "$(dirname "$0")/common.sh"

TOP=$(realpath "$LAB_SOURCE/../..")
readonly UNIT=$LAB_DIR/usr/lib/systemd/system/dtlsvpnd@.service

# The unit as it is installed, but for the programs of this build and files in the lab.
install_unit() {
    mkdir -p "$(dirname "$UNIT")" etc/dtlsvpn
    sed -e "s|@sbindir@|$BUILD_DIR|; s|@sysconfdir@|$LAB_DIR/etc|; s|@runstatedir@|/run|" \
        "$TOP/src/share/dtlsvpnd@.service.in" >"$UNIT"
}

# verifies: it warns of some mistakes, and yet succeeds.
verifies() {
    systemd-analyze verify --man=no "${UNIT/@/@laptop}" >verify.log 2>&1 && not logged verify dtlsvpn
}

test_unit_and_its_drop_ins_pass_verification() {
    local drop_in
    needs systemd-analyze
    install_unit
    expect verifies
    mkdir "$UNIT.d"
    for drop_in in "$TOP"/doc/examples/*.drop-in; do
        cp "$drop_in" "$UNIT.d/example.conf"
        expect verifies
    done
    echo 'NoSuchSetting=yes' >>"$UNIT.d/example.conf"
    expect not verifies
}

test_metrics_units_pass_verification_and_listen_on_loopback() {
    local unit
    needs systemd-analyze
    for unit in dtlsvpn-metrics{.socket,@.service}; do
        sed "s|@bindir@|$BUILD_DIR|" "$TOP/src/share/$unit.in" >"$unit"
    done
    systemd-analyze verify --man=no ./dtlsvpn-metrics{.socket,@0.service} >verify.log 2>&1
    expect not logged verify dtlsvpn
    expect test "$(grep ^Listen dtlsvpn-metrics.socket)" = ListenStream=127.0.0.1:9433
}

test_units_capabilities_are_enough() {
    local host kept
    install_unit
    kept=$(sed -n 's/^CapabilityBoundingSet=//p' "$UNIT" | grep -o 'CAP_[A-Z_]*' | sed 's/CAP_/,+/' |
        tr -d '\n' | tr '[:upper:]' '[:lower:]')
    direct_network
    tunnel_init --nat --endpoint "$SERVER:443"
    tunnel_add client
    for host in server/server client; do
        start "${host#*/}" "${host#*/}" setpriv --no-new-privs --bounding-set "-all$kept" \
            dtlsvpnd --control "${host#*/}.sock" --set control-group=root "$host.conf"
    done
    await_tunnel
    expect prints '^1$' on server sysctl -n net.ipv4.conf.eth0.forwarding
    expect not logged server 'warning|cannot'
    expect not logged client 'warning|cannot'
    kill -STOP "$(worker_of client)" # so that only a signal can end it
    crash_daemon client
}

test_examples_are_valid_and_their_hook_runs() {
    local end
    needs openssl
    cp -r "$TOP/doc/examples" .
    chmod u+w examples
    mkdir examples/clients
    for end in server router; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=- \
            -out "examples/$end.crt" -keyout "examples/$end.key" 2>>setup.log
        expect prints '^A valid' dtlsvpnd --check --allow-hooks "examples/$end.conf"
    done
    direct_network
    tunnel_up --set on-up=examples/log-hook
    wait_for logged client "^server is up, at $SERVER:4433; the client has $TUNNEL_CLIENT"
}

# offers WORD...: what Tab offers at the end of that line, sorted.
offers() {
    # shellcheck disable=SC2034 # for _dtlsvpn
    local COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
    # shellcheck source=../../src/share/completion.bash
    . "$TOP/src/share/completion.bash"
    _dtlsvpn "$1" "${@: -1}" "${@: -2:1}" || true
    printf '%s\n' "${COMPREPLY[@]}" | sort | paste -sd ' '
}

# offers_are WORDS WORD...
offers_are() {
    [[ $(offers "${@:2}") == "$1" ]] || fail "for '${*:2}' it offers '$(offers "${@:2}")'"
}

# offers_every_option PROGRAM [COMMAND]: each that the help names before its examples.
offers_every_option() {
    local option offered
    offered=" $(offers "$@" -) "
    for option in $("$@" --help | sed '/^Example/,$d' | grep -Eo '^ +(-\w, )?--[a-z-]+|\[--[a-z-]+' |
        grep -Eo -- '--[a-z-]+') --help; do
        [[ $offered == *" $option "* ]] || fail "$* does not offer $option"
    done
}

test_completion_knows_every_command_and_option() {
    needs dtlsvpn-trace
    local command program commands=(accept add balancer bypass doctor down events forward import init list
        metrics portal profiles reload request revoke rotate run seal status unseal)
    offers_are "${commands[*]}" dtlsvpn ''
    for command in "${commands[@]}"; do
        offers_every_option dtlsvpn "$command"
    done
    for program in dtlsvpn{,d,-ping,-trace}; do
        offers_every_option "$program"
    done
    offers_are --watch dtlsvpn status --w
    offers_are '' dtlsvpn list --w
}

test_completion_knows_what_kind_of_value_follows() {
    needs dtlsvpn-trace
    dtlsvpn init --dir site --endpoint "$SERVER"
    dtlsvpn add laptop --dir site --output 'site one.conf'
    touch "site/clients/\$(touch ran).conf"
    offers_are "\$(touch ran) laptop" dtlsvpn revoke --dir site ''
    offers_are laptop dtlsvpn --dir = site revoke l
    expect test ! -e ran
    offers_are site dtlsvpn list --dir si
    offers_are site dtlsvpn list --dir = si
    offers_are 'site site one.conf' dtlsvpn add phone --output si
    offers_are 'site site one.conf' dtlsvpn accept si
    offers_are 'site site one.conf' dtlsvpn import si
    install -D /dev/null own/dtlsvpn/work.conf
    XDG_CONFIG_HOME=own offers_are work dtlsvpn run w
    offers_are udp/ dtlsvpn forward work -L u
    offers_are sctp/ dtlsvpn forward work --remote s
    offers_are 'site site one.conf' dtlsvpn doctor si
    offers_are 'site site one.conf' dtlsvpnd --check si
    offers_are 'site site one.conf' dtlsvpn-trace -r si
    offers_are 'modern multitls' dtlsvpn init --suites m
    offers_are lo dtlsvpn-ping -I lo
    offers_are both dtlsvpn-ping --transport b
    offers_are dtlsvpn-trace dtlsvpn bypass -- dtlsvpn-trac
    offers_are '' dtlsvpn add si
    offers_are '' dtlsvpn init --endpoint si
}

run_tests "$@"
