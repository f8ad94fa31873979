/* All that a server's supervisor does to its host: its sockets, interface, firewall and clients. */
#pragma once

#include "workers_setup.h"

#include "daemon/hook_event.h"

struct server_setup;

/* `on_clients_changed` is called when the clients folder has changed, and should reload. */
MUST_CHECK struct server_setup *server_setup_start(struct worker_process *worker, const char *file,
                                                   struct config *config, const struct tun *tun,
                                                   const struct workers_setup *workers,
                                                   void (*on_clients_changed)(void *context),
                                                   void *context, struct error *error);
/* Takes a TO_SUPERVISOR_RECEIPT. False if it is malformed. */
MUST_CHECK bool server_setup_take_receipt(struct server_setup *setup, struct bytes request);
void server_setup_take_event(struct server_setup *setup, const struct hook_event *event);
/* After a reload. Follow it with server_setup_apply(). */
void server_setup_set_config(struct server_setup *setup, struct config *config);
/* Makes the worker's clients and the host match the config. */
MUST_CHECK bool server_setup_apply(struct server_setup *setup, struct error *error);
/* Sends the worker the clients and their settings again. Failure stops the daemon. */
void server_setup_send_clients(struct server_setup *setup);
/* For a reload that fails or hangs: reads the known clients' files into the config, and applies it.
 */
void server_setup_refresh_clients(struct server_setup *setup);
/* Takes TO_SUPERVISOR_LAST_SEEN. Returns false if it is malformed. */
MUST_CHECK bool server_setup_take_last_seen(struct server_setup *setup, struct bytes report);
/* Accepts NULL. */
void server_setup_stop(struct server_setup *setup);
