/* A certificate's whole subject, as the text of RFC 4514: "CN=Field Laptop,O=Firm". */
#pragma once

#include "dtlsvpn/dtls/identity.h"

/* To be freed; NULL without memory. Between double quotes it can stand in a file or a log, and
 * subject_parse() takes it back. */
char *subject_text(const X509_NAME *subject);

/* For X509_NAME_free(). Blanks around commas and equals signs do not count. */
MUST_CHECK X509_NAME *subject_parse(const char *text, struct error *error);

/* Stands for a subject where a pin is expected. No key and no name has this pin. Two subjects have
 * the same only if they have the same characters in the same attributes, in the same order. */
MUST_CHECK bool pin_of_subject(const X509_NAME *subject, struct pin *pin);
/* What that is the SHA-256 of; to be freed. NULL without memory. */
char *subject_pinned_text(const X509_NAME *subject);
