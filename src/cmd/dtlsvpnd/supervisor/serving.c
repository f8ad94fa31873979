/* Sets a server up on its host, and follows its clients folder. */
#include "supervisor.h"

#include "../enrolment.h"
#include "gateway.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/host/interface.h"
#include "dtlsvpn/host/udp.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <unistd.h>

/* Changes come in bursts: an editor's save, or a script that adds many clients. */
static const ev_tstamp settle_seconds = 0.2;

enum { LISTEN_TRIES = 10, LISTEN_PAUSE_US = 30000 };

struct serving {
    struct supervisor *supervisor;
    struct gateway *gateway;
    ev_io folder;
    ev_timer settle;
};

static bool configure_interface(const struct supervisor *supervisor, struct error *error)
{
    const struct config *config = supervisor->config;
    size_t count = 0;
    for (size_t i = 0; i < config->client_count; i++)
        count += config->clients[i].subnets.count;
    struct prefix *subnets = calloc(count + 1, sizeof *subnets);
    if (!subnets)
        return fail(error, "out of memory");
    struct interface_plan plan = {config->mtu, config->addresses.items, config->addresses.count,
                                  subnets, 0};
    for (size_t i = 0; i < config->client_count; i++)
        for (size_t j = 0; j < config->clients[i].subnets.count; j++)
            subnets[plan.route_count++] = config->clients[i].subnets.items[j];
    bool done = interface_configure(supervisor->tun.index, &plan, error);
    free(subnets);
    return done;
}

bool serving_apply(struct serving *serving, struct error *error)
{
    struct supervisor *supervisor = serving->supervisor;
    const char *folder = supervisor->config->clients_directory;
    if (inotify_add_watch(serving->folder.fd, folder,
                          IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE) < 0)
        log_line("cannot watch %s: %m; run `dtlsvpn reload` after each change there", folder);

    int fd = enrolment_pack(supervisor->config);
    if (fd < 0)
        return fail(error, "cannot pass on the list of clients: %m");
    supervisor_hand_over(supervisor, ORDER_ENROL, 0, fd);
    return configure_interface(supervisor, error) && gateway_apply(serving->gateway, error);
}

/* A mistake in one file must not keep another client's key valid. */
void serving_drop_revoked(struct serving *serving)
{
    struct config *config = serving->supervisor->config;
    size_t kept = 0;
    for (size_t i = 0; i < config->client_count; i++) {
        char *path = clients_path(config, config->clients[i].name);
        if (path && access(path, F_OK) < 0 && errno == ENOENT)
            clients_release(&config->clients[i]);
        else
            config->clients[kept++] = config->clients[i];
        free(path);
    }
    bool changed = kept < config->client_count;
    config->client_count = kept;
    struct error error;
    if (changed && !serving_apply(serving, &error))
        error_report(&error);
}

static void on_settled(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    const struct serving *serving = timer->data;
    struct error error;
    if (!serving->supervisor->stopping && !supervisor_reload(serving->supervisor, &error))
        error_report(&error);
}

static void on_folder(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct serving *serving = watcher->data;
    char ignored[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
    if (read(watcher->fd, ignored, sizeof ignored) <= 0 || ev_is_active(&serving->settle))
        return;
    ev_timer_set(&serving->settle, settle_seconds, 0);
    ev_timer_start(loop, &serving->settle);
}

/* A daemon that was killed a moment ago may still hold the port. */
static bool listen_on(struct supervisor *supervisor, uint16_t version, struct error *error)
{
    int fd;
    for (int tries = 1; !udp_listen(version, supervisor->config->listen_port, &fd, error);
         tries++) {
        if (tries == LISTEN_TRIES)
            return false;
        usleep(LISTEN_PAUSE_US);
    }
    if (fd >= 0)
        supervisor_hand_over(supervisor, ORDER_SOCKET, version, fd);
    return true;
}

struct serving *serving_start(struct supervisor *supervisor, struct error *error)
{
    struct serving *serving = calloc(1, sizeof *serving);
    if (!serving) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    serving->supervisor = supervisor;
    ev_io_init(&serving->folder, on_folder, inotify_init1(IN_NONBLOCK | IN_CLOEXEC), EV_READ);
    ev_init(&serving->settle, on_settled);
    serving->folder.data = serving->settle.data = serving;
    if (serving->folder.fd >= 0)
        ev_io_start(supervisor->loop, &serving->folder);
    serving->gateway = gateway_new(supervisor, error);
    if (!serving->gateway || !serving_apply(serving, error) || !listen_on(supervisor, 4, error) ||
        !listen_on(supervisor, 6, error)) {
        serving_stop(serving);
        return NULL;
    }
    const struct config *config = supervisor->config;
    log_line("listening on UDP port %u as %s on %s, for %zu client%s", config->listen_port,
             ip_text(&config->addresses.items[0].ip).text, supervisor->tun.name,
             config->client_count, config->client_count == 1 ? "" : "s");
    return serving;
}

void serving_stop(struct serving *serving)
{
    if (!serving)
        return;
    ev_timer_stop(serving->supervisor->loop, &serving->settle);
    if (serving->folder.fd >= 0) {
        ev_io_stop(serving->supervisor->loop, &serving->folder);
        close(serving->folder.fd);
    }
    gateway_free(serving->gateway);
    free(serving);
}
