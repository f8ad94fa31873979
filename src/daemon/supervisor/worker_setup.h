/* The messages that give a new worker its keys, its settings and the TUN device. */
#pragma once

#include "invocation.h"
#include "worker_process.h"

/* Opens the file of --keylog. Does nothing if `path` is NULL. */
MUST_CHECK bool worker_setup_send_keylog(struct worker_process *worker, const char *path,
                                         struct error *error);
/* `sealed` says that the keys are from a sealed file. */
MUST_CHECK bool worker_setup_send_layers(struct worker_process *worker, const struct config *config,
                                         bool sealed, struct error *error);
/* The last of them. Closes the device's descriptor here. */
void worker_setup_send_start(struct worker_process *worker, const struct config *config,
                             struct tun *tun, size_t workers, const struct invocation *invocation);

/* After a server's reload, the keys and certificates that have changed. */
MUST_CHECK bool worker_setup_send_new_keys(struct worker_process *worker, const struct config *old,
                                           const struct config *fresh, struct error *error);
