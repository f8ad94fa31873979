/* sock_diag(7). To abort, one socket lists, and another destroys what the list shows. */
#include "dtlsvpn/host/netlink/socket_diag.h"

#include "dtlsvpn/base/address_scope.h"
#include "netlink.h"
#include "tcp_opener.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

static void dump(struct inet_diag_req_v2 request, nl_recvmsg_msg_cb_t take, void *context)
{
    SCOPED(nl_sock) lister = nl_socket_alloc();
    if (lister && nl_connect(lister, NETLINK_SOCK_DIAG) == 0)
        (void)!netlink_dump(lister, SOCK_DIAG_BY_FAMILY,
                            (struct bytes){(const uint8_t *)&request, sizeof request}, take,
                            context);
}

struct search {
    const struct ip_address *source;
    struct nl_sock *destroyer;
    struct inet_diag_req_v2 request;
};

static int abort_if_from_source(struct nl_msg *message, void *context)
{
    const struct search *search = context;
    const struct inet_diag_msg *found = nlmsg_data(nlmsg_hdr(message));
    if (found->id.idiag_dport == 0 ||
        memcmp(found->id.idiag_src, search->source->bytes, sizeof found->id.idiag_src) != 0)
        return NL_OK;
    struct inet_diag_req_v2 request = search->request;
    request.id = found->id;
    if (nl_send_simple(search->destroyer, SOCK_DESTROY, 0, &request, sizeof request) >= 0)
        nl_wait_for_ack(search->destroyer);
    return NL_OK;
}

static void abort_protocol(const struct ip_address *source, uint8_t protocol)
{
    SCOPED(nl_sock) destroyer = nl_socket_alloc();
    struct search search = {
        source,
        destroyer,
        {.sdiag_family = AF_INET6, .sdiag_protocol = protocol, .idiag_states = UINT32_MAX}};
    if (destroyer && nl_connect(destroyer, NETLINK_SOCK_DIAG) == 0)
        dump(search.request, abort_if_from_source, &search);
}

void socket_diag_abort(const struct ip_address *source)
{
    abort_protocol(source, IPPROTO_TCP);
    abort_protocol(source, IPPROTO_UDP);
}

struct listing {
    bool listens[UINT16_MAX + 1];
    struct accepted_connections found;
};

/* An IPv6 socket may serve IPv4. */
static struct endpoint read_endpoint(uint8_t family, const uint32_t address[4], uint16_t port)
{
    bool mapped = family == AF_INET6 && IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)address);
    struct endpoint endpoint = {.ip.version = family == AF_INET || mapped ? 4 : 6, ntohs(port)};
    memcpy(endpoint.ip.bytes, mapped ? &address[3] : address, ip_size(&endpoint.ip));
    return endpoint;
}

/* Peer-to-peer programs connect from the port on which they listen. */
static bool was_opened_here(struct nl_msg *message, const struct inet_diag_msg *found)
{
    const struct nlattr *info = nlmsg_find_attr(nlmsg_hdr(message), sizeof *found, INET_DIAG_INFO);
    return !info || tcp_was_opened_here((struct bytes){nla_data(info), (size_t)nla_len(info)},
                                        found->idiag_wqueue);
}

static int note_socket(struct nl_msg *message, void *context)
{
    struct listing *listing = context;
    const struct inet_diag_msg *found = nlmsg_data(nlmsg_hdr(message));
    struct accepted_connection connection = {
        read_endpoint(found->idiag_family, found->id.idiag_src, found->id.idiag_sport),
        read_endpoint(found->idiag_family, found->id.idiag_dst, found->id.idiag_dport)};
    listing->listens[connection.local.port] |= found->idiag_state == TCP_LISTEN;
    if (found->idiag_state == TCP_LISTEN || !listing->listens[connection.local.port] ||
        ip_scope(&connection.local.ip) == SCOPE_HOST || was_opened_here(message, found))
        return NL_OK;
    struct accepted_connection *items =
        reallocarray(listing->found.items, listing->found.count + 1, sizeof *items);
    if (!items)
        return NL_STOP;
    items[listing->found.count++] = connection;
    listing->found.items = items;
    return NL_OK;
}

static int compare_ports(const void *left, const void *right)
{
    const struct accepted_connection *a = left, *b = right;
    return a->local.port - b->local.port;
}

/* The kernel lists a family's listeners before its connections. */
struct accepted_connections socket_diag_list_accepted(void)
{
    struct listing listing = {0};
    struct inet_diag_req_v2 request = {.sdiag_family = AF_INET,
                                       .sdiag_protocol = IPPROTO_TCP,
                                       .idiag_ext = 1 << (INET_DIAG_INFO - 1),
                                       .idiag_states = 1 << TCP_LISTEN | 1 << TCP_ESTABLISHED};
    dump(request, note_socket, &listing);
    request.sdiag_family = AF_INET6;
    dump(request, note_socket, &listing);
    struct accepted_connections found = listing.found;
    if (found.count > 0)
        qsort(found.items, found.count, sizeof *found.items, compare_ports);
    found.count = MIN(found.count, (size_t)ACCEPTED_CONNECTIONS_MAX);
    return found;
}
