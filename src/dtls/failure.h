/* Why a handshake has failed, in words for people. */
#pragma once

#include "engine.h"

PRINTF_LIKE(2)
struct handshake_failure failure_of(enum handshake_fault fault, const char *format, ...);

/* After a check of the peer's certificate has failed: keeps the date, if one is the cause. */
void failure_note_dates(struct engine *engine, X509_STORE_CTX *check);

/* Right after ENGINE_FAILED for `record`, on the same thread. `has_keys` if the key exchange had
 * succeeded. */
struct handshake_failure failure_explain(const struct engine *engine,
                                         const struct dtls_context *context, struct bytes record,
                                         bool has_keys);
