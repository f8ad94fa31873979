/* Enrols a device whose keys never leave it: the server reads the device's request, and the device
 * reads the server's answer. The answer is a profile with the request in place of keys. */
#pragma once

#include "dtlsvpn/config/ini.h"
#include "dtlsvpn/dtls/key_request.h"

/* One for each layer; a layer with a pre-shared key has none. */
struct enrolment_requests {
    struct key_request keys[LAYERS_MAX];
    char *pem[LAYERS_MAX];
};

/* Reads a request for each layer of `config` that takes a key, which must suit that layer. Call
 * enrolment_free_requests() after a failure too. */
MUST_CHECK bool enrolment_read_requests(struct enrolment_requests *requests, const char *path,
                                        const struct config *config, struct error *error);
/* Accepts zeroed ones. */
void enrolment_free_requests(struct enrolment_requests *requests);

/* A client's certificate, to be freed, which the server's layer must accept with the chain in the
 * same file. It must be for `key`, unless that is NULL. */
MUST_CHECK X509 *enrolment_read_certificate(const char *path, const struct layer *server,
                                            EVP_PKEY *key, struct passphrase_source *passphrases,
                                            struct error *error);

/* The lists end at a NULL. With `requested_keys`, the certificates are for those, in any order.
 * Without, they are for the layers that use a CA, outermost first, and each has its key in `keys`
 * or in its own file. */
struct answer_files {
    const char *answer;
    const char *requested_keys; /* the file that `dtlsvpn request` has left, or NULL */
    const char *certificates[LAYERS_MAX];
    const char *keys[LAYERS_MAX];
    struct passphrase_source *passphrases;
};

/* Puts a profile together in `ini` and a zeroed `config`. Free both after a failure too. */
MUST_CHECK bool enrolment_read_answer(const struct answer_files *files, struct ini *ini,
                                      struct config *config, struct error *error);
