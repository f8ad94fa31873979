/* A layer travels as its numbers and its PEM text. */
#include "ipc_layer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool layer_order_pack(struct layer_order *order, const struct layer *layer, struct error *error)
{
    *order = (struct layer_order){.suite = layer->suite ? layer->suite->code : 0,
                                  .group = layer->group ? layer->group->nid : 0};
    memcpy(order->server_name, layer->server_name, sizeof order->server_name);
    char *pem = layer->identity.key ? identity_to_pem(&layer->identity) : NULL;
    bool fits = pem ? (size_t)snprintf(order->identity, sizeof order->identity, "%s", pem) <
                          sizeof order->identity
                    : !layer->identity.key;
    identity_free_pem(pem);
    return fits || fail_usage(error, "a certificate and its key may take %zu KiB",
                              sizeof order->identity / 1024);
}

struct dtls_context *layer_order_unpack(struct layer_order *order, const char *authorities,
                                        struct dtls_options options, struct signer signer,
                                        struct error *error)
{
    struct layer layer = {.suite = suite_find(order->suite),
                          .group = group_of_nid(order->group),
                          .authorities = (char *)authorities};
    memcpy(layer.server_name, order->server_name, sizeof layer.server_name);
    struct bytes pem = {(const uint8_t *)order->identity, strlen(order->identity)};
    if (pem.size > 0 && !identity_from_pem(&layer.identity, pem, pem, error))
        return NULL;
    if (layer.identity.tpm_key)
        layer.identity.signer = signer;
    options.layer = &layer;
    options.server = order->server;
    options.prefer_chacha20 = order->prefer_chacha20;
    struct dtls_context *context = dtls_context_new(&options, error);
    identity_free(&layer.identity);
    return context;
}

int layer_order_pack_authorities(const char *pem, size_t *size, struct error *error)
{
    *size = strlen(pem) + 1;
    int fd = memfd_create("authorities", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, pem, *size) == (ssize_t)*size)
        return fd;
    error_set(error, EXIT_FAILURE, "cannot pass on the CA's files: %m");
    if (fd >= 0)
        close(fd);
    return -1;
}

char *layer_order_map_authorities(int fd, size_t size, struct error *error)
{
    void *pem = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (pem == MAP_FAILED)
        error_set(error, EXIT_FAILURE, "cannot take in the CA's files: %m");
    close(fd);
    return pem == MAP_FAILED ? NULL : pem;
}
