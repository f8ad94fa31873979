/* Warnings about certificates and CRLs that will soon expire, or have. */
#pragma once

#include "dtlsvpn/dtls/identity.h"

#include <stddef.h>
#include <time.h>

/* Reports one for each that is in the last quarter of its life and within 90 days of its end: an
 * end's `own` certificates, unless self-signed, and those in the PEM text `authorities`, which may
 * be NULL. Returns when to call again: in a day, or as soon as another warning is due. */
time_t expiry_warn(size_t layer, const struct identity *own, const char *authorities, time_t now);
