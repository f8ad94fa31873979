/* A client's certificates, and its signature, outside the library's handshake. It signs with
 * SHA-256: by ECDSA, by DSA, or for RSA by PSS with a salt of the digest's size. */
#pragma once

#include "dtlsvpn/base/bytes.h"

enum { KEY_PROOF_SIGNATURE_MAX = 2048 };

struct key_proof {
    struct bytes chain; /* the items of the list */
    struct bytes content;
    struct bytes signature;
};
