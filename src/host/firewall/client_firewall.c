/* Writes a client's nftables table. */
#include "dtlsvpn/host/firewall/client_firewall.h"

#include "dtlsvpn/host/firewall/nftables.h"
#include "dtlsvpn/host/mark.h"

/* Such a link gets what is its own, but nothing from a source that belongs to the tunnel. */
static void write_sharing_links(FILE *out, const struct link_set *links)
{
    fputs("iif != { lo", out);
    for (size_t i = 0; i < links->count; i++)
        fprintf(out, ", %u", links->items[i]);
    fprintf(out,
            " } return\n"
            "udp sport 67 udp dport 68 accept\n"
            "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept\n"
            "socket mark & %#x == %#x accept\n"
            "fib saddr . iif oif exists accept\n",
            MARK_MASK, MARK_BYPASS);
}

/* It comes before connection tracking and any NAT. */
static void write_table(FILE *out, const void *context)
{
    const struct client_firewall *firewall = context;
    fputs("chain shared {\n", out);
    if (firewall->sharing_links.count > 0)
        write_sharing_links(out, &firewall->sharing_links);
    fprintf(out,
            "}\nchain stray {\njump shared\ncounter drop\n}\n"
            "chain arriving { type filter hook prerouting priority raw\n"
            "iif { lo, %u } accept\n",
            firewall->tunnel_index);
    for (size_t i = 0; i < firewall->addresses.count; i++) {
        struct prefix host = prefix_of_host(&firewall->addresses.items[i].ip);
        nftables_write_destination(out, &host);
        fputs("goto stray\n", out);
    }
    fputs("}\n", out);
    nftables_write_mss_clamp(out, firewall->tunnel_index);
}

bool client_firewall_set(struct owned_table *table, const struct client_firewall *firewall,
                         struct error *error)
{
    char name[sizeof "dtlsvpn-client-4294967295"];
    snprintf(name, sizeof name, "dtlsvpn-client-%u", firewall->tunnel_index);
    return owned_table_set(table, name, write_table, firewall, error);
}
