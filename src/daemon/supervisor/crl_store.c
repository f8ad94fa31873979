/* Stores each CRL in a file that is named after its CA's key. They come from the network, so here
 * they are only bytes; the worker parses and verifies one each time that it is given it. */
#include "crl_store.h"

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/dtls/authority.h"
#include "dtlsvpn/host/io/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct crl_path {
    char text[PATH_MAX];
};

static struct crl_path path_of(const struct pin *ca, const char *suffix)
{
    struct crl_path path;
    struct pin_text name = pin_text(ca);
    snprintf(path.text, sizeof path.text, "%s/%s.crl%s", folder_state(), strchr(name.text, ':') + 1,
             suffix);
    return path;
}

/* An unreadable file is an error: without it the client might trust a revoked server. */
static bool load(struct worker_process *worker, size_t layer, const X509 *ca, struct error *error)
{
    struct pin pin;
    if (!pin_of_certificate(ca, &pin))
        return fail(error, "OpenSSL cannot compute a key's fingerprint");
    struct crl_path path = path_of(&pin, "");
    int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0)
        worker_process_send_fd(worker, TO_WORKER_STORED_CRL, (uint32_t)layer, fd);
    return fd >= 0 || errno == ENOENT || errno == ENOTDIR ||
           fail(error, "cannot read the CRL %s: %m", path.text);
}

bool crl_store_load(struct worker_process *worker, const struct config *config, struct error *error)
{
    bool done = true;
    for (size_t layer = 0; done && layer < config->layer_count; layer++) {
        if (!config->layers[layer].authorities)
            continue;
        struct authority *authority = authority_new(config->layers[layer].authorities, error);
        done = authority != NULL;
        for (int i = 0; done && i < sk_X509_num(authority->certificates); i++)
            done = load(worker, layer, sk_X509_value(authority->certificates, i), error);
        authority_free(authority);
    }
    return done;
}

static bool is_trusted(const char *authorities, const struct pin *ca)
{
    struct error ignored;
    struct authority *authority = authorities ? authority_new(authorities, &ignored) : NULL;
    bool found = false;
    for (int i = 0; authority && !found && i < sk_X509_num(authority->certificates); i++) {
        struct pin pin;
        found = pin_of_certificate(sk_X509_value(authority->certificates, i), &pin) &&
                pin_equal(&pin, ca);
    }
    authority_free(authority);
    return found;
}

/* No fsync(), which would hold up a handover. */
static bool save(const struct pin *ca, struct bytes der, struct error *error)
{
    if (!folder_make(folder_state(), 0755, error))
        return false;
    struct crl_path temporary = path_of(ca, ".XXXXXX"), path = path_of(ca, "");
    int fd = mkostemp(temporary.text, O_CLOEXEC);
    bool done = (fd >= 0 && write(fd, der.data, der.size) == (ssize_t)der.size &&
                 rename(temporary.text, path.text) == 0) ||
                fail(error, "cannot write %s: %m", path.text);
    if (fd >= 0 && !done)
        unlink(temporary.text);
    if (fd >= 0)
        close(fd);
    return done;
}

bool crl_store_take(struct crl_store *store, const struct config *config, struct bytes request)
{
    struct reader reader = reader_of(request);
    struct pin ca;
    uint8_t layer = read_u8(&reader);
    read_copy(&reader, ca.bytes, sizeof ca.bytes);
    struct bytes part = read_bytes(&reader, reader.left);
    struct span *crl = &store->arriving;
    if (reader.failed || layer >= config->layer_count || crl->size + part.size > CRL_SIZE_MAX)
        return false;
    if (part.size > 0) {
        if (crl->size == 0)
            crl->data = malloc(CRL_SIZE_MAX);
        if (crl->data)
            memcpy(crl->data + crl->size, part.data, part.size);
        crl->size += part.size;
        return true;
    }

    struct error error = {EXIT_FAILURE, "out of memory"};
    if (is_trusted(config->layers[layer].authorities, &ca) &&
        !(crl->data && save(&ca, span_bytes(*crl), &error)))
        log_line(
            "warning: cannot store the server's CRL, so it counts only until this daemon stops: %s",
            error.message);
    crl_store_clear(store);
    return true;
}

void crl_store_clear(struct crl_store *store)
{
    free(store->arriving.data);
    store->arriving = (struct span){0};
}
