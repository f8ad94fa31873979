/* Stands in for host_setup.h in a daemon that `dtlsvpn run` or `dtlsvpn forward` has started. It
 * leaves the host alone, and tells that command what its own network namespace is to have. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/tunnel/settings.h"

struct namespace_setup;

/* These two wait for the command, which has said why if it does not answer. */
MUST_CHECK bool namespace_setup_await(int channel);
/* The device is in the command's namespace, so its index is given as 0. */
MUST_CHECK bool namespace_setup_create_tun(int channel, const struct config *config,
                                           struct tun *tun, struct error *error);

/* Stops the worker when the command ends. All arguments must outlast it. NULL without memory. */
MUST_CHECK struct namespace_setup *namespace_setup_start(struct worker_process *worker,
                                                         const struct config *config, int channel);
/* After a reload. It must last until the next call. */
void namespace_setup_set_config(struct namespace_setup *setup, const struct config *config);
void namespace_setup_take_settings(struct namespace_setup *setup, const struct settings *settings);
/* After the host's links have changed. */
void namespace_setup_update(struct namespace_setup *setup);
/* Those in force, which have no address before the first connection. They stay at this place. */
const struct settings *namespace_setup_settings(const struct namespace_setup *setup);
/* Accepts NULL. */
void namespace_setup_stop(struct namespace_setup *setup);
