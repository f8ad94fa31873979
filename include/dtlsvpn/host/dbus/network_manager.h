/* NetworkManager's metered flags, and its connectivity check.
 *
 * The check binds to each uplink, so the leak filter stops it, and programs are told that the host
 * is offline. With the check off they are told that it is online. So it is off while the tunnel is
 * up, and left to fail while the tunnel is down.
 *
 * A NetworkManager of another network namespace is never asked or told anything. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* NetworkManager makes this when it first starts. */
#define NETWORK_MANAGER_FOLDER "/run/NetworkManager"

/* Its own NMMetered. */
enum nm_metered {
    NM_METERED_UNKNOWN,
    NM_METERED_YES,
    NM_METERED_NO,
    NM_METERED_GUESS_YES,
    NM_METERED_GUESS_NO,
};

enum { METERED_FLAGS_MAX = 64 };

struct network_manager_view {
    struct metered_flag {
        unsigned index; /* of the link */
        enum nm_metered metered;
    } flags[METERED_FLAGS_MAX];
    unsigned flag_count;
    unsigned check_is_blocked; /* not a bool, so that the struct has no padding */
};

enum tunnel_cover {
    COVER_NONE, /* there is no leak filter */
    COVER_TUNNEL_DOWN,
    COVER_TUNNEL_UP,
};

/* False in a build without D-Bus, where the functions below do nothing. */
bool network_manager_is_supported(void);

/* For a child, since it blocks. Reads each enum tunnel_cover from the packet socket, and writes a
 * struct network_manager_view whenever that changes. When the socket is closed, restores the check
 * and returns. */
void network_manager_follow(int socket_fd);

/* After a kill switch is lifted: undoes what a killed daemon has left, and has the check repeated.
 * Blocks for seconds if NetworkManager hangs. */
void network_manager_restore(void);
