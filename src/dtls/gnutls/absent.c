/* Stands in for GnuTLS in a build without it. */
#include "library.h"

const struct library_ops *gnu_load(struct error *error)
{
    error_set(error, EXIT_USAGE,
              "this dtlsvpn was built without GnuTLS; install a full build, or take 'gnutls:' off "
              "the suite if OpenSSL has it too");
    return NULL;
}

const struct primitives *gnu_load_ciphers(void)
{
    return NULL;
}
