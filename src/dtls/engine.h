/* A library's side of one handshake: it is fed single records, and what it writes is collected. */
#pragma once

#include "dtlsvpn/dtls/flight.h"
#include "dtlsvpn/dtls/handshake.h"

#include <pthread.h>

/* This end's certificate, as far as it explains the peer's alerts. */
struct own_certificate {
    bool is_from_ca;
    int64_t valid_from; /* in Unix time */
    int64_t valid_until;
};

struct dtls_context {
    enum library library;
    const struct library_ops *ops;
    void *state;            /* the library's */
    pthread_rwlock_t *lock; /* held to replace the key or the authorities, and by jobs */
    struct dtls_options options;
    const struct suite *suite; /* the layer's, or NULL where there is a choice */
    const struct group *group;
    X509 *certificate; /* these two are for the status */
    STACK_OF(X509) * chain;
    struct own_certificate own;
    bool has_authorities;
    struct authority *authority; /* the layer's, or NULL */
    bool uses_kem;
};

/* The caller sets the fields up to `next`, and zeroes the rest. */
struct engine {
    const struct dtls_context *context;
    struct extensions extensions;
    bool pinned; /* whether the peer must be `expected` */
    struct pin expected;
    struct pin next; /* will do as well, unless it is zeros */

    void *state; /* the library's; NULL unless it is running */
    struct own_certificate own;
    bool used_next_psk;
    bool lacks_wanted_certificate;
    struct pin peer; /* zero until its certificate has come */
    struct pin peer_subject;
    char peer_label[PEER_LABEL_SIZE];
    char dates_problem[128]; /* which certificate of the peer's is not valid now, and why */
    STACK_OF(X509) * chain;  /* once authorities have vouched for the peer */
    struct bytes input;
    struct span output; /* records without a CID; the caller empties it */
};

/* What the two ends have settled so far. */
struct agreement {
    bool has_suite;
    bool encrypt_then_mac;
    bool extended_master_secret;
    const struct group *group; /* NULL if there is none that we know */
    uint16_t fragment_max;     /* as in the features */
};

/* Why this end gives a handshake up, and what it tells the peer. */
struct refusal {
    enum alert alert;
    struct handshake_failure failure;
};

/* Returns false. */
static inline bool refuse(struct refusal *refusal, enum alert alert,
                          struct handshake_failure failure)
{
    *refusal = (struct refusal){alert, failure};
    return false;
}

enum engine_result { ENGINE_WAITING, ENGINE_DONE, ENGINE_FAILED };

MUST_CHECK bool engine_start(struct engine *engine);
void engine_stop(struct engine *engine);

/* For the libraries' callbacks. */

/* The largest record to write. */
unsigned engine_mtu(const struct engine *engine);
/* Gives out the input, once. Returns its size, or 0. */
size_t engine_read(struct engine *engine, struct span out);
MUST_CHECK bool engine_write(struct engine *engine, struct bytes records);
