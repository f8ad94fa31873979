#!/usr/bin/env bash
# The guide for a firm of six, from its first command to its last.
#
#     LAPTOP ---- its router ---- internet ---- server, later new-server ---- server-site
. "$(dirname "$0")/common.sh"
. "$(dirname "$0")/guide.sh"

readonly OFFICE=192.168.100 NEW_SERVER=203.0.114.1
LAPTOPS=(sales accounts design director support workshop)

firm_network() {
    local host
    add_internet
    add_site server "$OFFICE"
    for host in "${LAPTOPS[@]}" contractor new-laptop; do add_client "$host" "r${host:0:9}"; done
    add_host new-server
    add_cable new-server eth0 internet to-new-server
    add_address new-server eth0 "$NEW_SERVER/24"
    add_address internet to-new-server "${NEW_SERVER%.*}.254/24"
    add_gateway new-server "${NEW_SERVER%.*}.254"
    printf '%s\n' "$SERVER vpn.example.org" "$NEW_SERVER vpn.example.net" >hosts-file
    mount --bind hosts-file /etc/hosts
}

all_reach_the_office() {
    local host
    for host in "${LAPTOPS[@]}"; do wait_for reaches "$host" "$OFFICE.2" -W 0.2; done
}

# list_is SERVER FILTER
list_is() {
    as_root_on "$1" 'dtlsvpn list --json' | jq -e "$2"
}

opens() {
    on contractor socat -u /dev/null "TCP:$OFFICE.2:$1,connect-timeout=1"
}

admit_a_contractor() {
    local port
    for port in 22 80; do spawn "port-$port" server-site socat -u "TCP-LISTEN:$port,fork" /dev/null; done
    wait_for listens server-site 80
    follow_guide
    wait_for opens 22
    expect not opens 80
    expect list_is server 'any(.name == "contractor" and (.days_left.access | . == 88 or . == 89))'
    follow_guide
    expect not opens 22
    stop_units contractor
}

replace_a_laptop() {
    follow_guide
    LAPTOPS[0]=new-laptop
    all_reach_the_office
    wait_for logged server 'sales.*handshake .*replaced|handshake .*sales.*replaced'
    expect not reaches sales "$OFFICE.2"
    stop_units sales
}

lose_and_restore_the_server() {
    follow_guide
    install -D hosts/server/home/backup.tar.gz hosts/vault/home/backup.tar.gz
    stop_units server
    rm -r hosts/server
    follow_guide
    all_reach_the_office
}

move_the_server() {
    follow_guide
    wait_for list_is server 'all(.rotation == "learned")'
    ip -n server link set lan netns new-server
    ip -n new-server link set lan up
    add_address new-server lan "$OFFICE.1/24"
    follow_guide
    all_reach_the_office
}

rotate_the_keys() {
    local host
    follow_guide
    wait_for list_is new-server 'all(.rotation == "learned")'
    follow_guide
    for host in "${LAPTOPS[@]}"; do wait_for logged "$host" 'has shown its new keys'; done
}

test_the_guide_for_a_firm_works_as_it_is_printed() {
    needs socat
    open_guide "$LAB_SOURCE/../../doc/firm.md"
    firm_network
    follow_guide
    local others=("${LAPTOPS[@]:1}")
    others=("${others[@]/#/s/sales/}")
    follow_guide "${others[@]/%//g}"
    all_reach_the_office
    expect list_is server 'length == 6 and all(.connected)'
    expect test -z "$(find hosts/*/home -type f)"

    admit_a_contractor
    replace_a_laptop
    lose_and_restore_the_server
    move_the_server
    rotate_the_keys

    touch hosts/vault/home/dtlsvpn.deb
    follow_guide
    all_reach_the_office
    close_guide
}

run_tests "$@"
