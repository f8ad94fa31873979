/* Packs a layer as the codes of its suite and group, and its keys as PEM text. */
#include "ipc_layer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

bool ipc_layer_pack(struct ipc_layer *body, const struct layer *layer, struct error *error)
{
    *body = (struct ipc_layer){.suite = layer->suite ? layer->suite->code : 0,
                               .library = layer_library(layer),
                               .group = layer->group ? layer->group->nid : 0};
    memcpy(body->server_name, layer->server_name, sizeof body->server_name);
    char *pem = layer->identity.key ? identity_to_pem(&layer->identity) : NULL;
    bool fits = pem ? (size_t)snprintf(body->identity, sizeof body->identity, "%s", pem) <
                          sizeof body->identity
                    : !layer->identity.key;
    identity_free_pem(pem);
    return fits ||
           fail_usage(error,
                      "the certificate and its key are too large: together they may take %zu KiB",
                      sizeof body->identity / 1024);
}

struct dtls_context *ipc_layer_unpack(struct ipc_layer *body, const char *authorities,
                                      struct dtls_options options, struct signer signer,
                                      struct error *error)
{
    struct layer layer = {.suite = suite_find_in(body->library, body->suite),
                          .group = group_of_nid(body->group),
                          .authorities = (char *)authorities};
    memcpy(layer.server_name, body->server_name, sizeof layer.server_name);
    struct bytes pem = {(const uint8_t *)body->identity, strlen(body->identity)};
    if (pem.size > 0 && !identity_from_pem(&layer.identity, pem, pem, error))
        return NULL;
    if (layer.identity.tpm_key)
        layer.identity.signer = signer;
    options.layer = &layer;
    options.server = body->server;
    options.prefer_chacha20 = body->prefer_chacha20;
    options.post_quantum = body->post_quantum;
    options.refuses_old_server = body->refuses_old_server;
    struct dtls_context *context = dtls_context_new(&options, error);
    identity_free(&layer.identity);
    return context;
}

int ipc_authorities_pack(const char *pem, size_t *size, struct error *error)
{
    *size = strlen(pem) + 1;
    int fd = memfd_create("authorities", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, pem, *size) == (ssize_t)*size)
        return fd;
    error_set(error, EXIT_FAILURE, "cannot pass the CA and CRL files to the network process: %m");
    if (fd >= 0)
        close(fd);
    return -1;
}

char *ipc_authorities_map(int fd, size_t size, struct error *error)
{
    void *pem = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (pem == MAP_FAILED)
        error_set(error, EXIT_FAILURE,
                  "cannot read the CA and CRL files from the privileged process: %m");
    close(fd);
    return pem == MAP_FAILED ? NULL : pem;
}
