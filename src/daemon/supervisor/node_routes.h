/* On a node of a cluster, keeps a route to each address and subnet of a client while it is here. */
#pragma once

#include "dtlsvpn/config/config.h"

struct node_routes;

MUST_CHECK struct node_routes *node_routes_new(unsigned interface_index, struct error *error);
/* The rest accept NULL. */
void node_routes_free(struct node_routes *routes);

/* The addresses come from the files, so the worker can only say who of those is here. */
void node_routes_client_up(struct node_routes *routes, const struct config *config,
                           const char *name);
void node_routes_client_down(struct node_routes *routes, const char *name);

/* Puts the routes back if somebody has flushed them, or has taken the interface down. */
void node_routes_update(struct node_routes *routes, const struct config *config,
                        bool files_changed);
