/* Every packet is delivered within the namespace, so each passes the prerouting hook. */
#include "relay_filter.h"

#include "inner_packet.h"
#include "syn_hold.h"

#include "dtlsvpn/host/firewall/nftables.h"

#define SYN "tcp flags & (syn | ack) == syn"

/* `action` is taken only while the relay listens. After that a connection is refused. */
static void write_diversion(FILE *out, const char *protocol, const char *action)
{
    fprintf(out, "meta l4proto %s tproxy ip to 127.0.0.1:%d %s\n", protocol, RELAY_PORT, action);
    fprintf(out, "meta l4proto %s tproxy ip6 to [::1]:%d %s\n", protocol, RELAY_PORT, action);
}

static void write_ways_out(FILE *out)
{
    fputs("chain listener {\n", out);
    write_diversion(out, "{ tcp, udp }", "accept");
    fprintf(out,
            "}\nchain hold {\nlog group %d queue-threshold 1 drop\n}\n"
            "chain ping {\nlog group %d queue-threshold 1 drop\n}\n"
            "chain relay {\nmeta l4proto udp goto listener\nip6 nexthdr != { tcp, icmpv6 } drop\n",
            INNER_GROUP_SYN, INNER_GROUP_PING);
    write_diversion(out, "tcp", "goto hold");
    fputs("icmp type echo-request goto ping\nicmpv6 type echo-request goto ping\n"
          "meta l4proto != tcp drop\n}\n",
          out);
}

/* A loopback port is the host's unless a program in here has it. */
static void write_table(FILE *out, const void *context)
{
    const struct closed_network *network = context;
    nftables_begin_table(out, "dtlsvpn-relay", false);
    write_ways_out(out);
    fputs("chain loopback {\nmeta l4proto != { tcp, udp } accept\nudp sport 53 accept\n"
          "socket transparent 0 accept\ngoto relay\n}\n",
          out);
    fprintf(out,
            "chain sort { type filter hook prerouting priority mangle\n"
            "tcp flags & (syn | ack) != syn accept\n" SYN " meta mark %d goto listener\n"
            "ip daddr 224.0.0.0/3 accept\nip6 daddr ff00::/8 accept\n"
            "meta l4proto { tcp, udp } th dport 53 goto relay\n"
            "ip daddr 127.0.0.0/8 goto loopback\nip6 daddr ::1 goto loopback\n",
            SYN_CONNECTED);
    for (size_t i = 0; i < network->address_count; i++) {
        struct prefix own = prefix_of_host(&network->addresses[i]);
        nftables_write_destination(out, &own);
        fputs("accept\n", out);
    }
    fprintf(out,
            "goto relay\n}\nchain refuse { type filter hook output priority filter\n" SYN
            " meta mark %d reject with tcp reset\n" SYN
            " meta mark %d reject with icmpx no-route\n}\n}\n",
            SYN_REFUSED, SYN_UNREACHABLE);
}

bool relay_filter_set(const struct closed_network *network, struct error *error)
{
    struct nftables *session = nftables_open(error);
    bool done = session && nftables_compose(session, write_table, network, error);
    nftables_close(session);
    if (!done)
        error_prefix(error,
                     "cannot divert the program's traffic with nftables' tproxy, socket and log");
    return done;
}
