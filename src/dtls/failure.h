/* Why a handshake has failed, in words for people. */
#pragma once

#include "engine.h"

PRINTF_LIKE(2)
struct handshake_failure failure_of(enum handshake_fault fault, const char *format, ...);

/* After a check of the peer's certificate has failed: keeps the date, if one is the cause. */
void failure_note_dates(struct engine *engine, X509_STORE_CTX *check);

/* For a certificate that has failed the check with that X509_V_ERR. */
struct handshake_failure failure_of_verdict(const struct engine *engine, long verdict, bool server);
/* For the peer's fatal alert. */
struct handshake_failure failure_of_alert(const struct engine *engine,
                                          const struct dtls_context *context, int alert);
/* For an end that requires it. */
struct handshake_failure failure_of_missing_kem(bool server);

/* Right after ENGINE_FAILED for `record`, on the same thread. `has_keys` if the key exchange had
 * succeeded. */
struct handshake_failure failure_explain(const struct engine *engine,
                                         const struct dtls_context *context, struct bytes record,
                                         bool has_keys);
