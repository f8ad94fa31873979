/* The way in to GnuTLS, in a build with or without it. */
#pragma once

#include "dtls/library_ops.h"

/* NULL if this build or this host lacks it. */
const struct library_ops *gnu_load(struct error *error);
/* Likewise, but it loads only libgcrypt, and so only the ciphers may be used. */
const struct primitives *gnu_load_ciphers(void);
