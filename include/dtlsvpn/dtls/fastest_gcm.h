/* Lets a busy AES-GCM key of OpenSSL's move to libgcrypt, where that is faster.
 *
 * Which one is depends on the processor and on both libraries' versions, so it is measured. An idle
 * key stays, since libgcrypt needs three times the memory for it. */
#pragma once

#include "dtlsvpn/base/time.h"
#include "dtlsvpn/dtls/aead.h"

/* A key is busy once it has protected so many blocks. */
enum { FASTEST_GCM_AFTER_BLOCKS = 1 << 16 };

/* Times both for about a millisecond, and returns whether libgcrypt has won. The result holds for
 * the whole process, so this must precede its threads. Without this call, no key ever moves. */
bool fastest_gcm_choose(usec_t (*read_clock)(void));

/* Returns `aead`, or frees it and returns the same key in the faster library. */
MUST_CHECK struct aead *fastest_gcm_move(struct aead *aead, const struct suite *suite);
