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

/* Fills in the master secret that goes with the client's random, reading on if need be. */
MUST_CHECK bool keylog_find(struct keylog *keylog, enum secret_kind kind,
                            struct key_source *source);
