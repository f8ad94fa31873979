/* Follows NetworkManager from a child, which runs only on a host that has one. */
#pragma once

#include "dtlsvpn/host/dbus/network_manager.h"

#include <ev.h>

struct network_manager_watch;

/* Keeps `view` up to date, and calls back after each change. NULL if memory is short. */
struct network_manager_watch *network_manager_watch_start(struct ev_loop *loop,
                                                          struct network_manager_view *view,
                                                          void (*on_changed)(void *context),
                                                          void *context);

/* Whether the leak filter is in force. */
void network_manager_watch_set_blocked(struct network_manager_watch *watch, bool blocked);

/* Takes a TO_SUPERVISOR_TUNNEL_UP or a TO_SUPERVISOR_TUNNEL_DOWN. */
void network_manager_watch_set_tunnel(struct network_manager_watch *watch, bool up);

/* Call it after the leak filter is lifted, since NetworkManager checks at once. Accepts NULL. */
void network_manager_watch_stop(struct network_manager_watch *watch);
