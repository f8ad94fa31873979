/* A layer travels as its numbers and its PEM text. */
#include "layer_order.h"

#include <stdio.h>
#include <string.h>

static bool copy_text(char *out, size_t capacity, const char *text)
{
    return (size_t)snprintf(out, capacity, "%s", text ? text : "") < capacity;
}

bool layer_order_pack(struct layer_order *order, const struct layer *layer, struct error *error)
{
    *order = (struct layer_order){.suite = layer->suite ? layer->suite->code : 0,
                                  .group = layer->group ? layer->group->nid : 0};
    memcpy(order->server_name, layer->server_name, sizeof order->server_name);
    char *pem = layer->identity.key ? identity_to_pem(&layer->identity) : NULL;
    bool fits = (pem || !layer->identity.key) &&
                copy_text(order->identity, sizeof order->identity, pem) &&
                copy_text(order->authorities, sizeof order->authorities, layer->authorities);
    identity_free_pem(pem);
    return fits || fail_usage(error, "a certificate may take %zu KiB, and a CA file %zu",
                              sizeof order->identity / 1024, sizeof order->authorities / 1024);
}

struct dtls_context *layer_order_unpack(struct layer_order *order, struct dtls_options options,
                                        struct error *error)
{
    struct layer layer = {.suite = suite_find(order->suite),
                          .group = group_of_nid(order->group),
                          .authorities = order->authorities[0] ? order->authorities : NULL};
    memcpy(layer.server_name, order->server_name, sizeof layer.server_name);
    struct bytes pem = {(const uint8_t *)order->identity, strlen(order->identity)};
    if (pem.size > 0 && !identity_from_pem(&layer.identity, pem, pem, error))
        return NULL;
    options.layer = &layer;
    options.server = order->server;
    options.prefer_chacha20 = order->prefer_chacha20;
    struct dtls_context *context = dtls_context_new(&options, error);
    identity_free(&layer.identity);
    return context;
}
