/* The first fields of the key exchange's two messages: doc/protocol.md. */
#pragma once

#include "dtlsvpn/dtls/extension.h"
#include "dtlsvpn/dtls/post_quantum.h"
#include "dtlsvpn/dtls/record_key.h"

/* Each fails unless the record holds the first part of its message. */

/* Fills in the instance and the first ids. */
MUST_CHECK bool exchange_read_offer(const struct plaintext *plaintext, struct features *features);
MUST_CHECK bool exchange_read_answer(const struct plaintext *plaintext,
                                     enum post_quantum *protection);
