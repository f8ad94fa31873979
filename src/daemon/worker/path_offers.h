/* The paths that the supervisor offers. The client gets those whose link has no spent quota. */
#pragma once

#include "quota_meter.h"

#include "dtlsvpn/tunnel/client.h"

/* Starts zeroed. */
struct path_offers {
    struct path_spec items[OFFERS_MAX];
    size_t count;
    struct quota_text spent; /* the first quota that withholds one of them; empty for none */
    bool stranded;           /* and no other has a carrier */
};

/* After the offers or the quotas have changed. */
void path_offers_apply(struct path_offers *offers, const struct quota_meter *quotas,
                       struct client *client, struct outbox *outbox, usec_t now);
