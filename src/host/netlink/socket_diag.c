/* sock_diag(7): one socket lists, and another destroys what the list shows. */
#include "dtlsvpn/host/netlink/socket_diag.h"

#include "netlink.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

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
    SCOPED(nl_sock) lister = nl_socket_alloc();
    SCOPED(nl_sock) destroyer = nl_socket_alloc();
    struct search search = {
        source,
        destroyer,
        {.sdiag_family = AF_INET6, .sdiag_protocol = protocol, .idiag_states = UINT32_MAX}};
    if (!lister || !destroyer || nl_connect(lister, NETLINK_SOCK_DIAG) < 0 ||
        nl_connect(destroyer, NETLINK_SOCK_DIAG) < 0)
        return;
    nl_socket_modify_cb(lister, NL_CB_VALID, NL_CB_CUSTOM, abort_if_from_source, &search);
    if (nl_send_simple(lister, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &search.request,
                       sizeof search.request) >= 0)
        nl_recvmsgs_default(lister);
}

void socket_diag_abort(const struct ip_address *source)
{
    abort_protocol(source, IPPROTO_TCP);
    abort_protocol(source, IPPROTO_UDP);
}
