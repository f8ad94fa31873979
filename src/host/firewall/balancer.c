/* Writes a chain for each node, one for all but each, and the rules that choose among those by the
 * bytes of tunnel/steering.h. */
#include "dtlsvpn/host/firewall/balancer.h"

#include "dtlsvpn/tunnel/steering.h"

#include <netinet/udp.h>

#define TABLE "table inet dtlsvpn-balancer"

static const char *const families[] = {"ip", "ip6"};

static bool has_family(const struct balancer *balancer, size_t family)
{
    return balancer->endpoints[family].ip.version != 0;
}

/* nftables counts bits from the start of the UDP header. */
static size_t bit_of(size_t offset_in_record)
{
    return 8 * (sizeof(struct udphdr) + offset_in_record);
}

static void write_node(const struct balancer *balancer, const struct balancer_node *node, FILE *out)
{
    fprintf(out, "\tchain node%u {\n", node->number);
    for (size_t family = 0; family < COUNT_OF(families); family++)
        if (has_family(balancer, family))
            fprintf(out, "\t\t%s daddr %s counter notrack %s daddr set %s accept\n",
                    families[family], ip_text(&balancer->endpoints[family].ip).text,
                    families[family], ip_text(&node->addresses[family]).text);
    fputs("\t}\n", out);
}

/* The rules that spread flows over all nodes, or all but `avoided` if there are others. */
static void write_spreading(const struct balancer *balancer, const struct balancer_node *avoided,
                            FILE *out)
{
    avoided = balancer->node_count > 1 ? avoided : NULL;
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        if (!has_family(balancer, family))
            continue;
        fprintf(out, "\t\tjhash %s saddr . th sport mod %zu seed 1 vmap {", families[family],
                balancer->node_count - (avoided != NULL));
        for (size_t i = 0, bucket = 0; i < balancer->node_count; i++) {
            if (&balancer->nodes[i] == avoided)
                continue;
            fprintf(out, "%s %zu : goto node%u", bucket > 0 ? "," : "", bucket,
                    balancer->nodes[i].number);
            bucket++;
        }
        fputs(" }\n", out);
    }
}

static void write_map(const struct balancer *balancer, bool with_avoidance, FILE *out)
{
    fputs(" vmap {", out);
    for (size_t i = 0; i < balancer->node_count; i++) {
        unsigned number = balancer->nodes[i].number;
        fprintf(out, "%s %u : goto node%u", i > 0 ? "," : "", number, number);
        if (with_avoidance)
            fprintf(out, ", %u : goto not%u", number | NODE_CHOICE_AVOID, number);
    }
    fputs(" }\n", out);
}

static void write_choices(const struct balancer *balancer, FILE *out)
{
    fprintf(out,
            "\t# A record's Connection ID names its node. A handshake may ask for one, or for any "
            "other.\n"
            "\tchain by_record {\n\t\t@th,%zu,8 %d @th,%zu,8",
            bit_of(0), CONTENT_CID, bit_of(RECORD_CID_AT));
    write_map(balancer, false, out);
    fprintf(out, "\t\t@th,%zu,8 %d counter drop\n\t\t@th,%zu,16", bit_of(0), CONTENT_CID,
            bit_of(RECORD_SEQUENCE_AT));
    write_map(balancer, true, out);
    fprintf(out,
            "\t\tgoto any_node\n\t}\n"
            "\t# A TCP connection asks by its source port.\n"
            "\tchain by_port {\n\t\ttcp sport & %d",
            NODE_CHOICE_MASK);
    write_map(balancer, true, out);
    fputs("\t\tgoto any_node\n\t}\n", out);
}

static void write_arriving(const struct balancer *balancer, size_t family, FILE *out)
{
    const struct endpoint *endpoint = &balancer->endpoints[family];
    fprintf(out, "\t\t%s daddr %s udp dport %u goto by_record\n", families[family],
            ip_text(&endpoint->ip).text, endpoint->port);
    if (balancer->tcp_ports[family] != 0)
        fprintf(out, "\t\t%s daddr %s tcp dport %u goto by_port\n", families[family],
                ip_text(&endpoint->ip).text, balancer->tcp_ports[family]);
}

/* Rules that do `action` with what the nodes send to clients. */
static void write_answers(const struct balancer *balancer, size_t family, const char *action,
                          FILE *out)
{
    const uint16_t ports[] = {balancer->endpoints[family].port, balancer->tcp_ports[family]};
    for (size_t i = 0; i < COUNT_OF(ports) && ports[i] != 0; i++) {
        fprintf(out, "\t\t%s saddr {", families[family]);
        for (size_t j = 0; j < balancer->node_count; j++)
            fprintf(out, "%s %s", j > 0 ? "," : "",
                    ip_text(&balancer->nodes[j].addresses[family]).text);
        fprintf(out, " } %s sport %u %s\n", i == 0 ? "udp" : "tcp", ports[i], action);
    }
}

static void write_hooks(const struct balancer *balancer, FILE *out)
{
    fputs("\tchain arriving {\n\t\ttype filter hook prerouting priority raw\n", out);
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        if (!has_family(balancer, family))
            continue;
        write_arriving(balancer, family, out);
        write_answers(balancer, family, "notrack", out);
    }
    fputs("\t}\n\tchain leaving {\n\t\ttype filter hook postrouting priority raw\n", out);
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        char action[sizeof "ip6 saddr set " + sizeof(struct address_text)];
        if (!has_family(balancer, family))
            continue;
        snprintf(action, sizeof action, "%s saddr set %s", families[family],
                 ip_text(&balancer->endpoints[family].ip).text);
        write_answers(balancer, family, action, out);
    }
    fputs("\t}\n", out);
}

void balancer_write(const struct balancer *balancer, FILE *out)
{
    fputs(
        "# From `dtlsvpn balancer`, for `nft -f`. This host must forward, and be the nodes' way "
        "to the\n# clients. A firewall of its own must accept what is `ct state untracked`.\n" TABLE
        "\ndelete " TABLE "\n" TABLE " {\n",
        out);
    const struct balancer_node *end = balancer->nodes + balancer->node_count;
    for (const struct balancer_node *node = balancer->nodes; node < end; node++)
        write_node(balancer, node, out);
    for (const struct balancer_node *node = balancer->nodes; node < end; node++) {
        fprintf(out, "\tchain not%u {\n", node->number);
        write_spreading(balancer, node, out);
        fputs("\t}\n", out);
    }
    fputs("\tchain any_node {\n", out);
    write_spreading(balancer, NULL, out);
    fputs("\t}\n", out);
    write_choices(balancer, out);
    write_hooks(balancer, out);
    fputs("}\n", out);
}
