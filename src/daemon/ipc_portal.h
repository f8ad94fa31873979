/* The bodies of the messages about login pages. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/time.h"

#include <net/if.h>

/* A link's default gateway in one IP version. */
struct ipc_gateway {
    char link[IFNAMSIZ];
    struct ip_address ip;
    usec_t answered_at; /* 0 unless it answers */
};

/* A link on which `dtlsvpn portal` runs a program. */
struct ipc_login {
    char link[IFNAMSIZ];
};

enum { LOGINS_MAX = 8 };
