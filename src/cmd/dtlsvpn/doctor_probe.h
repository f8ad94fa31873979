/* Tries ways to the server with dtlsvpn-ping's sessions, which leave a running tunnel alone. */
#pragma once

#include "cmd/dtlsvpn-ping/report.h"

/* One link's way over one transport. It must not move once it has been tried. */
struct probe {
    char link[IFNAMSIZ];
    enum transport transport;
    bool measures_mtu;
    struct attempt attempt; /* the caller gives it its targets, which are tried in turn */
    bool finished;          /* else `attempt.unsent` says what has happened on this host */
};

/* Tries them side by side, each for PROBE_SECONDS at most. `tcti` is for a key in the TPM. Fails if
 * the profile's layers cannot be used. */
MUST_CHECK bool probes_run(struct probe *probes, size_t count, struct config *profile,
                           const char *tcti, struct error *error);

enum { PROBE_SECONDS = 12 };
