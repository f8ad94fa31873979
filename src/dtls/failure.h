/* Why a handshake has failed, in words for people. */
#pragma once

#include "engine.h"

PRINTF_LIKE(2)
struct handshake_failure failure_of(enum handshake_fault fault, const char *format, ...);

/* Right after ENGINE_FAILED, on the same thread. `has_keys` if the key exchange had succeeded. */
struct handshake_failure failure_explain(const struct engine *engine,
                                         const struct dtls_context *context, bool has_keys);
