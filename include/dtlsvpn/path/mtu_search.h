/* Finds the largest packet that one path carries in one direction, after RFC 8899.
 *
 * One lost probe is enough to look lower, which makes the search quick. But a limit stands only
 * once probes of one byte more have been lost several times, each time next to one of the limit's
 * own size that arrived. So neither loss nor an outage is taken for a limit. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/time.h"

#include <stdbool.h>
#include <stddef.h>

struct mtu_search {
    uint16_t base;    /* assumed to work */
    uint16_t ceiling; /* the link's MTU */
    uint16_t mtu;     /* the largest size known to arrive */
    uint16_t too_big; /* the smallest size that seems not to; ceiling + 1 if none */
    uint16_t guess;   /* worth trying first */
    uint16_t in_flight;
    bool checking;  /* the next probe is of `mtu` itself */
    bool just_lost; /* and follows the loss of one byte more */
    bool settled;
    bool used;              /* by a packet above `base`, since it settled */
    unsigned losses_above;  /* of probes of mtu + 1 */
    unsigned losses_at_mtu; /* of probes of `mtu` itself */
    unsigned raises;        /* searches upward that found nothing */
    usec_t due;             /* of the next probe, or of the answer to the one in flight */
    usec_t confirm_by;      /* when a large packet that is still unconfirmed starts a check */
};

/* TCP carries any size, so for such a flow there is nothing to search, and it never settles. */
void mtu_search_init(struct mtu_search *search, const struct flow *flow, uint16_t ceiling);

usec_t mtu_search_deadline(const struct mtu_search *search);

/* The size to probe now, or 0. An unanswered probe counts as lost after `timeout`, and may lower
 * `mtu` to the base. */
uint16_t mtu_search_advance(struct mtu_search *search, usec_t timeout, usec_t now);

/* Also for an answer that comes late. */
void mtu_search_answered(struct mtu_search *search, uint16_t size, usec_t now);

/* A packet above the base size was sent. Unless it is confirmed by `confirm_by`, check. */
void mtu_search_used(struct mtu_search *search, usec_t confirm_by);
void mtu_search_confirmed(struct mtu_search *search);

/* An ICMP message, which may be forged, says that the limit is `size`, or with 0 just that it is
 * lower. This only starts a check. */
void mtu_search_hint(struct mtu_search *search, uint16_t size, usec_t now);
