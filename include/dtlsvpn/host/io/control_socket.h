/* The Unix socket between `dtlsvpn` and a daemon.
 *
 * The caller sends one word and a newline. The daemon answers with lines of JSON and closes:
 * one object for `status`, one for each event until either side leaves for `events`, and for
 * `reload` {"ok": true}. `down` stops the daemon, and gets {"ok": true} as its last act, when the
 * host is restored and the socket gone. Any request may get {"error": "message"} instead.
 *
 * `portal LINK` gets an object with that link's `index`, its `local` address, its `gateway`, and
 * the `tunnel_dns`. An empty LINK means the preferred one. The connection then stays open, for the
 * caller to ask for sockets on that link. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/types.h>
#include <sys/un.h>

struct control_path {
    char text[sizeof((struct sockaddr_un *)0)->sun_path];
};

/* A daemon's own path in RUNSTATEDIR/dtlsvpn, which is made if need be. It begins with the file's
 * name, and differs for each file and each network namespace. */
MUST_CHECK bool control_default_path(const char *config_file, struct control_path *path,
                                     struct error *error);

/* Lists the default paths of the daemons that run that file, in any network namespace. Returns how
 * many it has listed. */
size_t control_find(const char *config_file, struct control_path *paths, size_t most);

/* Listens, for the owner only, on a non-blocking socket. Takes over the path from a daemon that was
 * killed, but not from one that runs, and never removes anything but a socket. */
MUST_CHECK bool control_listen(const char *path, int *fd, struct error *error);

#define CONTROL_NO_GROUP ((gid_t)-1)

/* Asks the name service, which can hang. A NULL `name` is CONTROL_NO_GROUP. */
MUST_CHECK bool control_find_group(const char *name, gid_t *group, struct error *error);
/* Opens the socket to a group's members as well, or to its owner alone again. */
MUST_CHECK bool control_admit(const char *path, gid_t group, struct error *error);

/* Connects and sends `request`. With a NULL `path`, finds the one daemon that runs in this network
 * namespace, or else, unless it is to be stopped or to lend a link, on this host; if there are
 * several, the error lists them. */
MUST_CHECK bool control_request(const char *path, const char *request, int *fd,
                                struct error *error);

/* After `portal`. The answer is one byte, with the socket if there is one. */
struct control_socket_request {
    uint8_t type; /* SOCK_STREAM or SOCK_DGRAM */
    uint8_t ip_version;
};

/* Asks and waits. Returns a non-blocking socket that is not yet connected, or -1. */
int control_receive_socket(int connection, struct control_socket_request request);
