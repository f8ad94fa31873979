/* Runs one program outside the tunnel, as the calling user.
 *
 * The program gets a network namespace that has no link to the host's, and this process relays its
 * traffic (relay.h). So its way out closes with this process, however that ends. */
#pragma once

#include "calling_user.h"
#include "outside.h"

#include "dtlsvpn/host/netlink/closed_network.h"

struct bypass {
    struct outside outside;
    struct closed_network network;
    struct calling_user user;
    /* Runs in the program's process, as the user, and returns only if it fails. `scratch` is a
     * folder in memory, which vanishes with the program. */
    void (*exec)(const void *context, const char *scratch, struct error *error);
    const void *context;
};

/* Waits for the program, and gives its exit status as a shell would. The calling process is left
 * in the program's network namespace, as the user. */
MUST_CHECK bool bypass_run(const struct bypass *bypass, int *exit_status, struct error *error);
