/* A library's HMAC, with a key that is set once. */
#pragma once

#include "dtlsvpn/dtls/library.h"

enum { SHA256_SIZE = 32 };

struct hmac;

/* NULL on failure. */
MUST_CHECK struct hmac *hmac_new(enum library library, const char *digest, struct bytes key);
/* Accepts NULL. */
void hmac_free(struct hmac *hmac);

/* `mac` has the digest's size. */
MUST_CHECK bool hmac_of(struct hmac *hmac, const struct bytes *parts, size_t count,
                        struct span mac);

/* For a key that is used once. */
MUST_CHECK bool hmac_sha256(enum library library, struct bytes key, struct bytes text,
                            uint8_t mac[SHA256_SIZE]);
