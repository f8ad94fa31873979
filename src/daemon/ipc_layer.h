/* Carries one layer from the supervisor to the worker. */
#pragma once

#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/host/io/ipc_channel.h"

struct layer_order {
    bool server;
    bool sealed; /* the keys are from a sealed file, and must not reach the disk as swap */
    bool prefer_chacha20;
    uint16_t suite; /* 0 for none, like the group */
    int group;
    char server_name[HOST_NAME_LENGTH_MAX + 1];
    char identity[14 * 1024]; /* PEM text */
    size_t authorities_size;  /* of the file that comes with it, or 0 */
};

/* With ORDER_KEYS. Without a file it only says that time has passed. */
struct trust_order {
    size_t layer;
    size_t authorities_size;
};

/* Leaves `server`, `sealed`, `prefer_chacha20` and the authorities to the caller. */
MUST_CHECK bool layer_order_pack(struct layer_order *order, const struct layer *layer,
                                 struct error *error);
/* `options` need only say where keys are logged. `signer` is for a key that is in a TPM.
 * `authorities` is PEM text, or NULL. */
MUST_CHECK struct dtls_context *layer_order_unpack(struct layer_order *order,
                                                   const char *authorities,
                                                   struct dtls_options options,
                                                   struct signer signer, struct error *error);

/* CRLs are too large for a message, so the text of a layer's authorities goes in a file in memory.
 * Returns that, or -1. */
MUST_CHECK int layer_order_pack_authorities(const char *pem, size_t *size, struct error *error);
/* Closes the file. Give the text to munmap(). */
MUST_CHECK char *layer_order_map_authorities(int fd, size_t size, struct error *error);

_Static_assert(sizeof(struct layer_order) <= CHANNEL_BODY_MAX, "it fits the channel");
