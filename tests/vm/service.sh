# shellcheck shell=bash
# The package and its units. Both ends run as units, dtlsvpnd@server and dtlsvpnd@client, and the one
# that is not the guest's own runs in its test host's namespace.

# install_package [FILE]
install_package() {
    dpkg --install "$SHARED/${1:-dtlsvpn.deb}"
}

# In place of the lab's: the units have the default control sockets.
control() {
    on "$1" dtlsvpn "${@:2}"
}

# set_up_server [OPTION OF INIT...]: the endpoint is $ENDPOINT, by default $SERVER.
set_up_server() {
    local host=server
    [[ $GUEST != server ]] || host=client
    mkdir "/etc/systemd/system/dtlsvpnd@$host.service.d"
    printf '%s\n' '[Service]' "NetworkNamespacePath=/run/netns/$host" \
        >"/etc/systemd/system/dtlsvpnd@$host.service.d/host.conf"
    on server dtlsvpn init --endpoint "${ENDPOINT:-$SERVER}" --network 10.77.0.0/16 \
        --network fd77::/64 --nat "$@" >>setup.log 2>&1
}

# set_up_client [OPTION OF ADD...]
set_up_client() {
    on server dtlsvpn add client --output /etc/dtlsvpn/client.conf "$@" >>setup.log 2>&1
}

# profile_says 'KEY = VALUE'
profile_says() {
    sed -i -e "1i $1" -e "/^${1%% *} *=/d" /etc/dtlsvpn/client.conf
}

# Installs the package, and sets up a full tunnel with a name server. Only the server runs.
set_up_full_tunnel() {
    install_package "$@"
    set_up_server --dns "$FAR"
    set_up_client --full-tunnel
    systemctl start dtlsvpnd@server
}

# start_client: until its full tunnel carries both IP versions.
start_client() {
    systemctl start dtlsvpnd@client
    await_full_tunnel
}

await_full_tunnel() {
    await_tunnel
    wait_for prints 'dev dtlsvpn' ip -n client route get "$FAR"
    wait_for reaches_far_host
}

# unit_property HOST PROPERTY
unit_property() {
    systemctl show --value --property "$2" "dtlsvpnd@$1"
}

# journal_of HOST [OPTION...]
journal_of() {
    journalctl --sync
    journalctl --boot --output cat --unit "dtlsvpnd@$1" "${@:2}"
}

# expect_handover TO COMMAND...: the command ends the active path. All talks go on, and nothing leaks.
expect_handover() {
    wait_for path_works "$1"
    "${@:2}"
    wait_for path_is "$1" active
    expect_undisturbed
}

expect_undisturbed() {
    expect_talks_go_on
    expect_no_leak
    expect test "$(unit_property client NRestarts)$(unit_property server NRestarts)" = 00
}
