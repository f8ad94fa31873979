/* The pool of Connection IDs that a handshake issues for further paths: doc/protocol.md.
 *
 * Both ends derive it from the handshake's secret. So no message has to carry it, and a new path
 * can be used at once. */
#pragma once

#include "dtlsvpn/dtls/record_key.h"

enum { PATH_CID_MIN = 4, PATH_CID_MAX = 8, PATH_CID_SECRET_SIZE = 32 };

/* The first two bytes of each CID toward the server: tunnel/steering.h. */
struct cid_prefix {
    uint8_t node; /* 0 outside a cluster */
    uint8_t thread;
};

struct path_cid_secret {
    uint8_t bytes[PATH_CID_SECRET_SIZE];
    enum library library;
    struct cid_prefix prefix;
};

/* Each end uses as many of the bytes as the handshake's CID has. */
struct path_cids {
    uint8_t by_sender[2][PATH_CID_MAX];
};

MUST_CHECK bool path_cid_secret_init(struct path_cid_secret *secret,
                                     const struct key_source *source);

/* The CIDs of number space `index`, from 1. Fails without memory. */
MUST_CHECK bool path_cids_derive(const struct path_cid_secret *secret, uint8_t index,
                                 struct path_cids *cids);
