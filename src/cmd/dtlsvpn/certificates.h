/* What the commands take from the certificates that --cert names. */
#pragma once

#include "command.h"

#include "dtlsvpn/config/enrolment.h"

/* From --passphrase-file, or else the terminal. Wipe it afterwards. */
struct passphrase_source certificates_passphrases(const struct arguments *arguments);

/* Adds a `subject` to a new client's `record` for each layer that has a CA, from --cert, or from a
 * request that does not ask for the client's name. `requests` may be zeroed. */
MUST_CHECK bool certificates_add_subjects(const struct arguments *arguments,
                                          const struct config *server,
                                          const struct enrolment_requests *requests,
                                          struct ini *record, struct error *error);

/* Says on standard error by which subjects the client is known. */
void certificates_print_subjects(const struct config *server, const struct ini *record);
