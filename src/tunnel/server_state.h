/* What a server is made of. */
#pragma once

#include "former_names.h"
#include "listener.h"
#include "peer.h"

struct server {
    struct server_core core;
    struct listener listener;
    struct former_name *former_names;
    struct number_space *by_cid;
    struct stack *by_flow; /* for clients without CIDs */
    uint32_t generation;   /* random at first, so that a restart never repeats one */
    usec_t sweep_flows_at;
};
