/* The server's view of a client's paths: which address belongs to which, and which gets the data.
 *
 * The client chooses the path, and the server binds each path to one verified address. A record
 * from any other address is only a claim. The claimant and the bound address are then challenged at
 * once (RFC 9853). The claimant is bound as soon as it answers, but an answer from the old address
 * takes the path back, so racing copies of real records gains an attacker nothing.
 *
 * An address can be bound to the wrong path: a record without a heartbeat payload is taken for the
 * chosen path's, and a NAT can give one path the address that another had. So a bound address may
 * claim the chosen path too, and the client's answer says whether it is right. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/path/path.h"
#include "dtlsvpn/path/routability.h"

struct check {
    bool running;
    uint16_t path;  /* that the address claims or defends */
    bool defending; /* it had that path when the check began */
    unsigned sent;
    usec_t started_at;
    usec_t next_at;
    usec_t spacing;
    struct {
        uint64_t cookie;
        usec_t sent_at;
        bool chosen; /* the path was the client's choice then */
    } challenges[CHALLENGES_MAX];
};

struct binding {
    struct path path; /* its id is 0 until the client has named it */
    bool bound;
    bool answered;  /* a heartbeat of the chosen path's, while the data went elsewhere */
    uint64_t claim; /* orders the claims */
    struct check check;
    unsigned refusals;
    usec_t refused_until;
    struct binding *next;
};

struct path_validation {
    struct binding *list;
    struct binding *active; /* never NULL, always verified */
    struct binding *latest; /* where the client last seemed to send its data from; never NULL */
    uint16_t wanted;        /* the path that the client has chosen */
    uint16_t switches;
    usec_t switched_at;
    bool forced;     /* set by a switch away from a failed path; the caller clears it */
    bool can_verify; /* the client speaks RFC 9853 */
    uint64_t claims;
    usec_t doubted_at;
};

/* `flow` is the one that the handshake has verified. Fails without memory. */
MUST_CHECK bool path_validation_init(struct path_validation *validation, const struct flow *flow,
                                     bool can_verify);
void path_validation_free(struct path_validation *validation);

/* NULL for an unknown address. */
struct binding *path_validation_find(const struct path_validation *validation,
                                     const struct flow *flow);
/* The address that a path is bound to, or NULL. */
struct binding *path_validation_bound(const struct path_validation *validation, uint16_t path);

/* The newest record so far, or a heartbeat with a `fields`, came from `flow`. Without a heartbeat
 * payload it is taken for the chosen path's. Returns NULL without memory. May change `active`. */
struct binding *path_validation_claim(struct path_validation *validation, const struct flow *flow,
                                      const struct heartbeat_payload *fields, usec_t now);

/* Data does not seem to arrive at the active address, so those that lost to it get another chance.
 * A NAT may keep an old mapping open for a while after it has begun to use a new one. */
void path_validation_doubt(struct path_validation *validation, usec_t now);

/* Data goes to the active address, and no report will say whether it arrives. While the client
 * sends from another, this has the active one challenged from time to time. */
void path_validation_watch(struct path_validation *validation, usec_t now);

/* Whether to answer a heartbeat where it came from. The client takes answers on its chosen path for
 * proof that data can reach it, so an address that gets no data gets only one. */
MUST_CHECK bool path_validation_may_answer(const struct path_validation *validation,
                                           struct binding *from,
                                           const struct heartbeat_payload *fields);

/* False if the answer matches no open challenge. May change `active`. */
MUST_CHECK bool path_validation_answer(struct path_validation *validation,
                                       const struct routability *answer, usec_t now);

/* An address to challenge now, with the cookie to send, or NULL. Call it until it gives NULL. May
 * change `active`. */
struct binding *path_validation_next_challenge(struct path_validation *validation,
                                               const struct random_source *random, uint64_t *cookie,
                                               usec_t now);
usec_t path_validation_deadline(const struct path_validation *validation);
