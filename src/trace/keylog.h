/* The secrets in a key log (the SSLKEYLOGFILE format), which may still be growing. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/dtls/record_key.h"

struct keylog;

enum secret_kind {
    SECRET_TRAFFIC,   /* the only one of a plain handshake */
    SECRET_HANDSHAKE, /* for epoch 1 of one with a key exchange */
    SECRET_KINDS,
};

MUST_CHECK struct keylog *keylog_open(const char *path, struct error *error);
/* Accepts NULL. */
void keylog_close(struct keylog *keylog);

/* These fill in the master secret that goes with the client's random, reading on if need be: the
 * traffic's, or the handshake's. */
MUST_CHECK bool keylog_find(struct keylog *keylog, struct key_source *source);
MUST_CHECK bool keylog_find_handshake(struct keylog *keylog, struct key_source *source);
