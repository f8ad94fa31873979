/* The paths that the supervisor offers. The client gets those whose link has no spent quota. */
#pragma once

#include "quota_meter.h"

#include "dtlsvpn/tunnel/client.h"

/* Starts zeroed. */
struct path_offers {
    struct path_spec items[PATHS_MAX];
    size_t count;
    char problem[sizeof(struct quota_text) + 128]; /* private */
};

/* After the offers or the quotas have changed. */
void path_offers_apply(struct path_offers *offers, const struct quota_meter *quotas,
                       struct client *client, usec_t now);

/* A sentence if spent quotas have left the client no path with a carrier; else NULL. */
const char *path_offers_problem(const struct path_offers *offers);
