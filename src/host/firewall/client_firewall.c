/* Writes a client's nftables table. */
#include "dtlsvpn/host/firewall/client_firewall.h"

#include "dtlsvpn/host/firewall/nftables.h"

struct plan {
    unsigned tunnel_index;
    const struct interface_plan *interface;
};

/* It comes before connection tracking and any NAT. Another interface may have the same address. */
static void write_table(FILE *out, const void *context)
{
    const struct plan *plan = context;
    fprintf(out,
            "chain arriving { type filter hook prerouting priority raw\n"
            "iif { lo, %u } accept\n",
            plan->tunnel_index);
    for (size_t i = 0; i < plan->interface->address_count; i++) {
        struct prefix host = prefix_of_host(&plan->interface->addresses[i].ip);
        nftables_write_destination(out, &host);
        fputs("fib daddr . iif type != local counter drop\n", out);
    }
    fputs("}\n", out);
    nftables_write_mss_clamp(out, plan->tunnel_index);
}

bool client_firewall_set(struct owned_table *table, unsigned tunnel_index,
                         const struct interface_plan *interface, struct error *error)
{
    char name[sizeof "dtlsvpn-client-4294967295"];
    snprintf(name, sizeof name, "dtlsvpn-client-%u", tunnel_index);
    return owned_table_set(table, name, write_table, &(struct plan){tunnel_index, interface},
                           error);
}
