# shellcheck shell=bash
# Hosts, cables and NAT routers, and what can happen to them.
#
# The Nth router stands between one client and the host `internet`:
#
#     client ----------- lan ROUTER wan ----------- internet
#     192.168.N.2   192.168.N.1    198.18.N.2       198.18.N.1
#     fd00:N::2     fd00:N::1      2001:db8:N::2    2001:db8:N::1
#
# It translates both IP versions and lets in only what answers the client.

declare -A ROUTER_NUMBER=() ROUTER_CLIENT=() ROUTER_LINK=() ROUTER_PUBLIC=() ROUTER_PORTS=()

## Hosts and cables

# set_sysctl HOST KEY=VALUE...
set_sysctl() {
    on "$1" sysctl -qw "${@:2}"
}

# add_host NAME...: each the same whatever this machine's settings, its addresses usable at once.
add_host() {
    local host
    for host; do
        ip netns add "$host"
        set_sysctl "$host" net.ipv4.ip_forward=0 net.ipv4.conf.{all,default}.rp_filter=0 \
            net.ipv4.conf.all.promote_secondaries=1 net.ipv6.conf.{all,default}.accept_dad=0
        ip -n "$host" link set lo up
    done
}

# forwarding HOST
forwarding() {
    set_sysctl "$1" net.ipv4.ip_forward=1 net.ipv6.conf.all.{forwarding,keep_addr_on_down}=1
}

# add_cable HOST INTERFACE HOST INTERFACE: a veth pair.
add_cable() {
    ip link add "$2" netns "$1" type veth peer "$4" netns "$3"
    ip -n "$1" link set "$2" up
    ip -n "$3" link set "$4" up
}

# add_address HOST INTERFACE ADDRESS/LENGTH...
add_address() {
    local address
    for address in "${@:3}"; do
        echo "address add $address dev $2"
    done | ip -n "$1" -batch -
}

# add_gateway HOST ADDRESS...: default routes.
add_gateway() {
    printf 'route add default via %s\n' "${@:2}" | ip -n "$1" -batch -
}

# reaches HOST ADDRESS [PING OPTION...]: whether one ping is answered within a second.
reaches() {
    on "$1" ping -nq -c 1 -W 1 "${@:3}" "$2" >/dev/null
}

## Emulated links

# add_link NAME HOST INTERFACE HOST INTERFACE [SETTING...]: like a cable, with the settings of
# `lab-link --help`. Up is from the first host to the second.
add_link() {
    start "$1-link" - lab-link "$LAB_DIR/$1.link" "${@:2}"
    wait_for logged "$1-link" ready
    ip -n "$2" link set "$3" txqueuelen 4096 up
    ip -n "$4" link set "$5" txqueuelen 4096 up
}

# set_link NAME SETTING...
set_link() {
    lab-link "$LAB_DIR/$1.link" "${@:2}" >/dev/null
}

# link_counts NAME FILTER: applies a jq filter to what it has carried.
link_counts() {
    lab-link "$LAB_DIR/$1.link" | jq -rc "$2"
}

## Routers

# add_router NAME [SETTING...]: with settings, its way to the internet is an emulated link NAME.
add_router() {
    local router=$1 n=$((${#ROUTER_NUMBER[@]} + 1))
    ROUTER_NUMBER[$router]=$n ROUTER_PUBLIC[$router]=2 ROUTER_PORTS[$router]=10000
    add_host "$router"
    forwarding "$router"
    if (($# > 1)); then
        add_link "$router" "$router" wan internet "to-$router" "${@:2}"
    else
        add_cable "$router" wan internet "to-$router"
    fi
    add_address internet "to-$router" "198.18.$n.1/24" "2001:db8:$n::1/64"
    add_address "$router" wan "198.18.$n.2/24" "2001:db8:$n::2/64"
    add_gateway "$router" "198.18.$n.1" "2001:db8:$n::1"
    on "$router" nft -f - <<'RULES'
table inet router {
    chain nat { type nat hook postrouting priority srcnat; jump ports; oifname wan masquerade; }
    chain ports {}
    chain faults { type filter hook forward priority filter - 1; }
    chain forward { type filter hook forward priority filter; iifname wan ct state new drop; }
    chain input {
        type filter hook input priority filter; iifname wan meta l4proto udp ct state new drop
    }
}
RULES
}

# attach HOST INTERFACE ROUTER: cables a client to a router, and no more: see `lease`.
attach() {
    add_cable "$1" "$2" "$3" lan
    serve_lan "$@"
}

serve_lan() {
    local n=${ROUTER_NUMBER[$3]}
    ROUTER_CLIENT[$3]=$1 ROUTER_LINK[$3]=$2
    add_address "$3" lan "192.168.$n.1/24" "fd00:$n::1/64"
}

# lease ROUTER [4|6|46] [LAST] [METRIC]: gives its client addresses of those IP versions (4) that
# end in LAST (2), and default routes. The Nth router's metric is N00.
lease() {
    local n=${ROUTER_NUMBER[$1]} link=${ROUTER_LINK[$1]} versions=${2:-4} last=${3:-2}
    local metric=${4:-${n}00}
    {
        [[ $versions != *4* ]] || printf '%s\n' "address add 192.168.$n.$last/24 dev $link" \
            "route replace default via 192.168.$n.1 dev $link metric $metric"
        [[ $versions != *6* ]] || printf '%s\n' "address add fd00:$n::$last/64 dev $link nodad" \
            "route replace default via fd00:$n::1 dev $link metric $metric"
    } | ip -n "${ROUTER_CLIENT[$1]}" -batch -
}

# unlease ROUTER: takes them away.
unlease() {
    ip -n "${ROUTER_CLIENT[$1]}" address flush dev "${ROUTER_LINK[$1]}" scope global
    ip -n "${ROUTER_CLIENT[$1]}" -6 route flush default dev "${ROUTER_LINK[$1]}"
}

# unplug ROUTER, plug ROUTER: its client's carrier. The addresses and routes stay.
unplug() {
    ip -n "$1" link set lan down
}

plug() {
    ip -n "$1" link set lan up
}

# replug ROUTER OTHER: moves the client's interface to another router, as between two Wi-Fis.
replug() {
    ip -n "$1" link set lan netns "$2"
    serve_lan "${ROUTER_CLIENT[$1]}" "${ROUTER_LINK[$1]}" "$2"
    plug "$2"
}

# black_hole ROUTER [NFT MATCH...]: silently drops all, or such as `iifname wan`, until `mend`.
black_hole() {
    on "$1" nft add rule inet router faults "${@:2}" drop
}

mend() {
    on "$1" nft flush chain inet router faults
}

# forget_mappings ROUTER: those that it has now. A flush could also catch the mapping that a busy
# flow makes meanwhile, and that flow would change its port twice.
forget_mappings() {
    on "$1" conntrack --delete --mark 0 &>/dev/null || true # it fails if there is none
}

# rebind ROUTER: forgets its mappings, and uses other UDP ports from now on.
rebind() {
    local first=$((ROUTER_PORTS[$1] += 100))
    on "$1" nft "flush chain inet router ports; add rule inet router ports" \
        "oifname wan meta l4proto udp masquerade to :$first-$((first + 99))"
    forget_mappings "$1"
}

# public_address ROUTER
public_address() {
    echo "198.18.${ROUTER_NUMBER[$1]}.${ROUTER_PUBLIC[$1]}"
}

# change_public_address ROUTER: to the next one, in both IP versions.
change_public_address() {
    local n=${ROUTER_NUMBER[$1]} old=${ROUTER_PUBLIC[$1]} new=$((++ROUTER_PUBLIC[$1]))
    printf 'address %s dev wan\n' "add 198.18.$n.$new/24" "add 2001:db8:$n::$new/64 nodad" \
        "delete 198.18.$n.$old/24" "delete 2001:db8:$n::$old/64" | ip -n "$1" -batch -
    forget_mappings "$1"
}

# nat_timeout ROUTER SECONDS: how long it remembers an idle UDP flow, from the flow's next packet.
nat_timeout() {
    set_sysctl "$1" net.netfilter.nf_conntrack_udp_timeout{,_stream}="$2"
}

# nat_is_empty ROUTER: whether it remembers no UDP flow.
nat_is_empty() {
    [[ -z $(on "$1" conntrack --dump --proto udp 2>/dev/null) ]]
}
