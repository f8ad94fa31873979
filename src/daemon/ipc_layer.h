/* The bodies of TO_WORKER_LAYER and TO_WORKER_TRUST, which carry a layer's keys and CAs. */
#pragma once

#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/host/io/ipc_channel.h"

struct ipc_layer {
    size_t index; /* for TO_WORKER_IDENTITY */
    bool server;
    bool sealed; /* the keys are from a sealed file, and must not reach the disk as swap */
    bool prefer_chacha20;
    bool refuses_old_server;
    enum post_quantum_policy post_quantum;
    enum library library;
    int group;
    uint16_t suite; /* 0 for none, like the group */
    char server_name[HOST_NAME_LENGTH_MAX + 1];
    char identity[IDENTITY_PEM_MAX]; /* PEM text */
    size_t authorities_size;         /* of the file that comes with it, or 0 */
};

/* Comes with a file of new authorities. A TO_WORKER_TRUST with neither asks only for a check of
 * what has expired. */
struct ipc_trust {
    size_t layer;
    size_t authorities_size;
};

/* Fills in the suite, the names and the keys, and zeroes the rest. */
MUST_CHECK bool ipc_layer_pack(struct ipc_layer *body, const struct layer *layer,
                               struct error *error);
/* `options` need only say where keys are logged. `signer` is for a key that is in a TPM.
 * `authorities` is PEM text, or NULL. */
MUST_CHECK struct dtls_context *ipc_layer_unpack(struct ipc_layer *body, const char *authorities,
                                                 struct dtls_options options, struct signer signer,
                                                 struct error *error);

/* CRLs are too large for a message, so the text of a layer's authorities goes in a file in memory.
 * Returns its descriptor, or -1. */
MUST_CHECK int ipc_authorities_pack(const char *pem, size_t *size, struct error *error);
/* Closes the file. Release the text with munmap(). */
MUST_CHECK char *ipc_authorities_map(int fd, size_t size, struct error *error);

_Static_assert(sizeof(struct ipc_layer) <= CHANNEL_BODY_MAX, "it fits the channel");
