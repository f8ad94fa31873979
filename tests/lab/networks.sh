# shellcheck shell=bash
# The ready networks. Each has the hosts `client` and `server`; hosts.sh has the routers' addresses.

readonly SERVER=203.0.113.1 SERVER6=2001:db8::1
readonly CLIENT_SITE=10.1.0.0/24 SERVER_SITE=10.2.0.0/24

# add_server HOST INTERFACE [SETTING...]: cables the server to the host that will be its gateway.
# With settings, it is on an emulated link `server` instead.
add_server() {
    add_host server "$1"
    if (($# > 2)); then
        add_link server "$1" "$2" server eth0 "${@:3}"
    else
        add_cable server eth0 "$1" "$2"
    fi
    add_address server eth0 "$SERVER/24" "$SERVER6/64"
    add_address "$1" "$2" 203.0.113.254/24 2001:db8::fe/64
    add_gateway server 203.0.113.254 2001:db8::fe
}

# add_internet [SETTING...]
add_internet() {
    add_server internet to-server "$@"
    forwarding internet
}

#     client eth0 ---------- eth0 server
#     203.0.113.254          $SERVER, $SERVER6
#     2001:db8::fe
direct_network() {
    add_server client eth0
}

#     client eth0 ---- router ---- internet ---- eth0 server
#     192.168.1.2      NAT to                    $SERVER, $SERVER6
#     fd00:1::2        198.18.1.2
#
# nat_network [SETTING...]: with settings, the router is on an emulated link `router`.
nat_network() {
    add_internet
    add_client client router "$@"
}

# add_client HOST ROUTER [SETTING...]: one more like that, behind a router of its own.
add_client() {
    add_host "$1"
    add_router "${@:2}"
    attach "$1" eth0 "$2"
    lease "$2" 46
}

readonly CABLE_LINK=(delay=1 rate=100 queue=50)
readonly WIFI_LINK=(delay=10 rate=12 queue=100)
readonly CELL_LINK=(delay=50 rate=1.6 queue=400)

#                          NAT     round trip
#            eth0  ------ cable ~~   2 ms, 100 Mbit/s ~~+
#     client wlan0 ------ wifi  ~~  20 ms,  12 Mbit/s ~~+ internet ---- eth0 server
#            wwan0 ------ cell  ~~ 100 ms, 1.6 Mbit/s ~~+               $SERVER, $SERVER6
#
# The client prefers them in that order and has strict rp_filter. wwan0 is metered by its name.
#
# three_link_network [CABLE WIFI CELL]: each link's IP versions, 4 (the default), 6 or 46; or -
# for no address until `lease`.
three_link_network() {
    add_internet
    add_host client
    set_sysctl client net.ipv4.conf.all.rp_filter=1
    add_uplink eth0 "${1:-4}" cable "${CABLE_LINK[@]}"
    add_uplink wlan0 "${2:-4}" wifi "${WIFI_LINK[@]}"
    add_uplink wwan0 "${3:-4}" cell "${CELL_LINK[@]}"
}

# add_uplink INTERFACE VERSIONS ROUTER [SETTING...]: one more link of the client's.
add_uplink() {
    add_router "${@:3}"
    attach client "$1" "$3"
    lease "$3" "$2"
}

#     client-site ------ lan client   ...   server lan ------ server-site
#     10.1.0.2      10.1.0.1                     10.2.0.1     10.2.0.2
#
# add_sites: a host behind each end of any network, in $CLIENT_SITE and $SERVER_SITE.
add_sites() {
    add_site client "${CLIENT_SITE%.*}"
    add_site server "${SERVER_SITE%.*}"
}

add_site() {
    add_host "$1-site"
    forwarding "$1"
    add_cable "$1" lan "$1-site" eth0
    add_address "$1" lan "$2.1/24"
    add_address "$1-site" eth0 "$2.2/24"
    add_gateway "$1-site" "$2.1"
}
