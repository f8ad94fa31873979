/* One firewall table for each tunnel. */
#include "dtlsvpn/host/firewall/address_guard.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/nftables.h"

struct plan {
    unsigned tunnel_index;
    const struct prefix *addresses;
    size_t count;
};

/* It comes before connection tracking and any NAT. Another interface may have the same address. */
static void write_table(FILE *out, const void *context)
{
    const struct plan *plan = context;
    char name[sizeof "dtlsvpn-guard-4294967295"];
    snprintf(name, sizeof name, "dtlsvpn-guard-%u", plan->tunnel_index);
    nftables_begin_table(out, name, true);
    fprintf(out,
            "chain arriving { type filter hook prerouting priority raw\n"
            "iif { lo, %u } accept\n",
            plan->tunnel_index);
    for (size_t i = 0; i < plan->count; i++) {
        struct prefix host = prefix_of_host(&plan->addresses[i].ip);
        nftables_write_destination(out, &host);
        fputs("fib daddr . iif type != local counter drop\n", out);
    }
    fputs("}\n}\n", out);
}

void address_guard_set(struct address_guard *guard, unsigned tunnel_index,
                       const struct prefix *addresses, size_t count)
{
    struct error error;
    if (!guard->session)
        guard->session = nftables_open(&error);
    struct plan plan = {tunnel_index, addresses, count};
    if ((guard->session && nftables_compose(guard->session, write_table, &plan, &error)) ||
        guard->warned)
        return;
    guard->warned = true;
    log_line("warning: the tunnel's addresses can be reached from other links too, since the "
             "firewall cannot be set: %s",
             error.message);
}

void address_guard_clear(struct address_guard *guard)
{
    nftables_close(guard->session);
    guard->session = NULL;
}
