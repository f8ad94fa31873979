/* Finds a library's operations. */
#include "gnutls/library.h"
#include "openssl/library.h"

#include <assert.h>

const char *library_name(enum library library)
{
    return library == LIBRARY_GNUTLS ? "gnutls" : "openssl";
}

const char *library_title(enum library library)
{
    return library == LIBRARY_GNUTLS ? "GnuTLS" : "OpenSSL";
}

bool library_load(enum library library, struct error *error)
{
    return library == LIBRARY_OPENSSL || gnu_load(error);
}

const struct library_ops *library_ops(enum library library)
{
    struct error unused;
    const struct library_ops *ops = library == LIBRARY_OPENSSL ? &openssl_ops : gnu_load(&unused);
    assert(ops);
    return ops;
}

bool library_random(enum library library, void *out, size_t size)
{
    return library_primitives(library)->random((struct span){out, size});
}
