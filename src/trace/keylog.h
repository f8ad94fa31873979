/* The secrets in a key log (the SSLKEYLOGFILE format), which may still be growing. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/dtls/record_key.h"

struct keylog;

MUST_CHECK struct keylog *keylog_open(const char *path, struct error *error);
/* Accepts NULL. */
void keylog_close(struct keylog *keylog);

/* Fills in the master secret that goes with the client's random, reading on if need be. */
MUST_CHECK bool keylog_find(struct keylog *keylog, struct key_source *source);
