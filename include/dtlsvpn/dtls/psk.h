/* Rotating a pre-shared key, which stays as it is in both ends' files: a salt is mixed into it. */
#pragma once

#include "dtlsvpn/dtls/identity.h"

/* HKDF-Extract with SHA-256 (RFC 5869), or for a salt of zeros the key itself. */
MUST_CHECK bool psk_salted(enum library library, const struct pin *psk, const struct pin *salt,
                           struct pin *salted);

/* Each client has a salt of its own, so that none learns another's. Zeros give zeros. */
MUST_CHECK bool psk_salt_for_client(enum library library, const struct pin *psk,
                                    const struct pin *server_salt, struct pin *salt);
