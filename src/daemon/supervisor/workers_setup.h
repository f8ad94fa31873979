/* Gives each of a server's workers a queue of the TUN device and sockets of its own, and has the
 * kernel steer between them. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/io/steering.h"

/* Starts zeroed. */
struct workers_setup {
    size_t count;
    struct steering *steering; /* NULL with one worker */
};

/* Settles their number, which is one where the kernel will not steer, and makes the TUN device. */
MUST_CHECK bool workers_setup_create_tun(struct workers_setup *setup, const struct config *config,
                                         struct tun *tun, struct error *error);
/* Before TO_WORKER_START. */
MUST_CHECK bool workers_setup_send_queues(const struct workers_setup *setup, const struct tun *tun,
                                          struct worker_process *worker, struct error *error);
/* Takes over a socket from udp_listen(), and sends it with as many more as are needed. */
MUST_CHECK bool workers_setup_send_sockets(const struct workers_setup *setup, int fd,
                                           struct worker_process *worker, struct error *error);
/* Whenever the clients have changed. */
void workers_setup_steer_clients(const struct workers_setup *setup, const struct config *config);

void workers_setup_clear(struct workers_setup *setup);
