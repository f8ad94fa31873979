/* The Unix socket between `dtlsvpn` and a daemon.
 *
 * The caller sends one word and a newline. The daemon answers with lines of JSON and closes:
 * one object for `status`, one for each event until either side leaves for `events`, and for
 * `reload` {"ok": true}. `down` stops the daemon, and gets {"ok": true} as its last act, when the
 * host is restored and the socket gone. Any request may get {"error": "message"} instead.
 *
 * `invocation` gets the daemon's `version`, its working `folder`, its `file` and each --set in
 * `set`.
 *
 * `portal LINK` gets an object with that link's `index`, its `local` address, its `gateway`, and
 * the `tunnel_dns`. An empty LINK means the preferred one. The connection then stays open, for the
 * caller to ask for sockets on that link. `bypass` gets {"ok": true}, and then sockets that follow
 * the host's own routes. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

#include <sys/types.h>

/* Listens, for the owner only, on a non-blocking socket. Takes over the path from a daemon that was
 * killed, but not from one that runs, and never removes anything but a socket. */
MUST_CHECK bool control_listen(const char *path, int *fd, struct error *error);

/* Whether nothing listens there. A socket that we may not try counts as in use. */
bool control_is_abandoned(const char *path);

#define CONTROL_NO_GROUP ((gid_t)-1)

/* Asks the name service, which can hang. A NULL `name` is CONTROL_NO_GROUP. */
MUST_CHECK bool control_find_group(const char *name, gid_t *group, struct error *error);
/* Opens the socket to a group's members as well, or to its owner alone again. */
MUST_CHECK bool control_admit(const char *path, gid_t group, struct error *error);

/* Connects and sends `request`. control_folder.h finds the path. */
MUST_CHECK bool control_request(const char *path, const char *request, int *fd,
                                struct error *error);

/* What a caller may ask for after `portal` or `bypass`. The answer is a message as in
 * ipc_channel.h, with the socket if there is one. */
enum control_item {
    CONTROL_TCP,
    CONTROL_UDP,
    CONTROL_PING,      /* a datagram socket for ICMP echoes, or a raw one; not for `portal` */
    CONTROL_PING_LINK, /* the index of the link that an echo must be sent on, or 0 for any */
    CONTROL_DNS_VIEW,
};

struct control_item_request {
    uint16_t item;
    struct ip_address destination; /* for a ping socket, only its version counts */
};

/* What it takes to tell which name servers lie outside the tunnel. */
struct control_dns_view {
    struct prefix pushed[DNS_SERVERS_MAX];
    struct ip_address gateway; /* of the preferred link; version 0 if there is none */
    uint16_t pushed_count;
    uint32_t link_index;
};

/* These ask and wait. The first returns a non-blocking socket that is not yet connected, or -1. */
int control_receive_socket(int connection, struct control_item_request request);
MUST_CHECK bool control_receive_value(int connection, struct control_item_request request,
                                      void *value, size_t size);
