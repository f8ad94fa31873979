/* Carries a server's CRLs to its clients. The settings offer them, and the client fetches those
 * that it lacks, a chunk at a time. */
#pragma once

#include "dtlsvpn/tunnel/connection.h"
#include "dtlsvpn/tunnel/settings.h"

/* The server's half */

/* Lists the CRLs of its layers. */
struct crl_offers crl_offers_of(const struct layers *layers);

/* False if it has no such CRL, or no such part of it. */
MUST_CHECK bool crl_send_chunk(struct connection *connection, const struct layers *layers,
                               const struct chunk *wanted);

/* The client's half */

/* Starts zeroed. */
struct crl_fetch {
    struct crl_offers wanted; /* the last is under way */
    struct span der;          /* what has come of it */
    usec_t request_at;
    unsigned requests;
};

/* Starts again, with the offered CRLs that a layer needs and lacks. */
void crl_fetch_start(struct crl_fetch *fetch, const struct crl_offers *offers,
                     const struct layers *layers);

typedef void crl_receiver(void *context, size_t layer, struct bytes der);

/* Hands each whole CRL to `take`. False if the chunk is malformed. */
MUST_CHECK bool crl_fetch_receive(struct crl_fetch *fetch, const struct chunk *chunk,
                                  crl_receiver *take, void *context);

usec_t crl_fetch_advance(struct crl_fetch *fetch, struct connection *connection, usec_t now);

void crl_fetch_clear(struct crl_fetch *fetch);
