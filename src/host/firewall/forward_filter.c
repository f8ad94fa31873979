/* Writes the forward filter's nftables tables, for one IP version. */
#include "forward_filter.h"

#include "dtlsvpn/host/firewall/nftables.h"
#include "host/netlink/netlink.h"

#include <assert.h>

/* A drop in any table is final, so each must know the tunnels of the other daemons: they are the
 * links of this group. */
enum { TUNNEL_GROUP = 4433 };

struct table_name {
    char text[sizeof "dtlsvpn-forward-ipv65535-4294967295"];
};

/* With index 0, the shared one. */
static struct table_name table_name(uint16_t version, unsigned tunnel_index)
{
    assert(version == 4 || version == 6);
    struct table_name name;
    if (tunnel_index == 0)
        snprintf(name.text, sizeof name.text, "dtlsvpn-forward-ipv%u", version);
    else
        snprintf(name.text, sizeof name.text, "dtlsvpn-forward-ipv%u-%u", version, tunnel_index);
    return name;
}

static const char *family(const struct forward_filter *filter)
{
    return filter->version == 6 ? "ip6" : "ip";
}

static void write_subnets(FILE *out, const struct forward_filter *filter)
{
    fprintf(out, "set subnets { type ipv%u_addr; flags interval; auto-merge; elements = {\n",
            filter->version);
    for (size_t i = 0; i < filter->plan->subnet_count; i++) {
        struct prefix subnet = prefix_network(&filter->plan->subnets[i]);
        if (subnet.ip.version == filter->version)
            fprintf(out, "%s,\n", prefix_text(&subnet).text);
    }
    fputs("}\n}\n", out);
}

/* A neighbour on another link must not pass for a host of the subnets. The known links come first,
 * since in IPv6 some kernels' `fib` takes a policy table's throw route for no route at all. */
static void write_source_check(FILE *out, const struct forward_filter *filter)
{
    fputs("chain arriving { type filter hook prerouting priority raw\niif { lo", out);
    for (size_t i = 0; i < filter->plan->subnet_link_count; i++)
        fprintf(out, ", %u", filter->plan->subnet_links[i]);
    fprintf(out,
            " } accept\n"
            "%s saddr @subnets fib daddr type != { local, broadcast, multicast } "
            "fib saddr . iif oif missing counter drop\n}\n",
            family(filter));
}

/* Lets pass what the host would without us. nftables can compare two links only by way of a set. */
static void write_host_exceptions(FILE *out, const struct forward_filter *filter)
{
    if (filter->other_link_count > 0) {
        fputs(filter->links_forward ? "iif != { " : "iif { ", out);
        for (size_t i = 0; i < filter->other_link_count; i++)
            fprintf(out, "%u, ", filter->other_links[i]);
        fputs("} accept\n", out);
    } else if (filter->links_forward) {
        fputs("accept\n", out);
    }
    if (filter->sees_bridged)
        fputs("meta iifkind \"bridge\" add @bridges { iif . iif } iif . oif @bridges accept\n",
              out);
}

static void write_forward(FILE *out, const struct forward_filter *filter, bool with_subnets)
{
    if (filter->sees_bridged)
        fputs("set bridges { type iface_index . iface_index; flags dynamic; size 65535; }\n", out);
    fprintf(out,
            "chain forward { type filter hook forward priority filter\n"
            "meta nfproto != ipv%u accept\n",
            filter->version);
    write_host_exceptions(out, filter);
    if (with_subnets)
        fprintf(out,
                "iif %u %s daddr != @subnets counter drop\n"
                "oif %u %s saddr != @subnets counter drop\n",
                filter->plan->tunnel_index, family(filter), filter->plan->tunnel_index,
                family(filter));
    fprintf(out, "iifgroup != %d oifgroup != %d counter drop\n}\n", TUNNEL_GROUP, TUNNEL_GROUP);
}

static void write_own(FILE *out, const void *context)
{
    const struct forward_filter *filter = context;
    if (filter->plan->subnet_count > 0) {
        write_subnets(out, filter);
        write_source_check(out, filter);
    }
    if (!filter->host_forwards)
        write_forward(out, filter, filter->plan->subnet_count > 0);
}

static void write_shared(FILE *out, const void *context)
{
    const struct forward_filter *filter = context;
    nftables_begin_table(out, table_name(filter->version, 0).text, false);
    write_forward(out, filter, false);
    fputs("}\n", out);
}

static bool set_shared(const struct forward_filter *filter, struct error *error)
{
    struct nftables *session = nftables_open(error);
    bool done = session && nftables_compose(session, write_shared, filter, error);
    nftables_close(session);
    return done;
}

static bool set_membership(unsigned tunnel_index, bool member, struct error *error)
{
    SCOPED(nl_sock) netlink = netlink_open(error);
    if (!netlink)
        return false;
    SCOPED(rtnl_link) link = NULL;
    SCOPED(rtnl_link) change = rtnl_link_alloc();
    int result =
        change ? rtnl_link_get_kernel(netlink, (int)tunnel_index, NULL, &link) : -NLE_NOMEM;
    if (result >= 0 && (rtnl_link_get_group(link) == TUNNEL_GROUP) != member) {
        rtnl_link_set_group(change, member ? TUNNEL_GROUP : 0);
        result = rtnl_link_change(netlink, link, change, 0);
    }
    return result >= 0 || fail(error, "cannot set the tunnel's group: %s", nl_geterror(result));
}

static bool shared_exists(uint16_t version)
{
    char command[128];
    struct error ignored;
    snprintf(command, sizeof command, "list chain inet %s forward", table_name(version, 0).text);
    return nftables_run(command, &ignored);
}

bool forward_filter_set(struct owned_table *table, const struct forward_filter *filter,
                        struct error *error)
{
    if (filter->host_forwards && filter->plan->subnet_count == 0) {
        owned_table_remove(table);
        return true;
    }
    unsigned revision = table->revision;
    if (!owned_table_set(table, table_name(filter->version, filter->plan->tunnel_index).text,
                         write_own, filter, error))
        return false;
    if (filter->host_forwards)
        return true;
    /* To write it needlessly would wake every daemon that watches the firewall, this one too. */
    bool is_current = table->revision == revision && shared_exists(filter->version);
    return (is_current || set_shared(filter, error)) &&
           set_membership(filter->plan->tunnel_index, true, error);
}

bool forward_filter_exclude(unsigned tunnel_index, struct error *error)
{
    return set_membership(tunnel_index, false, error);
}

void forward_filter_remove_shared(uint16_t version)
{
    char command[128];
    struct error ignored;
    snprintf(command, sizeof command, "delete table inet %s", table_name(version, 0).text);
    (void)!nftables_run(command, &ignored);
}
