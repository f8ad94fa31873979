/* Looks at the CA and CRL files, and at the calendar.
 *
 * The files are read by themselves, so that a mistake in any other cannot keep a certificate valid.
 * They are polled, since they are often links that lead elsewhere, or lie on a network share. */
#include "ca_watch.h"

#include "daemon/ipc_layer.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/expiry.h"

#include <openssl/x509.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const ev_tstamp poll_seconds = 0.5;
/* For its clients to fetch the CRL that revokes a server. */
static const ev_tstamp last_seconds = 1;

enum { CALENDAR_SECONDS = 60, WARNING_SECONDS = 60 * 60 };

/* What changes with a file's content. Zero if there is no such file. */
struct stamp {
    ino_t inode;
    off_t size;
    struct timespec changed;
};

struct watched_layer {
    X509 *certificate; /* the one in use, which a reload does not replace; or NULL */
    char *authorities; /* what the worker has, or NULL */
    struct stamp ca, crl;
    bool unread; /* since they last changed */
    time_t warn_at;
};

struct trust_watch {
    struct supervisor *supervisor;
    ev_timer timer;
    ev_timer stop;
    struct watched_layer layers[LAYERS_MAX];
    time_t judged_at;
};

static bool restamp(struct stamp *stamp, const char *path)
{
    struct stat status = {0};
    if (path)
        stat(path, &status);
    bool changed = stamp->inode != status.st_ino || stamp->size != status.st_size ||
                   stamp->changed.tv_sec != status.st_ctim.tv_sec ||
                   stamp->changed.tv_nsec != status.st_ctim.tv_nsec;
    *stamp = (struct stamp){status.st_ino, status.st_size, status.st_ctim};
    return changed;
}

/* With a failure, so that a service manager starts it again, on a new certificate if there is one.
 */
static void on_stop(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct supervisor *supervisor = ((struct trust_watch *)timer->data)->supervisor;
    supervisor->exit_status = EXIT_FAILURE;
    supervisor_stop(supervisor);
}

/* A server offers the new CRLs to its clients, and obeys them itself. */
static void follow_as_server(struct trust_watch *watch, size_t index)
{
    const struct watched_layer *layer = &watch->layers[index];
    struct error error;
    server_setup_send_clients(watch->supervisor->server_setup);
    if (authorities_check_server(layer->authorities, layer->certificate, &error))
        return;
    log_line("stopping: layer %zu: %s", index + 1, error.message);
    supervisor_plan(watch->supervisor, &watch->stop, last_seconds);
}

static bool put_in_force(struct trust_watch *watch, size_t index, const char *pem,
                         struct error *error)
{
    struct watched_layer *layer = &watch->layers[index];
    if (strcmp(pem, layer->authorities) == 0)
        return true;
    char *copy = strdup(pem);
    if (!copy)
        return fail(error, "out of memory");
    struct trust_order order = {.layer = index};
    int fd = layer_order_pack_authorities(pem, &order.authorities_size, error);
    if (fd < 0) {
        free(copy);
        return false;
    }
    log_line("layer %zu: the CA or its CRL has changed", index + 1);
    supervisor_order(watch->supervisor, ORDER_KEYS, &order, sizeof order, fd);
    close(fd);
    free(layer->authorities);
    layer->authorities = copy;
    layer->warn_at = 0;
    if (watch->supervisor->server_setup)
        follow_as_server(watch, index);
    return true;
}

static void report_failure(size_t index, struct error *error)
{
    error_prefix(error, "layer %zu: keeping the old CA and CRL", index + 1);
    error_report(error);
}

/* Only once they have stood still from one look to the next: half a list could expel clients. */
static void follow_files(struct trust_watch *watch, size_t index)
{
    const struct config *config = watch->supervisor->config;
    struct watched_layer *layer = &watch->layers[index];
    bool changing = restamp(&layer->ca, config->ca_files[index]);
    changing |= restamp(&layer->crl, config->crl_files[index]);
    bool due = layer->unread && !changing;
    layer->unread = changing;
    if (!due)
        return;
    char *pem;
    struct error error;
    if (!authorities_read(config, index, &pem, &error) || !put_in_force(watch, index, pem, &error))
        report_failure(index, &error);
    free(pem);
}

static bool serves_by_authorities(const struct config *config)
{
    bool any = false;
    for (size_t i = 0; i < config->layer_count; i++)
        any |= config->layers[i].authorities != NULL;
    return any && config->role == ROLE_SERVER;
}

static void follow_calendar(struct trust_watch *watch)
{
    const struct config *config = watch->supervisor->config;
    time_t now = time(NULL);
    for (size_t i = 0; i < config->layer_count; i++) {
        struct watched_layer *layer = &watch->layers[i];
        if (now >= layer->warn_at || now < watch->judged_at) /* the clock can be set back */
            layer->warn_at = expiry_warn(i, layer->certificate, layer->authorities, now);
    }
    if (now >= watch->judged_at && now < watch->judged_at + CALENDAR_SECONDS)
        return;
    /* A client that never renews its keys must not outstay its certificate. */
    watch->judged_at = now;
    if (serves_by_authorities(config))
        supervisor_order(watch->supervisor, ORDER_KEYS, NULL, 0, -1);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct trust_watch *watch = timer->data;
    const struct supervisor *supervisor = watch->supervisor;
    if (supervisor->stopping)
        return;
    for (size_t i = 0; i < supervisor->config->layer_count; i++) {
        if (watch->layers[i].authorities)
            follow_files(watch, i);
    }
    follow_calendar(watch);
}

/* 0 if nothing can expire, so that a laptop with pinned keys is never woken for it. */
static ev_tstamp seconds_between_looks(const struct config *config)
{
    bool has_crl = false;
    for (size_t i = 0; i < config->layer_count; i++)
        has_crl |= config->crl_files[i] != NULL;
    if (has_crl || serves_by_authorities(config))
        return poll_seconds;
    for (size_t i = 0; i < config->layer_count; i++) {
        X509 *own = config->layers[i].identity.certificate;
        if (config->layers[i].authorities || (own && X509_self_signed(own, false) != 1))
            return WARNING_SECONDS;
    }
    return 0;
}

struct trust_watch *trust_watch_start(struct supervisor *supervisor)
{
    const struct config *config = supervisor->config;
    struct trust_watch *watch = calloc(1, sizeof *watch);
    if (!watch)
        return NULL;
    watch->supervisor = supervisor;
    ev_timer_init(&watch->timer, on_timer, 0, seconds_between_looks(config));
    ev_init(&watch->stop, on_stop);
    watch->timer.data = watch->stop.data = watch;
    for (size_t i = 0; i < config->layer_count; i++) {
        const struct layer *layer = &config->layers[i];
        if (layer->identity.certificate && X509_up_ref(layer->identity.certificate))
            watch->layers[i].certificate = layer->identity.certificate;
        watch->layers[i].authorities = layer->authorities ? strdup(layer->authorities) : NULL;
        if (layer->authorities && !watch->layers[i].authorities) {
            trust_watch_stop(watch);
            return NULL;
        }
    }
    ev_timer_start(supervisor->loop, &watch->timer);
    return watch;
}

void trust_watch_reload(struct trust_watch *watch)
{
    const struct config *config = watch->supervisor->config;
    struct error error;
    for (size_t i = 0; i < config->layer_count; i++) {
        const char *pem = config->layers[i].authorities;
        if (pem && !put_in_force(watch, i, pem, &error))
            report_failure(i, &error);
    }
    follow_calendar(watch);
}

void trust_watch_stop(struct trust_watch *watch)
{
    if (!watch)
        return;
    ev_timer_stop(watch->supervisor->loop, &watch->timer);
    ev_timer_stop(watch->supervisor->loop, &watch->stop);
    for (size_t i = 0; i < LAYERS_MAX; i++) {
        X509_free(watch->layers[i].certificate);
        free(watch->layers[i].authorities);
    }
    free(watch);
}
