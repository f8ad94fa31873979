/* A record of name servers with resolvconf(8), Debian's or openresolv. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

struct resolvconf_record;

MUST_CHECK struct resolvconf_record *resolvconf_open(struct error *error);
/* They go before the host's other servers, which stay. */
MUST_CHECK bool resolvconf_set(const struct resolvconf_record *record, const struct prefix *servers,
                               size_t count, struct error *error);
/* Deletes the record. Accepts NULL. */
void resolvconf_close(struct resolvconf_record *record);

/* Deletes the records that no process holds any more. */
void resolvconf_sweep(void);
