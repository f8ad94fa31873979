/* libcrypto's HMAC, with a key that is set once. */
#pragma once

#include "dtlsvpn/base/bytes.h"

#include <openssl/evp.h>

/* For EVP_MAC_CTX_free(). NULL on failure. */
MUST_CHECK EVP_MAC_CTX *hmac_new(const char *digest, struct bytes key);

/* `mac` has the digest's size. */
MUST_CHECK bool hmac_of(EVP_MAC_CTX *hmac, const struct bytes *parts, size_t count,
                        struct span mac);
