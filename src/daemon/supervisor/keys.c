/* Hands the layers to the worker, and compares them after a reload. */
#include "keys.h"

#include "ca_watch.h"
#include "tpm_signing.h"

#include "daemon/ipc_layer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/contexts.h"

#include <fcntl.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <unistd.h>

struct keys {
    struct trust_watch *trust;
    struct signing *signing; /* NULL unless a key is in the TPM */
};

static bool send_keylog(struct supervisor *supervisor, struct error *error)
{
    const char *path = supervisor->invocation->keylog;
    if (!path)
        return true;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(error, "cannot open the key log %s: %m", path);
    fcntl(fd, F_SETFL, O_APPEND | O_NONBLOCK); /* or a full pipe would stop all handshakes */
    log_line("warning: whoever can read %s can decrypt this tunnel", path);
    supervisor_hand_over(supervisor, ORDER_KEYLOG, 0, fd);
    return true;
}

static bool send_layer(struct supervisor *supervisor, const struct layer *layer,
                       struct error *error)
{
    const struct config *config = supervisor->config;
    struct layer_order order;
    int fd = -1;
    bool done = layer_order_pack(&order, layer, error);
    if (done && layer->authorities) {
        fd = layer_order_pack_authorities(layer->authorities, &order.authorities_size, error);
        done = fd >= 0;
    }
    order.server = config->role == ROLE_SERVER;
    order.sealed = supervisor->invocation->unlocker->has_key;
    order.prefer_chacha20 = config_prefers_chacha20(config);
    if (done)
        supervisor_order(supervisor, ORDER_LAYER, &order, sizeof order, fd);
    if (fd >= 0)
        close(fd);
    OPENSSL_cleanse(&order, sizeof order);
    return done;
}

static bool start(struct keys *keys, struct supervisor *supervisor, struct error *error)
{
    const struct config *config = supervisor->config;
    bool done = send_keylog(supervisor, error);
    if (done && config->layers[0].identity.tpm_key) {
        keys->signing = signing_start(supervisor, error);
        done = keys->signing != NULL;
    }
    for (size_t i = 0; done && i < config->layer_count; i++)
        done = send_layer(supervisor, &config->layers[i], error);
    if (!done)
        return false;
    keys->trust = trust_watch_start(supervisor);
    return keys->trust || fail(error, "out of memory");
}

struct keys *keys_start(struct supervisor *supervisor, struct error *error)
{
    struct keys *keys = calloc(1, sizeof *keys);
    if (keys ? start(keys, supervisor, error) : fail(error, "out of memory"))
        return keys;
    keys_stop(keys);
    return NULL;
}

void keys_reload(struct keys *keys)
{
    trust_watch_reload(keys->trust);
}

void keys_stop(struct keys *keys)
{
    if (!keys)
        return;
    if (keys->trust)
        trust_watch_stop(keys->trust);
    signing_stop(keys->signing);
    free(keys);
}

static bool is_same_layer(const struct layer *a, const struct layer *b)
{
    return a->suite == b->suite && a->group == b->group &&
           (!a->identity.key || X509_cmp(a->identity.certificate, b->identity.certificate) == 0) &&
           strcmp(a->server_name, b->server_name) == 0;
}

/* The clients' files are read for the layers that the new file names. */
bool keys_can_follow(const struct config *old, const struct config *fresh)
{
    bool same = old->role == fresh->role && old->layer_count == fresh->layer_count;
    for (size_t i = 0; same && i < old->layer_count; i++)
        same = old->layers[i].suite == fresh->layers[i].suite &&
               !old->layers[i].authorities == !fresh->layers[i].authorities;
    return same;
}

bool keys_are_same(const struct config *old, const struct config *fresh)
{
    bool same = memcmp(&old->server, &fresh->server, sizeof old->server) == 0;
    for (size_t i = 0; i < old->layer_count; i++)
        same &= is_same_layer(&old->layers[i], &fresh->layers[i]);
    return same;
}
