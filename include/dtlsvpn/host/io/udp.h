/* UDP sockets that move batches. The privileged process opens them and hands them on. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/outbox.h"

/* Some milliseconds at full speed: what arrives while the process is not scheduled. */
enum { UDP_SOCKET_BUFFER_SIZE = 4 << 20 };

/* Opens a server's socket on every local address of one IP version. Sets `*fd` to -1, and succeeds,
 * if the host lacks that version altogether. */
MUST_CHECK bool udp_listen(uint16_t version, uint16_t port, int *fd, struct error *error);

/* Opens one more on the port of that one. Returns -1 and sets errno on failure. */
int udp_listen_beside(int first);

/* Opens a client's socket on one interface, or with index 0 on any, and tells its port, which no
 * other UDP socket of that IP version has. A `source` of zeros but for its version leaves the
 * choice to the kernel. A mark other than 0 takes CAP_NET_ADMIN. Returns -1 and sets errno on
 * failure. */
int udp_open(unsigned interface_index, uint32_t mark, const struct ip_address *source,
             uint16_t *port);
/* For a socket that answers from the address that was called; udp_listen() does this. */
MUST_CHECK bool udp_ask_for_local_address(int fd, uint16_t version);
/* Sends nothing. Sets errno on failure. */
MUST_CHECK bool udp_connect(int fd, const struct endpoint *remote);

struct udp_socket {
    int fd;
    uint32_t id;           /* `socket` in its flows */
    struct endpoint local; /* of a server's socket, only the version and the port */
    bool connected;
    bool gso;
    /* Those to which the kernel has refused a batch, by their hash. One that is displaced only
     * costs another refusal. NULL before the first, which is logged. */
    struct endpoint *without_gso;
};

/* Takes over a descriptor from udp_listen() or udp_connect(). Needs no privilege. Turns on the
 * offloads that are wanted and that the kernel has. */
void udp_adopt(struct udp_socket *udp, int fd, uint32_t id, bool gso, bool gro);
void udp_close(struct udp_socket *udp);

/* Sends GSO batches in order, a server's from each flow's local address. Never blocks. Returns the
 * number of datagrams that could not be sent. */
size_t udp_send(struct udp_socket *udp, const struct gso_batch *batches, size_t count);

/* Memory for the GSO batches that one call receives. */
struct udp_inbox;

MUST_CHECK struct udp_inbox *udp_inbox_new(void);
/* Accepts NULL. */
void udp_inbox_free(struct udp_inbox *inbox);

/* What an ICMP message, or the kernel itself, has said about a datagram that was too big. */
struct udp_too_big {
    struct endpoint remote;
    uint16_t mtu;
};

struct udp_received {
    const struct gso_batch *batches; /* valid until the inbox is used again */
    size_t count;
    bool more;    /* the inbox was full, so more may be waiting */
    bool refused; /* an ICMP "port unreachable" has come */
    const struct udp_too_big *too_big;
    size_t too_big_count;
};

/* Takes what is waiting, with one system call if nothing goes wrong. Never blocks. */
struct udp_received udp_receive(const struct udp_socket *udp, struct udp_inbox *inbox);
