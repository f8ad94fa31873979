/* The stateless cookie of RFC 6347, 4.2.1: proof that a client receives at its address. */
#pragma once

#include "dtlsvpn/base/random.h"
#include "dtlsvpn/base/time.h"
#include "dtlsvpn/dtls/hello.h"
#include "dtlsvpn/dtls/library.h"

enum {
    COOKIE_SIZE = 16,
    /* Smaller than any record that client_hello_read() accepts, so it amplifies nothing. */
    VERIFY_REQUEST_SIZE = RECORD_HEADER_SIZE + 15 + COOKIE_SIZE,
};

struct cookie_secret {
    struct hmac *mac;
};

MUST_CHECK bool cookie_secret_init(struct cookie_secret *secret, enum library library,
                                   const struct random_source *random);
/* Accepts a zeroed secret. */
void cookie_secret_wipe(struct cookie_secret *secret);

MUST_CHECK bool cookie_make(struct cookie_secret *secret, const struct client_hello *hello,
                            const struct flow *flow, usec_t now, uint8_t cookie[COOKIE_SIZE]);

/* Whether the hello's cookie was made lately, for this hello on this flow. */
MUST_CHECK bool cookie_is_valid(struct cookie_secret *secret, const struct client_hello *hello,
                                const struct flow *flow, usec_t now);
