/* Carries one layer from the supervisor to the carrier. */
#pragma once

#include "dtlsvpn/dtls/context.h"
#include "dtlsvpn/host/channel.h"

struct layer_order {
    bool server;
    bool prefer_chacha20;
    uint16_t suite; /* 0 for none, like the group */
    int group;
    char server_name[HOST_NAME_LENGTH_MAX + 1];
    char identity[14 * 1024]; /* PEM text, like the next */
    char authorities[32 * 1024];
};

/* Leaves `server` and `prefer_chacha20` to the caller. */
MUST_CHECK bool layer_order_pack(struct layer_order *order, const struct layer *layer,
                                 struct error *error);
/* `options` need only say where keys are logged. */
MUST_CHECK struct dtls_context *
layer_order_unpack(struct layer_order *order, struct dtls_options options, struct error *error);

_Static_assert(sizeof(struct layer_order) <= CHANNEL_BODY_MAX, "it fits the channel");
