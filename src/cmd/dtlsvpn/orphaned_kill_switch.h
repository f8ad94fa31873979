/* A kill switch that is in force without its daemon. It takes root to see one. */
#pragma once

#include "dtlsvpn/host/firewall/leak_filter.h"

struct orphaned_kill_switch {
    enum kill_switch mode;
    struct leak_filter_profile profile;
    char message[256]; /* what it does, and how to lift it */
};

bool orphaned_kill_switch_find(struct orphaned_kill_switch *orphan);

/* The same, after a command has got no answer from a daemon. Adds what it learns to `error`. */
bool orphaned_kill_switch_explain(struct orphaned_kill_switch *orphan, struct error *error);

/* `profile` is a name or a file. */
bool orphaned_kill_switch_is_of(const struct orphaned_kill_switch *orphan, const char *profile);
