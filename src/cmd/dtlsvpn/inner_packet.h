/* Whole packets in the program's network namespace, for what a listening socket cannot do.
 *
 * The namespace's firewall hands a packet over by logging it to one of two groups. */
#pragma once

#include "dtlsvpn/base/address.h"

#include <ev.h>

enum inner_group { INNER_GROUP_SYN = 1, INNER_GROUP_PING };

/* The room that receiving takes beside a payload. */
enum { INNER_PACKET_OVERHEAD = 1024 };

/* For arrays with something for IPv4 and for IPv6. */
enum { IP_VERSIONS = 2 };

static inline size_t index_of_version(uint16_t ip_version)
{
    return ip_version == 6;
}

static inline uint16_t version_at_index(size_t index)
{
    return index == 0 ? 4 : 6;
}

struct inner_packet {
    struct ip_address source, destination;
    struct span payload;
};

/* These two need privilege. The first starts a watcher that has its callback. The second gives -1
 * for an IP version that the kernel lacks, and succeeds. */
MUST_CHECK bool inner_packet_watch(struct ev_loop *loop, ev_io *watcher, enum inner_group group);
MUST_CHECK bool inner_packet_open_sender(uint16_t ip_version, int mark, int *fd);
/* Stops a watcher and closes its socket, if it is active. */
void inner_packet_close(struct ev_loop *loop, ev_io *watcher);

/* The payload lies in `room`, which is aligned to 4 bytes. Fails if none waits, or if it is too
 * long. */
MUST_CHECK bool inner_packet_receive(int fd, struct span room, struct inner_packet *packet);

/* What follows the IP header. It may be empty. */
struct span inner_packet_skip_header(struct span packet);

/* Sets the checksum of the payload, which is TCP, ICMP or ICMPv6. */
void inner_packet_send(int fd, uint8_t protocol, const struct inner_packet *packet);
