/* A server's stateful packet filter for one client: doc/access.md.
 *
 * The client may send what its access list allows, and may answer what was opened toward it. Only
 * the list ever admits a flow that the client has opened, so a narrower list cuts such flows. */
#pragma once

#include "dtlsvpn/packet/acl.h"
#include "dtlsvpn/packet/conntrack.h"

struct filter {
    struct acl acl;
    struct conntrack conntrack;
    bool acl_has_changed; /* since the server started */
};

/* Moves the flows to the filter that replaces `old`. */
void filter_inherit(struct filter *filter, struct filter *old);
/* Accepts a zeroed one. */
void filter_free(struct filter *filter);

/* Whether a packet from the client may pass. */
MUST_CHECK bool filter_from_client(struct filter *filter, const struct headers *headers,
                                   usec_t now);

/* Notes a packet on its way to the client. */
void filter_to_client(struct filter *filter, const struct headers *headers, usec_t now);
