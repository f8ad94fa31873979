/* Verifies a client's new addresses (RFC 9853), and tracks which of them gets the data.
 *
 * The client chooses the path, and the server binds each path to one verified address. A record
 * from any other address only claims the path. The new address and the old one are then challenged
 * at once. The new one is bound as soon as it answers, but an answer from the old one takes the
 * path back. So an attacker gains nothing by racing copies of real records.
 *
 * An address can be bound to the wrong path: a record without a heartbeat payload is assumed to
 * belong to the chosen path, and a NAT can give one path the address that another had. So a bound
 * address may claim the chosen path too, and the client's answer says whether that is right. */
#pragma once

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/timers.h"
#include "dtlsvpn/path/path.h"
#include "dtlsvpn/path/routability.h"

/* One run of challenges to one address. */
struct check {
    bool running;
    uint16_t path;  /* that the address claims, or already has */
    bool was_bound; /* it had that path when the check began */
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

/* An address that the client has been heard from. */
struct client_address {
    struct path path; /* its id is 0 until a heartbeat has told it */
    bool bound;
    bool closed;         /* it was a TCP connection */
    bool answered;       /* a heartbeat of the chosen path, while the data went elsewhere */
    uint16_t named_path; /* by the latest heartbeat from there; 0 for none */
    uint64_t claim;      /* the number of its latest claim; a later claim wins */
    struct check check;
    unsigned rejections;
    usec_t ignored_until;
    struct client_address *next;
};

struct path_validation {
    struct client_address *list;
    struct client_address *active; /* never NULL, always verified */
    struct client_address
        *latest;          /* where the client last seemed to send its data from; never NULL */
    uint16_t chosen_path; /* the path that the client has chosen */
    uint16_t switches;
    usec_t switched_at;
    bool forced;     /* set by a switch away from a failed path; the caller clears it */
    bool can_verify; /* the client speaks RFC 9853 */
    uint64_t claims;
    usec_t retried_at;
};

/* `flow` is the one that the handshake has verified. Fails without memory. */
MUST_CHECK bool path_validation_init(struct path_validation *validation, const struct flow *flow,
                                     bool can_verify);
void path_validation_free(struct path_validation *validation);

/* NULL for an unknown address. */
struct client_address *path_validation_find(const struct path_validation *validation,
                                            const struct flow *flow);
/* The address that a path is bound to, or NULL. */
struct client_address *path_validation_bound(const struct path_validation *validation,
                                             uint16_t path);

/* The newest record so far came from `flow`, or a heartbeat with the payload `fields` did. With
 * NULL for `fields`, the record claims the chosen path. Returns NULL without memory. May change
 * `active`. */
struct client_address *path_validation_claim(struct path_validation *validation,
                                             const struct flow *flow,
                                             const struct heartbeat_payload *fields, usec_t now);

/* Call it when data does not seem to arrive on a path. Challenges again the addresses
 * whose claims were rejected: a NAT may keep an old mapping open for a while after it has begun to
 * use a new one. */
void path_validation_retry_claims(struct path_validation *validation, uint16_t path, usec_t now);

/* Call it when data goes to a client that sends no acks. While that client sends from another
 * address, the active one is challenged from time to time. */
void path_validation_recheck_active(struct path_validation *validation, usec_t now);

/* Whether to answer a heartbeat at its source. The client takes answers on its chosen path as proof
 * that data can reach it, so an address that gets no data gets only one answer. */
MUST_CHECK bool path_validation_may_answer(const struct path_validation *validation,
                                           struct client_address *from,
                                           const struct heartbeat_payload *fields);

/* False if the answer matches no open challenge. May change `active`. */
MUST_CHECK bool path_validation_answer(struct path_validation *validation,
                                       const struct routability *answer, usec_t now);

/* An address to challenge now, with the cookie to send, or NULL. Call it until it gives NULL. May
 * change `active`. */
struct client_address *path_validation_next_challenge(struct path_validation *validation,
                                                      const struct random_source *random,
                                                      uint64_t *cookie, usec_t now);
usec_t path_validation_deadline(const struct path_validation *validation);
