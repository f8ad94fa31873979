/* How a connection uses the client's links. The values stand on the wire. */
#pragma once

enum multipath_mode {
    MULTIPATH_FAILOVER,  /* one at a time */
    MULTIPATH_BOND,      /* as many as the traffic needs, and real-time flows on two */
    MULTIPATH_REDUNDANT, /* everything on all */
};

/* As it stands in a profile and in JSON. */
static inline const char *multipath_mode_name(enum multipath_mode mode)
{
    return mode == MULTIPATH_BOND ? "bond" : mode == MULTIPATH_REDUNDANT ? "redundant" : "failover";
}
