/* One firewall table for each tunnel. A query that is not exempt meets three chains: it gets a
 * conntrack zone, it is redirected, and failing that it is refused.
 *
 * Without a zone of its own, a resolver that keeps one UDP port would keep its conntrack entry too.
 * It would not be redirected when the table comes, and would still be after the table has gone. */
#include "dtlsvpn/host/dns/dns_filter.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/host/firewall/nftables.h"
#include "dtlsvpn/host/mark.h"

#define QUERY "meta l4proto { tcp, udp } th dport 53"

/* Containers and virtual machines, which get their name servers from this host. */
#define BRIDGED "meta iifkind \"bridge\" " QUERY

/* The kinds of link that other VPNs have, and other profiles. */
#define OTHER_VPN "meta oifkind { \"tun\", \"wireguard\" } meta oiftype != ether"

static void accept_each(FILE *out, const char *match, struct prefix_span destinations)
{
    for (size_t i = 0; i < destinations.count; i++) {
        struct prefix network = prefix_network(&destinations.items[i]);
        fputs(match, out);
        nftables_write_destination(out, &network);
        fputs("accept\n", out);
    }
}

/* A link that the daemon sends on leads to the local network, whatever its kind. */
static void write_uplinks(FILE *out, const struct dns_filter_plan *plan)
{
    fputs("set uplinks { type iface_index; flags dynamic; size 65535; elements = { 0", out);
    for (size_t i = 0; i < plan->uplinks->count; i++)
        fprintf(out, ", %u", plan->uplinks->items[i]);
    fputs(" }; }\n", out);
}

/* Where any query may go as it is. */
static void write_allowed(FILE *out, const struct dns_filter_plan *plan)
{
    char in_tunnel[sizeof "oif 4294967295 "];
    snprintf(in_tunnel, sizeof in_tunnel, "oif %u ", plan->tunnel_index);
    fprintf(out, "chain allowed {\noif != %u oif != @uplinks " OTHER_VPN " accept\n",
            plan->tunnel_index);
    accept_each(out, in_tunnel, plan->servers);
    accept_each(out, in_tunnel, plan->networks);
    for (size_t i = 0; i < plan->servers.count; i++)
        if (prefixes_cover(plan->subnets.items, plan->subnets.count, &plan->servers.items[i]))
            accept_each(out, "", (struct prefix_span){&plan->servers.items[i], 1});
    fputs("}\n"
          "chain refuse { meta l4proto tcp counter reject with tcp reset\n"
          "counter reject with icmpx admin-prohibited\n}\n",
          out);
}

/* A query goes to the proxy at its own source address. That works for a socket that is bound to a
 * link too, as one for a link-local server is, and from there loopback is out of reach. Later
 * chains of the output hook still see the old link, so the mark gets it through the leak filter. */
static void write_own_queries(FILE *out, const struct dns_filter_plan *plan)
{
    fprintf(out,
            "chain own_exempt {\noif lo accept\nmeta mark & %#x == %#x accept\njump allowed\n}\n",
            MARK_MASK, MARK_BYPASS);
    fprintf(out,
            "chain own_zone { type filter hook output priority raw\n"
            "meta mark & %#x == %#x " OTHER_VPN " add @uplinks { oif }\n"
            "udp dport 53 jump own_exempt\nudp dport 53 ct original zone set %u\n}\n",
            MARK_MASK, MARK_BYPASS, plan->udp_port);

    fputs("chain own_proxy {\njump own_exempt\n", out);
    accept_each(out, "", plan->servers); /* or the proxy would get its own queries */
    for (const char *const *ip = (const char *const[]){"ip", "ip6", NULL}; *ip; ip++)
        fprintf(out,
                "meta l4proto udp counter dnat %1$s to %1$s saddr : %2$u\n"
                "meta l4proto tcp counter dnat %1$s to %1$s saddr : %3$u\n",
                *ip, plan->udp_port, plan->tcp_port);
    fputs("}\nchain own_redirect { type nat hook output priority -101\n" QUERY
          " goto own_proxy\n}\n",
          out);

    fprintf(out,
            "chain own_filter { type filter hook output priority -99\n"
            "udp dport %1$u fib daddr type local meta mark set meta mark & %3$#x | %4$#x\n"
            "tcp dport %2$u fib daddr type local meta mark set meta mark & %3$#x | %4$#x\n" QUERY
            " jump own_exempt\n" QUERY " goto refuse\n}\n"
            "chain proxy_guard { type filter hook input priority filter\n"
            "iif != lo udp dport %1$u counter drop\niif != lo tcp dport %2$u counter drop\n}\n",
            plan->udp_port, plan->tcp_port, ~MARK_MASK, MARK_BYPASS);
}

/* These keep their source address, so the redirection gives no access that they did not have. It
 * comes after the host's own NAT, such as a published port's. */
static void write_bridged_queries(FILE *out, const struct dns_filter_plan *plan)
{
    fputs("chain bridged_exempt {\nfib daddr type != unicast accept\n"
          "fib daddr . iif oif exists accept\n",
          out);
    for (const struct prefix *each = plan->servers.items;
         each < plan->servers.items + plan->servers.count; each++)
        fprintf(out, "%s saddr %s accept\n", each->ip.version == 6 ? "ip6" : "ip",
                ip_text(&each->ip).text);
    fputs("}\nchain bridged_direct {\njump bridged_exempt\n", out);
    accept_each(out, "", plan->servers);
    accept_each(out, "", plan->networks);
    fprintf(out,
            "}\nchain bridged_zone { type filter hook prerouting priority raw\n" BRIDGED
            " jump bridged_direct\n" BRIDGED " meta l4proto udp ct original zone set %u\n}\n",
            plan->udp_port);

    fputs("chain bridged_redirect { type nat hook prerouting priority -99\n" BRIDGED
          " jump bridged_direct\n",
          out);
    for (const struct prefix *each = plan->servers.items;
         each < plan->servers.items + plan->servers.count; each++)
        fprintf(out, BRIDGED " counter dnat %s to %s\n", each->ip.version == 6 ? "ip6" : "ip",
                ip_text(&each->ip).text);

    fputs("}\nchain bridged_refuse {\njump bridged_exempt\njump allowed\n"
          "meta oifkind \"bridge\" ct status dnat accept\ngoto refuse\n}\n"
          "chain bridged_filter { type filter hook forward priority filter\n" BRIDGED
          " goto bridged_refuse\n}\n",
          out);
}

static void write_table(FILE *out, const void *context)
{
    const struct dns_filter_plan *plan = context;
    char name[sizeof "dtlsvpn-dns-4294967295"];
    snprintf(name, sizeof name, DNS_FILTER_TABLE, plan->tunnel_index);
    nftables_begin_table(out, name, true);
    write_uplinks(out, plan);
    write_allowed(out, plan);
    write_own_queries(out, plan);
    write_bridged_queries(out, plan);
    fputs("}\n", out);
}

bool dns_filter_set(struct dns_filter *filter, const struct dns_filter_plan *plan,
                    struct error *error)
{
    if (!filter->session)
        filter->session = nftables_open(error);
    if (filter->session && nftables_compose(filter->session, write_table, plan, error))
        return true;
    dns_filter_clear(filter);
    return false;
}

void dns_filter_clear(struct dns_filter *filter)
{
    nftables_close(filter->session);
    filter->session = NULL;
}
