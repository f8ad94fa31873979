/* Writes a server's nftables table.
 *
 * The inbound rules with the same two prefix lengths share a hash set, so a packet costs a look-up
 * for each such pair of lengths, however many clients there are. One set of intervals would refuse
 * rules that overlap, and takes far longer to fill. */
#include "dtlsvpn/host/firewall/server_firewall.h"

#include "dtlsvpn/host/firewall/nftables.h"

#include <stdlib.h>

/* What is meant for this host alone, and takes any packet from its address for its own: above all
 * a cloud's metadata service, which gives out the host's credentials. */
static const char host_only_sets[] =
    "set host_only4 { type ipv4_addr; flags interval; elements = {\n"
    "169.254.0.0/16,\n"
    "100.100.100.200,\n" /* Alibaba */
    "168.63.129.16,\n"   /* Azure */
    "192.0.0.192\n"      /* Oracle */
    "}\n}\n"
    "set host_only6 { type ipv6_addr; flags interval; elements = {\n"
    "fe80::/10,\n"
    "::ffff:a9fe:0/112, 64:ff9b::a9fe:0/112, 2002:a9fe::/32,\n" /* 169.254/16 mapped, NAT64, 6to4 */
    "fd00:ec2::/32,\n"                                          /* Amazon */
    "fd20:ce::254,\n"                                           /* Google */
    "fd00:c1::a9fe:0/112,\n"                                    /* Oracle */
    "fd00:a9fe:a9fe::1,\n"                                      /* Akamai */
    "fd00:42::42\n"                                             /* Scaleway */
    "}\n}\n";

static const char *family(const struct prefix *prefix)
{
    return prefix->ip.version == 6 ? "ip6" : "ip";
}

static struct address_text netmask(const struct prefix *prefix)
{
    struct prefix ones = {.ip.version = prefix->ip.version, .length = prefix->length};
    memset(ones.ip.bytes, 0xff, ip_size(&ones.ip));
    ones = prefix_network(&ones);
    return ip_text(&ones.ip);
}

static int compare_lengths(const struct inbound_rule *a, const struct inbound_rule *b)
{
    return (a->source.ip.version - b->source.ip.version)
               ?: (a->source.length - b->source.length)
                      ?: a->destination.length - b->destination.length;
}

static int compare_rules(const void *a, const void *b)
{
    return compare_lengths(a, b) ?: memcmp(a, b, sizeof(struct inbound_rule));
}

/* Where the set that begins at the rule `first` ends. */
static size_t end_of_set(const struct server_firewall *firewall, size_t first)
{
    size_t end = first;
    while (end < firewall->inbound_count &&
           compare_lengths(&firewall->inbound[first], &firewall->inbound[end]) == 0)
        end++;
    return end;
}

static void write_inbound_sets(FILE *out, const struct server_firewall *firewall)
{
    const struct inbound_rule *rules = firewall->inbound;
    for (size_t first = 0, end; first < firewall->inbound_count; first = end) {
        end = end_of_set(firewall, first);
        unsigned version = rules[first].source.ip.version;
        fprintf(out, "set inbound%zu { type ipv%u_addr . ipv%u_addr; elements = {\n", first,
                version, version);
        for (size_t i = first; i < end; i++)
            if (i == first || compare_rules(&rules[i - 1], &rules[i]) != 0)
                fprintf(out, "%s . %s,\n", ip_text(&rules[i].source.ip).text,
                        ip_text(&rules[i].destination.ip).text);
        fputs("}\n}\n", out);
    }
}

/* Rules that do `action` with a packet that an inbound rule matches. */
static void write_inbound_lookups(FILE *out, const struct server_firewall *firewall,
                                  const char *action)
{
    for (size_t first = 0; first < firewall->inbound_count; first = end_of_set(firewall, first)) {
        const struct inbound_rule *rule = &firewall->inbound[first];
        fprintf(out, "%s saddr & %s . %s daddr & %s @inbound%zu %s\n", family(&rule->source),
                netmask(&rule->source).text, family(&rule->source),
                netmask(&rule->destination).text, first, action);
    }
}

/* A cloud's name server may share its address with the metadata service. */
static void write_from_clients(FILE *out, const struct server_firewall *firewall)
{
    fputs("chain from_clients {\n", out);
    for (size_t i = 0; i < firewall->address_count; i++) {
        struct prefix network = prefix_network(&firewall->addresses[i]);
        nftables_write_destination(out, &network);
        fputs("accept\n", out);
    }
    for (size_t i = 0; i < firewall->dns_count; i++) {
        struct prefix host = prefix_of_host(&firewall->dns[i]);
        nftables_write_destination(out, &host);
        fputs("meta l4proto { tcp, udp } th dport 53 accept\n", out);
    }
    fputs("ip daddr @host_only4 counter drop\nip6 daddr @host_only6 counter drop\n}\n", out);
}

/* It comes before connection tracking and any NAT. The last rules are those of client_firewall.h.
 */
static void write_arriving(FILE *out, const struct server_firewall *firewall)
{
    fprintf(out,
            "chain check_source { fib saddr . iif oif missing counter drop\naccept\n}\n"
            "chain arriving { type filter hook prerouting priority raw\n"
            "iif %u goto from_clients\n"
            "iif lo accept\n",
            firewall->tunnel_index);
    write_inbound_lookups(out, firewall, "goto check_source");
    for (size_t i = 0; i < firewall->address_count; i++) {
        struct prefix host = prefix_of_host(&firewall->addresses[i].ip);
        nftables_write_destination(out, &host);
        fputs("fib daddr . iif type != local counter drop\n", out);
    }
    fputs("}\n", out);
}

/* Each packet of a connection's initiator is checked, so the connection ends when its rule goes. */
static void write_nat(FILE *out, const struct server_firewall *firewall)
{
    unsigned tunnel = firewall->tunnel_index;
    fputs("chain to_clients {\n"
          "ct direction reply accept\n"
          "ct state related accept\n"
          "ct status dnat accept\n",
          out);
    write_inbound_lookups(out, firewall, "accept");
    fprintf(out,
            "counter drop\n}\n"
            "chain forward { type filter hook forward priority filter\n"
            "oif %u iif != %u goto to_clients\n}\n"
            "chain postrouting { type nat hook postrouting priority srcnat\n"
            "iif %u oif != %u masquerade\n}\n",
            tunnel, tunnel, tunnel, tunnel);
}

static void write_table(FILE *out, const void *context)
{
    const struct server_firewall *firewall = context;
    fputs(host_only_sets, out);
    write_inbound_sets(out, firewall);
    write_from_clients(out, firewall);
    write_arriving(out, firewall);
    nftables_write_mss_clamp(out, firewall->tunnel_index);
    if (firewall->nat)
        write_nat(out, firewall);
}

bool server_firewall_set(struct owned_table *table, struct server_firewall *firewall,
                         struct error *error)
{
    char name[sizeof "dtlsvpn-server-4294967295"];
    snprintf(name, sizeof name, "dtlsvpn-server-%u", firewall->tunnel_index);
    if (firewall->inbound_count > 0)
        qsort(firewall->inbound, firewall->inbound_count, sizeof *firewall->inbound, compare_rules);
    return owned_table_set(table, name, write_table, firewall, error);
}
