/* First a connection gets its mark, then its packets are routed by that, and then they are judged.
 *
 *     MARK_HOST    it came in on an inside link, and its answers may go back there
 *     MARK_BYPASS  it came in for an `inbound` port, or its socket may go outside
 *
 * Other tools rewrite marks at the priority `mangle`. So a socket's mark is noted in its connection
 * before that, and the packets are marked after it. */
#include "leak_filter_rules.h"

#include "dtlsvpn/host/firewall/nftables.h"
#include "dtlsvpn/host/mark.h"

#include <netinet/in.h>

/* What a link needs to keep its addresses and find its neighbours: DHCP, DHCPv6, neighbour
 * discovery, and the multicast reports without which a switch withholds that. ARP is not IP. Those
 * behind this host get their addresses from it. */
static const char link_rules[] =
    "meta nfproto ipv4 udp sport 68 udp dport 67 accept\n"
    "ip6 saddr fe80::/10 udp sport 546 udp dport 547 accept\n"
    "ip6 hoplimit 255 icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } "
    "accept\n"
    "ip6 daddr ff02::/16 icmpv6 type { mld-listener-report, mld-listener-done, "
    "mld2-listener-report } accept\n"
    "oif @inside udp sport . udp dport { 67 . 68, 547 . 546 } accept\n"
    "oif @inside ip6 hoplimit 255 icmpv6 type nd-router-advert accept\n";

/* Beside its own addresses, a local network may be sent what no router passes on to the world. */
static const char local_rules[] =
    "ip daddr { 169.254.0.0/16, 224.0.0.0/24, 239.0.0.0/8, 255.255.255.255 } accept\n"
    "ip6 daddr { fe80::/10, ff02::/16, ff05::/16 } accept\n";

/* `output` and `forward` tell the sender at once. But a TCP connection that is under way is reset
 * only if it is from the link's own address: any other is the tunnel's, and its route will be back.
 * `leaving` checks again, after any NAT or firewall mark has sent a packet another way. */
static const char hooks[] =
    "chain refuse { meta l4proto tcp reject with tcp reset\n"
    "reject with icmpx admin-prohibited\n}\n"
    "chain output { type filter hook output priority filter; policy drop\n"
    "jump own\njump anyone\n"
    "tcp flags & syn == 0 fib saddr . oif type != local drop\ngoto refuse\n}\n"
    "chain forward { type filter hook forward priority filter; policy drop\n"
    "jump anyone\ntcp flags & syn == 0 drop\ngoto refuse\n}\n"
    "chain leaving { type filter hook postrouting priority 300; policy drop\n"
    "jump own\njump anyone\n}\n";

static void write_link_set(FILE *out, const char *name, const struct link_set *links)
{
    fprintf(out, "set %s { type iface_index\n", name);
    for (size_t i = 0; i < links->count; i++)
        fprintf(out, "%s%u", i == 0 ? "elements = { " : ", ", links->items[i]);
    fputs(links->count > 0 ? " }\n}\n" : "}\n", out);
}

static void write_connection_set(FILE *out, const struct leak_filter_plan *plan, unsigned version)
{
    fprintf(
        out,
        "set connections%1$u { type ipv%1$u_addr . inet_service . ipv%1$u_addr . inet_service\n",
        version);
    size_t count = 0;
    for (const struct accepted_connection *each = plan->connections;
         each < plan->connections + plan->connection_count; each++)
        if (each->local.ip.version == version)
            fprintf(out, "%s%s . %u . %s . %u", count++ == 0 ? "elements = { " : ", ",
                    ip_text(&each->local.ip).text, each->local.port, ip_text(&each->remote.ip).text,
                    each->remote.port);
    fputs(count > 0 ? " }\n}\n" : "}\n", out);
}

static void write_sets(FILE *out, const struct leak_filter_plan *plan)
{
    write_link_set(out, "uplinks", &plan->uplinks);
    write_link_set(out, "open", &plan->open_links);
    write_link_set(out, "inside", &plan->inside_links);
    write_connection_set(out, plan, 4);
    write_connection_set(out, plan, 6);
}

/* `kind` is `ct` or `meta`. */
static void write_mark_test(FILE *out, const char *kind, uint32_t mask, uint32_t value)
{
    fprintf(out, "%s mark & %#x == %#x ", kind, mask, value);
}

static void write_marking(FILE *out, const char *kind, uint32_t value)
{
    fprintf(out, "%1$s mark set %1$s mark & %2$#x | %3$#x accept\n", kind, ~MARK_MASK, value);
}

/* Without its SYN, a TCP connection may be one that this host opened before there was tracking. */
static void write_classification(FILE *out, const struct leak_filter_plan *plan)
{
    fputs("chain inbound {\ntcp flags & syn == 0 ct status & dnat == 0 return\n", out);
    for (const struct port_range *ports = plan->inbound;
         ports < plan->inbound + plan->inbound_count; ports++) {
        fprintf(out, "meta l4proto %s th dport %u-%u fib daddr . iif type local ",
                ports->protocol == 0             ? "{ tcp, udp }"
                : ports->protocol == IPPROTO_TCP ? "tcp"
                                                 : "udp",
                ports->first, ports->last);
        write_marking(out, "ct", MARK_BYPASS);
    }
    fprintf(out,
            "}\nchain classify { type filter hook prerouting priority mangle + 10\n"
            "ct direction reply accept\niif { lo, %u } accept\niif != @open jump inbound\n"
            "iif @inside ",
            plan->tunnel_index);
    write_mark_test(out, "ct", MARK_MASK, MARK_BYPASS);
    fputs("accept\niif @inside ", out);
    write_marking(out, "ct", MARK_HOST);
    fputs("}\n", out);
}

/* The last rule undoes it when another tool has copied the connection's mark to a call. */
static void write_arriving(FILE *out)
{
    fputs("chain route_arriving { type filter hook prerouting priority mangle + 11\n", out);
    write_mark_test(out, "ct", MARK_MASK, MARK_BYPASS);
    write_marking(out, "meta", MARK_BYPASS);
    fputs("ct direction reply ", out);
    write_mark_test(out, "ct", MARK_MASK, MARK_HOST);
    write_marking(out, "meta", MARK_HOST);
    write_mark_test(out, "meta", MARK_ROUTING_MASK, MARK_HOST);
    write_marking(out, "meta", 0);
    fputs("}\n", out);
}

/* Another program may get the port of a socket that was let out, so each packet counts anew. */
static void write_sending(FILE *out, const struct leak_filter_plan *plan)
{
    fputs("chain note_socket { type filter hook output priority -199\n", out);
    write_mark_test(out, "meta", MARK_MASK, MARK_BYPASS);
    write_marking(out, "ct", MARK_BYPASS);
    for (size_t i = 0; i < plan->mark_count; i++) {
        write_mark_test(out, "meta", plan->marks[i].mask, plan->marks[i].value);
        write_marking(out, "ct", MARK_BYPASS);
    }
    fputs("ct direction original ", out);
    write_mark_test(out, "ct", MARK_MASK, MARK_BYPASS);
    write_marking(out, "ct", 0);

    /* Another VPN's mark counts only if its socket had it. Its rules may compare the whole mark. */
    fputs("}\nchain route_sending { type route hook output priority mangle + 11\n", out);
    for (size_t i = 0; i < plan->mark_count; i++) {
        write_mark_test(out, "meta", plan->marks[i].mask, plan->marks[i].value);
        fprintf(out, "ct mark & %#x != %#x drop\n", MARK_MASK, MARK_BYPASS);
        write_mark_test(out, "meta", plan->marks[i].mask, plan->marks[i].value);
        fputs("accept\n", out);
    }
    for (uint32_t mark = MARK_HOST; mark <= MARK_BYPASS; mark += MARK_BYPASS - MARK_HOST) {
        write_mark_test(out, "ct", MARK_MASK, mark);
        write_marking(out, "meta", mark);
    }
    fputs("}\n", out);
}

/* Without a SYN, an open connection's ports cannot serve a new one. */
static void write_own(FILE *out, const struct leak_filter_plan *plan)
{
    fprintf(out, "chain own {\noif { lo, %u } accept\n", plan->tunnel_index);
    for (size_t i = 0; i < plan->mark_count; i++) {
        write_mark_test(out, "meta", plan->marks[i].mask, plan->marks[i].value);
        fputs("accept\n", out);
    }
    write_mark_test(out, "meta", MARK_MASK, MARK_BYPASS);
    fprintf(
        out,
        "accept\n%s"
        "tcp flags & syn == 0 ip saddr . tcp sport . ip daddr . tcp dport @connections4 accept\n"
        "tcp flags & syn == 0 ip6 saddr . tcp sport . ip6 daddr . tcp dport @connections6 "
        "accept\n",
        link_rules);
    for (const struct underlay *each = plan->underlays;
         each < plan->underlays + plan->underlay_count; each++) {
        struct prefix remote = prefix_of_host(&each->remote);
        nftables_write_destination(out, &remote);
        if (each->port != 0)
            fprintf(out, "udp dport %u accept\n", each->port);
        else
            fprintf(out, "meta l4proto { %u, %u } accept\n", each->protocols[0],
                    each->protocols[1] ?: each->protocols[0]);
    }
    fputs("}\n", out);
}

static void write_inside_callers(FILE *out, const struct leak_filter_plan *plan)
{
    const struct local_networks *inside = &plan->inside_networks;
    fputs("chain inside_callers {\nip6 daddr fe80::/10 accept\n", out);
    for (size_t i = 0; i < inside->network_count; i++) {
        fprintf(out, "oif %u ", inside->networks[i].index);
        nftables_write_destination(out, &inside->networks[i].network);
        fputs("accept\n", out);
    }
    fputs("}\n", out);
}

static void write_anyone(FILE *out, const struct leak_filter_plan *plan)
{
    fprintf(out, "chain local {\n%s}\nchain anyone {\noif %u accept\noif @open accept\n",
            local_rules, plan->tunnel_index);
    write_mark_test(out, "ct", MARK_MASK, MARK_BYPASS);
    fputs("accept\nct direction reply oif @inside jump inside_callers\n", out);
    for (size_t i = 0; i < plan->translator_count; i++)
        fprintf(out, "iif %u ip6 saddr %s oif @uplinks accept\n", plan->translators[i].index,
                ip_text(&plan->translators[i].network.ip).text);
    for (size_t i = 0; i < plan->local_networks.network_count; i++) {
        const struct local_network *local = &plan->local_networks.networks[i];
        fprintf(out, "oif %u ", local->index);
        nftables_write_destination(out, &local->network);
        fprintf(out, "accept\noif %u jump local\n", local->index);
    }
    for (size_t i = 0; i < plan->destination_count; i++) {
        nftables_write_destination(out, &plan->destinations[i].network);
        fputs(plan->destinations[i].outside ? "accept\n" : "return\n", out);
    }
    fputs("}\n", out);
}

void leak_filter_write_rules(FILE *out, const void *plan)
{
    write_sets(out, plan);
    write_classification(out, plan);
    write_arriving(out);
    write_sending(out, plan);
    write_own(out, plan);
    write_inside_callers(out, plan);
    write_anyone(out, plan);
    fputs(hooks, out);
}
