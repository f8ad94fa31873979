# shellcheck shell=bash
# What the tests of `dtlsvpn run` and `dtlsvpn forward` share: a user without privilege on the client.
. "$(dirname "${BASH_SOURCE[0]}")/client_host.sh"

readonly UNPACKED=${UNPACKED:-$LAB_SOURCE/../../build/unpacked}
readonly USER_ID=4242 USER_HOME=$LAB_DIR/home SITE=www.site.test
readonly AS_USER=(setpriv --reuid "$USER_ID" --regid "$USER_ID" --clear-groups env -u STATE_DIRECTORY
    "HOME=$USER_HOME" "XDG_RUNTIME_DIR=$USER_HOME/run" "TMPDIR=$USER_HOME/tmp"
    "PATH=$LAB_DIR/bin:/usr/bin:/bin")
readonly USER_ON_CLIENT=(ip netns exec client "${AS_USER[@]}")

as_user() {
    "${USER_ON_CLIENT[@]}" "$@"
}

# The programs go where the user can reach them, and the TUN driver gets its usual mode.
add_user() {
    setpriv --reuid "$USER_ID" true 2>/dev/null || skip "this lab has only one user: run as root"
    private_defaults
    private_etc
    printf '%s\n' "user:x:$USER_ID:$USER_ID::$USER_HOME:/bin/sh" sshd:x:4243:4243::/:/bin/false >>/etc/passwd
    echo "user:x:$USER_ID:" >>/etc/group
    install -D -t bin "$BUILD_DIR"/dtlsvpn{,d}
    install -d -m 700 -o "$USER_ID" "$USER_HOME"{,/run,/tmp,/.config,/.config/dtlsvpn}
    mount -t tmpfs lab /dev/net
    mknod -m 666 /dev/net/tun c 10 200
}

# give_profile [OPTION OF ADD...]: the user's profile `work`.
give_profile() {
    tunnel_add client "$@"
    install -m 600 -o "$USER_ID" client.conf "$USER_HOME/.config/dtlsvpn/work.conf"
}

# wide_network, with a server whose name server gives $SITE the far host's addresses.
# rootless_network [OPTION OF ADD...]
rootless_network() {
    needs dnsmasq socat ss
    wide_network
    add_user
    set_sysctl client net.ipv4.conf.all.rp_filter=2
    tunnel_init --dns "$TUNNEL_SERVER"
    give_profile "$@"
    tunnel_start server
    start dns server dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/test/ \
        "--host-record=$SITE,$FAR,$FAR6"
    wait_for logged dns started
}

# user_status_is FILTER
user_status_is() {
    as_user dtlsvpn status --json | tee /dev/stderr | jq -e "$1"
}

# user_path_is INTERFACE STATE
user_path_is() {
    user_status_is "any(.peers[0].paths[]; .interface == \"$1\" and .state == \"$2\")"
}

nothing_is_left() {
    ! pgrep --list-full --uid "$USER_ID" &&
        [[ -z $(find "$USER_HOME"/{run,tmp} -mindepth 1 ! -path "$USER_HOME/run/dtlsvpn" | tee /dev/stderr) ]]
}

# web_server HOST: on port 80, it tells each caller its address.
web_server() {
    needs curl
    cat >page.sh <<'SCRIPT'
while read -r line && [ ${#line} -gt 1 ]; do :; done
printf 'HTTP/1.0 200 OK\r\n\r\nhello %s\n' "$SOCAT_PEERADDR"
SCRIPT
    spawn "web-$1" "$1" socat TCP6-LISTEN:80,fork,reuseaddr 'EXEC:sh page.sh'
    wait_for listens "$1" 80
}

# ssh_server HOST: `"${SSH[@]}" root@ADDRESS` then logs the user in there.
ssh_server() {
    local sshd=$UNPACKED/openssh-server/usr/sbin/sshd
    needs ssh ssh-keygen
    [[ -x $sshd ]] || skip "openssh-server is not unpacked in $UNPACKED: run tools/deps"
    ssh-keygen -q -t ed25519 -N '' -f host-key
    as_user ssh-keygen -q -t ed25519 -N '' -f "$USER_HOME/key"
    cp "$USER_HOME/key.pub" authorized-keys
    mkdir /run/sshd
    spawn sshd "$1" "$(realpath "$sshd")" -De -f /dev/null -h "$LAB_DIR/host-key" -o StrictModes=no \
        -o "AuthorizedKeysFile=$LAB_DIR/authorized-keys" -o PidFile=none
    wait_for listens "$1" 22
    # shellcheck disable=SC2034 # for the scripts that use this one
    SSH=(ssh -i "$USER_HOME/key" -o BatchMode=yes -o StrictHostKeyChecking=no
        -o UserKnownHostsFile=/dev/null)
}
