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

struct answer_files {
    const char *answer;
    const char *keys;                     /* the PEM file that `dtlsvpn request` has left */
    const char *certificates[LAYERS_MAX]; /* from a CA, in any order; the rest are NULL */
};

/* Puts a profile together in `ini` and a zeroed `config`. Free both after a failure too. */
MUST_CHECK bool enrolment_read_answer(const struct answer_files *files, struct ini *ini,
                                      struct config *config, struct error *error);
