/* Tracks which peers are up, so that each `up` has one `down`, and builds a hook's environment.
 *
 * Names and tunnel addresses come from what the supervisor has itself accepted, not from the
 * worker's event. */
#include "hooks.h"

#include "hook_runner.h"

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/process/program.h"

#include <stdio.h>
#include <stdlib.h>

/* Variables, each ending in a zero byte. */
struct variables {
    char *text;
    size_t size;
};

/* A peer that is up. */
struct hook_peer {
    char name[PEER_NAME_MAX + 1];
    struct hook_event_path path;
    struct variables networks; /* a server's client may be revoked before it is down */
    UT_hash_handle hh;
};

struct hooks {
    const struct config *config;
    const char *interface;
    struct hook_runner *runner;
    struct hook_peer *peers;
    struct variables pushed; /* a client's */
    bool full;
};

static void put(FILE *out, const char *name, const char *value)
{
    fprintf(out, "DTLSVPN_%s=%s%c", name, value, '\0');
}

static void put_list(FILE *out, const char *name, const struct prefix *items, size_t count,
                     bool with_lengths)
{
    fprintf(out, "DTLSVPN_%s=", name);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%s", i > 0 ? " " : "",
                (with_lengths ? prefix_text(&items[i]) : ip_text(&items[i].ip)).text);
    fputc('\0', out);
}

static void put_path(FILE *out, const char *prefix, const struct hook_event_path *path)
{
    fprintf(out, "DTLSVPN_%sLINK=%s%c", prefix, path->link, '\0');
    fprintf(out, "DTLSVPN_%sLOCAL=%s%c", prefix,
            path->local.ip.version ? endpoint_text(&path->local).text : "", '\0');
    fprintf(out, "DTLSVPN_%sREMOTE=%s%c", prefix,
            path->remote.ip.version ? endpoint_text(&path->remote).text : "", '\0');
}

static void run(struct hooks *hooks, const struct hook_peer *peer, const struct hook_event *event)
{
    static const char *const names[] = {
        [HOOK_UP] = "up", [HOOK_DOWN] = "down", [HOOK_HANDOVER] = "handover"};
    const struct config *config = hooks->config;
    const char *program = config->hooks[event->hook];
    struct variables all = {0};
    FILE *out = program ? open_memstream(&all.text, &all.size) : NULL;
    if (!out)
        return;
    fprintf(out, "PATH=%s%c", getenv("PATH") ?: PROGRAM_SYSTEM_PATH, '\0');
    put(out, "EVENT", names[event->hook]);
    put(out, "ROLE", config->role == ROLE_SERVER ? "server" : "client");
    put(out, "INTERFACE", hooks->interface);
    put(out, "PEER", peer->name);
    const struct variables *networks =
        config->role == ROLE_SERVER ? &peer->networks : &hooks->pushed;
    if (networks->text)
        fwrite(networks->text, 1, networks->size, out);
    put_path(out, "", &peer->path);
    if (event->hook == HOOK_DOWN)
        put(out, "REASON", event->reason);
    if (event->hook == HOOK_HANDOVER) {
        put(out, "CAUSE", cause_name(event->cause));
        put_path(out, "OLD_", &event->from);
    }
    if (fclose(out) == 0)
        hook_runner_add(hooks->runner, peer->name, program,
                        (struct bytes){(const uint8_t *)all.text, all.size});
    free(all.text);
}

static int compare_name(const void *name, const void *client)
{
    return strcmp(name, ((const struct config_client *)client)->name);
}

/* NULL for a peer that the files do not know. It may have been revoked a moment ago. */
static struct hook_peer *add_peer(struct hooks *hooks, const char *name)
{
    const struct config *config = hooks->config;
    const struct config_client *client =
        config->client_count == 0
            ? NULL
            : bsearch(name, config->clients, config->client_count, sizeof *client, compare_name);
    if (config->role == ROLE_SERVER ? !client : strcmp(name, SERVER_PEER_NAME) != 0)
        return NULL;
    struct hook_peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    memcpy(peer->name, name, strlen(name) + 1);
    HASH_ADD_STR(hooks->peers, name, peer);
    if (!peer->hh.tbl) {
        free(peer);
        return NULL;
    }
    FILE *out = client ? open_memstream(&peer->networks.text, &peer->networks.size) : NULL;
    if (out) {
        put_list(out, "ADDRESSES", client->addresses.items, client->addresses.count, false);
        put_list(out, "SUBNETS", client->subnets.items, client->subnets.count, true);
        fclose(out);
    }
    return peer;
}

static void free_peer(struct hook_peer *peer)
{
    free(peer->networks.text);
    free(peer);
}

/* A `down` is never left out; there are no more of those than peers. */
static bool has_room(struct hooks *hooks, const char *peer)
{
    bool full = hook_runner_is_full(hooks->runner, peer);
    if (full && !hooks->full)
        log_at(LOG_WARNING, "the hooks are too slow; leaving some out");
    hooks->full = full;
    return !full;
}

void hooks_take_event(struct hooks *hooks, const struct hook_event *event)
{
    struct hook_peer *peer;
    HASH_FIND_STR(hooks->peers, event->peer, peer);
    if (event->hook == HOOK_UP)
        peer = !peer && has_room(hooks, event->peer) ? add_peer(hooks, event->peer) : NULL;
    if (!peer)
        return;
    if (event->path.remote.ip.version != 0)
        peer->path = event->path;
    if (event->hook != HOOK_HANDOVER || has_room(hooks, event->peer))
        run(hooks, peer, event);
    if (event->hook == HOOK_DOWN) {
        HASH_DEL(hooks->peers, peer);
        free_peer(peer);
    }
}

void hooks_take_settings(struct hooks *hooks, const struct settings *settings)
{
    free(hooks->pushed.text);
    hooks->pushed = (struct variables){0};
    FILE *out = open_memstream(&hooks->pushed.text, &hooks->pushed.size);
    if (!out)
        return;
    put_list(out, "ADDRESSES", settings->addresses, settings->address_count, false);
    put_list(out, "SUBNETS", settings->subnets, settings->subnet_count, true);
    put_list(out, "ROUTES", settings->routes, settings->route_count, true);
    put_list(out, "DNS", settings->dns, settings->dns_count, false);
    fclose(out);
}

void hooks_set_config(struct hooks *hooks, const struct config *config)
{
    hooks->config = config;
}

struct hooks *hooks_start(struct ev_loop *loop, const struct config *config, const char *interface,
                          struct error *error)
{
    struct hooks *hooks = calloc(1, sizeof *hooks);
    if (hooks)
        *hooks = (struct hooks){config, interface, .runner = hook_runner_new(loop)};
    if (hooks && hooks->runner)
        return hooks;
    free(hooks);
    error_set(error, EXIT_FAILURE, "out of memory");
    return NULL;
}

void hooks_stop(struct hooks *hooks, const char *reason)
{
    if (!hooks)
        return;
    struct hook_event event = {.hook = HOOK_DOWN};
    snprintf(event.reason, sizeof event.reason, "%s", reason);
    struct hook_peer *peer = hooks->peers;
    HASH_CLEAR(hh, hooks->peers);
    for (struct hook_peer *next; peer; peer = next) {
        next = peer->hh.next;
        run(hooks, peer, &event);
        free_peer(peer);
    }
    hook_runner_finish(hooks->runner);
    free(hooks->pushed.text);
    free(hooks);
}
