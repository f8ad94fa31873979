#!/usr/bin/env bash
# Installs dtlsvpn as users do, over private copies of the system's folders, hides the source tree,
# and makes a tunnel with the four commands. tools/check runs the first two, and names a finished
# package in $PACKAGE.
. "$(dirname "$0")/common.sh"

TOP=$(realpath "$LAB_SOURCE/../..")

private_system() {
    local folder
    setpriv --reuid nobody --clear-groups true || skip "installing takes the real root"
    for folder in /usr /etc /var; do
        overlay "$folder"
        is_private "$folder" || skip "cannot make $folder private"
    done
    # Away from any installation of this machine's own.
    make_private /etc/dtlsvpn
    make_private /usr/local/etc
    make_private /usr/local/var
}

# four_commands PREFIX
four_commands() {
    local guide
    mount -t tmpfs lab "$BUILD_DIR"
    mount -t tmpfs lab "$TOP"
    hash -r
    expect test "$(command -v dtlsvpnd)" = "$1/sbin/dtlsvpnd"
    nat_network
    on server dtlsvpn init --endpoint "$SERVER"
    on server dtlsvpn add laptop --output laptop.conf
    start server server dtlsvpnd
    start client client dtlsvpnd laptop.conf
    wait_for reaches client "$TUNNEL_SERVER"
    expect prints '^server: up' on client dtlsvpn status

    expect test -s "$1/share/bash-completion/completions/dtlsvpn-ping"
    expect test -x "$1/share/doc/dtlsvpn/examples/log-hook"
    for guide in $(zgrep -Eoh '\b[a-z][-a-z]*\.md\b' "$1"/share/man/man?/dtlsvpn* | sort -u); do
        expect test -s "$1/share/doc/dtlsvpn/$guide"
    done
    expect prints "^ExecStart=$1/sbin/dtlsvpnd /" cat "$1/lib/systemd/system/dtlsvpnd@.service"
    expect prints "^ExecStart=$1/sbin/dtlsvpnd --early" \
        cat "$1/lib/systemd/system/dtlsvpn-kill-switch@.service"
    expect prints "^ExecStart=$1/bin/dtlsvpn metrics" cat "$1/lib/systemd/system/dtlsvpn-metrics@.service"
    expect test -s "$1/lib/systemd/system/dtlsvpn-metrics.socket"
    expect ls "$1"/share/dtlsvpn/{alerts.yml,dashboard.json,prometheus.yml}
}

test_package_gives_a_tunnel_and_goes_without_a_trace() {
    needs dpkg-buildpackage dh systemctl
    private_system
    PACKAGE=${PACKAGE:-$("$TOP/tools/package" "$LAB_DIR")}
    rm -f /etc/dpkg/dpkg.cfg.d/* # a container's leave out the manual
    dpkg --install --no-triggers "$PACKAGE"
    four_commands /usr
    expect test "$(ps -o user= -p "$(worker_of server)")" = dtlsvpn
    expect test -z "$(dpkg --verify dtlsvpn)"
    expect test -z "$(find /etc/systemd -name 'dtlsvpn-metrics*')"
    systemctl --root / enable dtlsvpn-metrics.socket
    stop client
    start client client dtlsvpnd --set full-tunnel=on laptop.conf
    wait_for reaches client "$TUNNEL_SERVER"
    crash_daemon client
    stop server
    expect not reaches client "$SERVER"
    on client dpkg --purge --no-triggers dtlsvpn
    wait_for reaches client "$SERVER"
    expect test -z "$(find /usr/{bin,sbin,lib/systemd,share/doc,share/man} -name 'dtlsvpn*')"
    expect test ! -e /usr/share/dtlsvpn -a -z "$(find /etc/systemd -name 'dtlsvpn-metrics*')"
    expect test -s /etc/dtlsvpn/server.conf
}

test_make_install_gives_a_tunnel() {
    private_system
    make -sC "$BUILD_DIR" install prefix=/usr/local
    four_commands /usr/local
}

# install_from FOLDER
install_from() {
    (cd "$1" && ./configure -q CFLAGS=-O0 && make -sj "$(nproc)" install) >>setup.log 2>&1
    rm -r "$1"
    four_commands /usr/local
}

test_tarball_gives_a_tunnel() {
    private_system
    make -sC "$BUILD_DIR" dist
    tar -xf "$BUILD_DIR"/dtlsvpn-*.tar.gz
    install_from dtlsvpn-*/
}

test_git_clone_gives_a_tunnel() {
    needs git autoreconf
    [[ -e $TOP/.git ]] || skip "this is not a git checkout"
    private_system
    git clone -q "$TOP" clone
    autoreconf -fi clone >>setup.log 2>&1
    install_from clone
}

run_tests "$@"
