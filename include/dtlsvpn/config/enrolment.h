/* Keys that stay on their device: its request as the server reads it, and the server's answer as
 * the device reads it. The answer is a profile with the request in place of keys. */
#pragma once

#include "dtlsvpn/config/ini.h"
#include "dtlsvpn/dtls/key_request.h"

/* By layer; one with a pre-shared key has none. */
struct requests {
    struct key_request keys[LAYERS_MAX];
    char *pem[LAYERS_MAX];
};

/* Reads a request for each layer of `config` that takes a key, which must suit that layer. Call
 * requests_free() after a failure too. */
MUST_CHECK bool requests_read(struct requests *requests, const char *path,
                              const struct config *config, struct error *error);
/* Accepts zeroed ones. */
void requests_free(struct requests *requests);

struct answer_files {
    const char *answer;
    const char *keys;                     /* the PEM file that `dtlsvpn request` has left */
    const char *certificates[LAYERS_MAX]; /* from a CA, in any order; the rest are NULL */
};

/* Puts a profile together in `ini` and a zeroed `config`. Free both after a failure too. */
MUST_CHECK bool requests_take_answer(const struct answer_files *files, struct ini *ini,
                                     struct config *config, struct error *error);
