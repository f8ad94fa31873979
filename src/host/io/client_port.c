/* Sockets on different addresses or links may share a port, so the kernel picks ours for a socket
 * that is on all of them. */
#include "client_port.h"

#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/tunnel/steering.h"

#include <netinet/in.h>

/* Another program may take the port between the two steps. */
enum { ATTEMPTS_MAX = 4 };

/* `wanted`, or for 0 any. Returns 0 and sets errno on failure. */
static uint16_t find_free_port(int type, uint16_t version, uint16_t wanted)
{
    struct endpoint any = {.ip.version = version, .port = wanted};
    int fd = socket(ip_family(&any.ip), type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    uint16_t port = bind_endpoint(fd, &any) ? local_endpoint(fd).port : 0;
    close_keeping_errno(fd);
    return port;
}

static uint16_t choose_port(int type, uint16_t version, uint16_t node_choice)
{
    for (int attempt = 0; node_choice != 0 && attempt < ATTEMPTS_MAX; attempt++) {
        uint16_t near = find_free_port(type, version, 0);
        uint16_t wanted = (uint16_t)((near & ~NODE_CHOICE_MASK) | (node_choice & NODE_CHOICE_MASK));
        if (near != 0 && find_free_port(type, version, wanted) != 0)
            return wanted;
    }
    return find_free_port(type, version, 0);
}

bool client_port_bind(int fd, int type, unsigned interface_index, uint32_t mark,
                      const struct ip_address *source, uint16_t node_choice, uint16_t *port)
{
    if (!tie_to_uplink(fd, interface_index, mark))
        return false;
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        *port = choose_port(type, source->version, node_choice);
        if (*port != 0 && bind_endpoint(fd, &(struct endpoint){*source, *port}))
            return true;
        if (errno != EADDRINUSE)
            break;
    }
    return false;
}
