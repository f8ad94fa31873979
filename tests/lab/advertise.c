/* lab-advertise: router advertisements with a NAT64 prefix, which Debian 12's radvd cannot send. */
#include "support.h"

#include "dtlsvpn/base/cursor.h"

#include <net/if.h>
#include <netinet/icmp6.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-advertise INTERFACE PREFIX [SETTING...]\n"
    "Advertises a NAT64 prefix (RFC 8781) to all nodes of a link, in answer to each solicitation\n"
    "and until SIGTERM. Prints \"ready\" first.\n"
    "\n"
    "  lifetime=S   of the prefix (1800)\n"
    "  router=S     of the sender as a default router (0)\n"
    "  once=1       sends one advertisement unasked, and exits\n";

struct router {
    double lifetime, router_lifetime, once;
    struct prefix prefix;
    unsigned length_code;
    unsigned index;
    int fd;
};

static bool parse(struct router *router, char *const *words, struct error *error)
{
    static const uint16_t lengths[] = {96, 64, 56, 48, 40, 32};
    const struct setting table[] = {
        {"lifetime", &router->lifetime, 0, 65528},
        {"router", &router->router_lifetime, 0, 9000},
        {"once", &router->once, 0, 1},
        {0},
    };
    router->index = if_nametoindex(words[0]);
    if (router->index == 0 || !prefix_parse(words[1], &router->prefix))
        return fail_usage(error, "no such interface, or no prefix");
    while (lengths[router->length_code] != router->prefix.length)
        if (++router->length_code == COUNT_OF(lengths))
            return fail_usage(error, "no NAT64 prefix has that length");
    return settings_parse(table, words + 2, error);
}

static bool open_socket(struct router *router, struct error *error)
{
    static const int hop_limit = 255;
    struct icmp6_filter filter;
    ICMP6_FILTER_SETBLOCKALL(&filter);
    filter.icmp6_filt[ND_ROUTER_SOLICIT / 32] &= ~(1U << ND_ROUTER_SOLICIT % 32);
    int fd = router->fd = socket(AF_INET6, SOCK_RAW | SOCK_NONBLOCK, IPPROTO_ICMPV6);
    if (fd < 0 || setsockopt(fd, IPPROTO_ICMPV6, ICMP6_FILTER, &filter, sizeof filter) < 0 ||
        setsockopt(fd, IPPROTO_IPV6, IPV6_MULTICAST_HOPS, &hop_limit, sizeof hop_limit) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &router->index, sizeof router->index) < 0)
        return fail(error, "cannot open a raw socket: %m");
    return true;
}

static bool advertise(const struct router *router, struct error *error)
{
    uint8_t memory[32];
    struct writer writer = writer_of(memory, sizeof memory);
    write_number(&writer, ND_ROUTER_ADVERT, 1);
    write_number(&writer, 0, 5); /* code, checksum, hop limit and flags */
    write_number(&writer, (unsigned)router->router_lifetime, 2);
    write_number(&writer, 0, 8); /* two timers */
    write_number(&writer, 38, 1);
    write_number(&writer, 2, 1);
    write_number(&writer, (unsigned)router->lifetime / 8 << 3 | router->length_code, 2);
    write_bytes(&writer, router->prefix.ip.bytes, 12);
    struct sockaddr_in6 all_nodes = {.sin6_family = AF_INET6,
                                     .sin6_addr.s6_addr = {0xff, 0x02, [15] = 1},
                                     .sin6_scope_id = router->index};
    return sendto(router->fd, memory, writer.size, 0, (struct sockaddr *)&all_nodes,
                  sizeof all_nodes) > 0 ||
           fail(error, "cannot advertise: %m");
}

static bool answer_solicitations(const struct router *router, struct error *error)
{
    struct pollfd fds[] = {{router->fd, POLLIN, 0}, {-1, POLLIN, 0}};
    if (!stop_signals_open(&fds[1].fd, error))
        return false;
    puts("ready");
    fflush(stdout);
    while (fds[1].revents == 0) {
        poll_until(fds, COUNT_OF(fds), NEVER);
        if (recv(router->fd, NULL, 0, 0) == 0 && !advertise(router, error))
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 2, usage);
    struct router router = {.lifetime = 1800};
    struct error error;
    bool done = parse(&router, argv + 1, &error) && open_socket(&router, &error) &&
                (router.once > 0 ? advertise : answer_solicitations)(&router, &error);
    return done ? EXIT_SUCCESS : error_report(&error);
}
