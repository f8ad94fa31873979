/* Sends the worker each change of the CA and CRL files, and has it check expiry dates.
 *
 * The files are read apart from any reload, so that a mistake in another file cannot keep a revoked
 * certificate valid. */
#include "ca_watch.h"

#include "ca_reader.h"

#include "daemon/ipc_layer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/expiry.h"

#include <assert.h>
#include <openssl/x509.h>
#include <stdlib.h>
#include <unistd.h>

static const ev_tstamp poll_seconds = 0.5;

enum { EXPIRY_CHECK_SECONDS = 60, WARNING_SECONDS = 60 * 60 };

struct watched_layer {
    /* The certificates in use, which only a server's reload replaces. It has no key. */
    struct identity own;
    char *authorities; /* what the worker has, or NULL */
    time_t warn_at;
};

struct ca_watch {
    struct ev_loop *loop;
    struct worker_process *worker;
    const struct config *config;
    ca_watch_callback *on_change;
    void *context;
    struct ca_reader reader;
    ev_timer timer;
    struct watched_layer layers[LAYERS_MAX];
    time_t checked_at;
};

static void tell_server(struct ca_watch *watch, size_t index)
{
    const struct watched_layer *layer = &watch->layers[index];
    struct error error;
    bool revoked = !authorities_check_server(layer->authorities, &layer->own, &error);
    if (revoked)
        log_at(LOG_ERR, "stopping: layer %zu: %s", index + 1, error.message);
    watch->on_change(watch->context, revoked);
}

static bool send_if_changed(struct ca_watch *watch, size_t index, const char *pem,
                            struct error *error)
{
    struct watched_layer *layer = &watch->layers[index];
    assert(layer->authorities); /* a reload cannot give a layer a CA */
    if (strcmp(pem, layer->authorities) == 0)
        return true;
    char *copy = strdup(pem);
    if (!copy)
        return fail(error, "out of memory");
    struct ipc_trust message = {.layer = index};
    int fd = ipc_authorities_pack(pem, &message.authorities_size, error);
    if (fd < 0) {
        free(copy);
        return false;
    }
    log_line("layer %zu: the CA or its CRL has changed", index + 1);
    worker_process_send(watch->worker, TO_WORKER_TRUST, &message, sizeof message, fd);
    close(fd);
    free(layer->authorities);
    layer->authorities = copy;
    layer->warn_at = 0;
    if (watch->config->role == ROLE_SERVER)
        tell_server(watch, index);
    return true;
}

static void report_failure(size_t index, struct error *error)
{
    error_prefix(error, "layer %zu: keeping the old CA and CRL", index + 1);
    error_report(error);
}

static void on_read(void *context, size_t index, const char *pem, struct error *error)
{
    struct ca_watch *watch = context;
    if (!watch->worker->stopping && !(pem && send_if_changed(watch, index, pem, error)))
        report_failure(index, error);
}

static bool is_server_with_ca(const struct config *config)
{
    bool any = false;
    for (size_t i = 0; i < config->layer_count; i++)
        any |= config->layers[i].authorities != NULL;
    return any && config->role == ROLE_SERVER;
}

static void check_expiry(struct ca_watch *watch)
{
    const struct config *config = watch->config;
    time_t now = time(NULL);
    for (size_t i = 0; i < config->layer_count; i++) {
        struct watched_layer *layer = &watch->layers[i];
        if (now >= layer->warn_at || now < watch->checked_at) /* the clock can be set back */
            layer->warn_at = expiry_warn(i, &layer->own, layer->authorities, now);
    }
    if (now >= watch->checked_at && now < watch->checked_at + EXPIRY_CHECK_SECONDS)
        return;
    /* A client that never rekeys must still be disconnected when its certificate expires. */
    watch->checked_at = now;
    if (is_server_with_ca(config))
        worker_process_send(watch->worker, TO_WORKER_TRUST, NULL, 0, -1);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct ca_watch *watch = timer->data;
    if (watch->worker->stopping)
        return;
    ca_reader_retry(&watch->reader);
    check_expiry(watch);
}

/* 0 if nothing can expire, so that a laptop with pinned keys is never woken for it. */
static ev_tstamp poll_interval(const struct config *config)
{
    bool has_crl = false;
    for (size_t i = 0; i < config->layer_count; i++)
        has_crl |= config->crl_files[i] != NULL;
    if (has_crl || is_server_with_ca(config))
        return poll_seconds;
    for (size_t i = 0; i < config->layer_count; i++) {
        X509 *own = config->layers[i].identity.certificate;
        if (config->layers[i].authorities || (own && X509_self_signed(own, false) != 1))
            return WARNING_SECONDS;
    }
    return 0;
}

static void take_certificates(struct watched_layer *layer, const struct identity *identity)
{
    if (!identity->certificate || !X509_up_ref(identity->certificate))
        return;
    if (layer->own.certificate && X509_cmp(layer->own.certificate, identity->certificate) != 0)
        layer->warn_at = 0;
    identity_free(&layer->own);
    layer->own.certificate = identity->certificate;
    layer->own.chain = identity->chain ? X509_chain_up_ref(identity->chain) : NULL;
}

struct ca_watch *ca_watch_start(struct worker_process *worker, const struct config *config,
                                bool sealed, ca_watch_callback *on_change, void *context)
{
    struct ca_watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct ca_watch){worker->loop, worker, config, on_change, .context = context};
    ev_tstamp interval = poll_interval(config);
    watch->reader =
        (struct ca_reader){watch->loop, (usec_t)(interval * SECOND), on_read, .context = watch};
    ev_timer_init(&watch->timer, on_timer, 0, interval);
    watch->timer.data = watch;
    for (size_t i = 0; i < config->layer_count; i++) {
        const struct layer *layer = &config->layers[i];
        take_certificates(&watch->layers[i], &layer->identity);
        watch->layers[i].authorities = layer->authorities ? strdup(layer->authorities) : NULL;
        if (layer->authorities && !watch->layers[i].authorities) {
            ca_watch_stop(watch);
            return NULL;
        }
    }
    ca_reader_start(&watch->reader, config, sealed);
    ev_timer_start(watch->loop, &watch->timer);
    return watch;
}

void ca_watch_set_config(struct ca_watch *watch, const struct config *config, bool sealed)
{
    watch->config = config;
    ca_reader_start(&watch->reader, config, sealed);
    struct error error;
    for (size_t i = 0; i < config->layer_count; i++) {
        if (config->role == ROLE_SERVER)
            take_certificates(&watch->layers[i], &config->layers[i].identity);
        const char *pem = config->layers[i].authorities;
        if (pem && !send_if_changed(watch, i, pem, &error))
            report_failure(i, &error);
    }
    check_expiry(watch);
}

void ca_watch_stop(struct ca_watch *watch)
{
    if (!watch)
        return;
    ca_reader_stop(&watch->reader);
    ev_timer_stop(watch->loop, &watch->timer);
    for (size_t i = 0; i < LAYERS_MAX; i++) {
        identity_free(&watch->layers[i].own);
        free(watch->layers[i].authorities);
    }
    free(watch);
}
