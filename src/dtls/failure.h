/* Why a handshake has failed, in words for people. */
#pragma once

#include "engine.h"

PRINTF_LIKE(2)
struct handshake_failure failure_of(enum handshake_fault fault, const char *format, ...);

/* Keeps the date, in Unix time, for which the peer's certificate or a CA above it has failed. */
void failure_note_dates(struct engine *engine, bool of_ca, bool early, int64_t date);

/* For a peer's certificate that has failed the check. `problem` is in the library's words. */
enum distrust { DISTRUST_WRONG_KEY, DISTRUST_CRL_EXPIRED, DISTRUST_OTHER };
struct handshake_failure failure_of_distrust(const struct engine *engine, enum distrust kind,
                                             const char *problem);

/* For the peer's fatal alert, under the handshake's keys. */
struct handshake_failure failure_of_alert(const struct engine *engine, int alert);
/* For one that the library has read. `has_keys` if the ends had agreed on keys. */
struct handshake_failure failure_of_library_alert(const struct engine *engine, int alert,
                                                  bool has_keys);

/* For a server that has no suite, group or signature in common with the client. */
struct handshake_failure failure_of_offer(const struct engine *engine);
/* For an end that requires it. */
struct handshake_failure failure_of_missing_kem(bool server);

/* Whether the record has part of a Certificate message that is too long. */
bool failure_chain_is_too_long(struct bytes record);
struct handshake_failure failure_of_long_chain(void);
