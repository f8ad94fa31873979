/* Packs the config into the worker's first messages, and wipes the copies. */
#include "worker_setup.h"

#include "daemon/ipc_layer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/contexts.h"

#include <assert.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <unistd.h>

bool worker_setup_send_keylog(struct worker_process *worker, const char *path, struct error *error)
{
    if (!path)
        return true;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(error, "cannot open the key log %s: %m", path);
    fcntl(fd, F_SETFL, O_APPEND | O_NONBLOCK); /* or a full pipe would stop all handshakes */
    log_line("warning: whoever can read %s can decrypt this tunnel", path);
    worker_process_send_fd(worker, TO_WORKER_KEYLOG, 0, fd);
    return true;
}

static bool send_layer(struct worker_process *worker, const struct config *config,
                       const struct layer *layer, bool sealed, struct error *error)
{
    struct ipc_layer message;
    int fd = -1;
    bool done = ipc_layer_pack(&message, layer, error);
    if (done && layer->authorities) {
        fd = ipc_authorities_pack(layer->authorities, &message.authorities_size, error);
        done = fd >= 0;
    }
    struct dtls_options options = config_dtls_options(config, (size_t)(layer - config->layers));
    message.server = options.server;
    message.sealed = sealed;
    message.prefer_chacha20 = options.prefer_chacha20;
    message.post_quantum = options.post_quantum;
    message.refuses_old_server = options.refuses_old_server;
    if (done)
        worker_process_send(worker, TO_WORKER_LAYER, &message, sizeof message, fd);
    if (fd >= 0)
        close(fd);
    OPENSSL_cleanse(&message, sizeof message);
    return done;
}

bool worker_setup_send_layers(struct worker_process *worker, const struct config *config,
                              bool sealed, struct error *error)
{
    for (size_t i = 0; i < config->layer_count; i++)
        if (!send_layer(worker, config, &config->layers[i], sealed, error))
            return false;
    return true;
}

bool worker_setup_send_new_keys(struct worker_process *worker, const struct config *old,
                                const struct config *fresh, struct error *error)
{
    struct ipc_layer messages[LAYERS_MAX];
    bool done = true;
    for (size_t i = 0; done && i < fresh->layer_count; i++)
        done = ipc_layer_pack(&messages[i], &fresh->layers[i], error);
    for (size_t i = 0; done && i < fresh->layer_count; i++) {
        struct ipc_layer former;
        done = ipc_layer_pack(&former, &old->layers[i], error);
        messages[i].index = i;
        if (done && strcmp(former.identity, messages[i].identity) != 0) {
            worker_process_send(worker, TO_WORKER_IDENTITY, &messages[i], sizeof messages[i], -1);
            log_line("layer %zu: new handshakes show the key %s", i + 1,
                     pin_text(&fresh->rotation.current.keys[i]).text);
        }
        OPENSSL_cleanse(&former, sizeof former);
    }
    OPENSSL_cleanse(messages, sizeof messages);
    return done;
}

void worker_setup_send_start(struct worker_process *worker, const struct config *config,
                             struct tun *tun, size_t workers, const struct invocation *invocation)
{
    assert(tun->fd >= 0);
    struct ipc_start message = {
        .role = config->role,
        .verbose = invocation->verbose,
        .quiet = invocation->quiet,
        .profile = profile_name_of(invocation->file),
        .tun = *tun,
        .workers = workers,
        .node = config->node,
        .udp_gso = config->udp_gso,
        .udp_gro = config->udp_gro,
        .names_suites = config->layers[0].suite != NULL,
        .keepalive = config->keepalive,
        .peer_timeout = config->peer_timeout,
        .rekey_interval = config->renew_keys,
        .multipath = config->multipath,
        .full_tunnel = config->full_tunnel,
        .accepted = config->accepted,
        .server = config->server,
        .transports = config->transports,
        .uses_tcp = config->tcp_listen.port != 0 || (config->transports & USE_TCP),
        .tcp = config->tcp,
    };
    if (config->role == ROLE_CLIENT)
        message.learned = config->rotation;
    worker_process_send(worker, TO_WORKER_START, &message, sizeof message, tun->fd);
    OPENSSL_cleanse(&message, sizeof message);
    close(tun->fd);
    tun->fd = -1;
}
