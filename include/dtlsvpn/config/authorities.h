/* A layer's `ca` and `crl`: reading them, and what they say of an end's own certificate. */
#pragma once

#include "dtlsvpn/config/ini.h"

/* As the value of `ca`, stands for the file's own TRUSTED CERTIFICATE blocks. */
#define AUTHORITIES_INLINE "inline"

/* Puts the file's certificates, and nothing else of it, in a NULL `pem`. Free that in any case. */
MUST_CHECK bool authorities_read_certificates(const char *path, char **pem, struct error *error);

/* Reads the layer's CA and CRL files as they are now, into one PEM text to be freed. */
MUST_CHECK bool authorities_read(const struct config *config, size_t layer, char **pem,
                                 struct error *error);

/* Finds a name under which the layer's authorities vouch for the server's own certificate: the host
 * of an endpoint, or else one that the certificate lists, which may be a wildcard. */
MUST_CHECK bool authorities_name_server(const struct config *server, size_t layer,
                                        char name[HOST_NAME_LENGTH_MAX + 1], struct error *error);

/* Fails with EXIT_USAGE if the CRLs among `pem` revoke a server's own certificate, or a CA above
 * it. */
MUST_CHECK bool authorities_check_server(const char *pem, const struct identity *own,
                                         struct error *error);

/* Writes the certificates among `pem` as the blocks of an inline `ca`. */
MUST_CHECK bool authorities_write_inline(const char *pem, FILE *out);
