/* Keeps track of who is up, so that each `up` has one `down`, and words a hook's environment.
 *
 * Names and tunnel addresses come from what the supervisor has itself accepted, not from a hook
 * event.
 */
#include "hooks.h"

#include "daemon/hook_event.h"
#include "hook_runner.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/table.h"
#include "dtlsvpn/config/privileged_settings.h"
#include "dtlsvpn/host/process/program.h"

#include <stdio.h>
#include <stdlib.h>

/* Variables, each ending in a zero byte. */
struct variables {
    char *text;
    size_t size;
};

struct visit {
    char peer[PEER_NAME_MAX + 1];
    struct hook_event_path path;
    struct variables networks; /* a server's client may be revoked before it is down */
    UT_hash_handle hh;
};

struct hooks {
    struct supervisor *supervisor;
    struct hook_runner *hook_runner;
    struct visit *visits;
    struct variables pushed; /* a client's */
    bool behind;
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

static void run(struct hooks *hooks, const struct visit *visit, const struct hook_event *hook_event)
{
    static const char *const names[] = {
        [HOOK_UP] = "up", [HOOK_DOWN] = "down", [HOOK_HANDOVER] = "handover"};
    const struct config *config = hooks->supervisor->config;
    const char *program = config->hooks[hook_event->hook];
    struct variables all = {0};
    FILE *out = program ? open_memstream(&all.text, &all.size) : NULL;
    if (!out)
        return;
    fprintf(out, "PATH=%s%c", getenv("PATH") ?: PROGRAM_SYSTEM_PATH, '\0');
    put(out, "EVENT", names[hook_event->hook]);
    put(out, "ROLE", config->role == ROLE_SERVER ? "server" : "client");
    put(out, "INTERFACE", hooks->supervisor->tun.name);
    put(out, "PEER", visit->peer);
    const struct variables *networks =
        config->role == ROLE_SERVER ? &visit->networks : &hooks->pushed;
    if (networks->text)
        fwrite(networks->text, 1, networks->size, out);
    put_path(out, "", &visit->path);
    if (hook_event->hook == HOOK_DOWN)
        put(out, "REASON", hook_event->reason);
    if (hook_event->hook == HOOK_HANDOVER) {
        put(out, "CAUSE", cause_name(hook_event->cause));
        put_path(out, "OLD_", &hook_event->from);
    }
    if (fclose(out) == 0)
        hook_runner_add(hooks->hook_runner, visit->peer, program,
                        (struct bytes){(const uint8_t *)all.text, all.size});
    free(all.text);
}

static int compare_name(const void *name, const void *client)
{
    return strcmp(name, ((const struct config_client *)client)->name);
}

/* NULL for a peer that the files do not know. It may have been revoked a moment ago. */
static struct visit *begin_visit(struct hooks *hooks, const char *peer)
{
    const struct config *config = hooks->supervisor->config;
    const struct config_client *client =
        config->client_count == 0
            ? NULL
            : bsearch(peer, config->clients, config->client_count, sizeof *client, compare_name);
    if (config->role == ROLE_SERVER ? !client : strcmp(peer, SERVER_PEER_NAME) != 0)
        return NULL;
    struct visit *visit = calloc(1, sizeof *visit);
    if (!visit)
        return NULL;
    memcpy(visit->peer, peer, strlen(peer) + 1);
    HASH_ADD_STR(hooks->visits, peer, visit);
    if (!visit->hh.tbl) {
        free(visit);
        return NULL;
    }
    FILE *out = client ? open_memstream(&visit->networks.text, &visit->networks.size) : NULL;
    if (out) {
        put_list(out, "ADDRESSES", client->addresses.items, client->addresses.count, false);
        put_list(out, "SUBNETS", client->subnets.items, client->subnets.count, true);
        fclose(out);
    }
    return visit;
}

static void free_visit(struct visit *visit)
{
    free(visit->networks.text);
    free(visit);
}

/* A `down` is never left out; there are no more of those than peers. */
static bool has_room(struct hooks *hooks, const char *peer)
{
    bool behind = hook_runner_are_behind(hooks->hook_runner, peer);
    if (behind && !hooks->behind)
        log_line("the hooks are too slow; leaving some out");
    hooks->behind = behind;
    return !behind;
}

bool hooks_take_event(struct hooks *hooks, struct bytes request)
{
    struct hook_event hook_event;
    if (!hook_event_read(request, &hook_event))
        return false;
    struct visit *visit;
    HASH_FIND_STR(hooks->visits, hook_event.peer, visit);
    if (hook_event.hook == HOOK_UP)
        visit =
            !visit && has_room(hooks, hook_event.peer) ? begin_visit(hooks, hook_event.peer) : NULL;
    if (!visit)
        return true;
    if (hook_event.path.remote.ip.version != 0)
        visit->path = hook_event.path;
    if (hook_event.hook != HOOK_HANDOVER || has_room(hooks, hook_event.peer))
        run(hooks, visit, &hook_event);
    if (hook_event.hook == HOOK_DOWN) {
        HASH_DEL(hooks->visits, visit);
        free_visit(visit);
    }
    return true;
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

bool hooks_check_allowed(const struct invocation *invocation, const struct config *config,
                         struct error *error)
{
    if (invocation->allow_hooks || received_is_installed(invocation->file, config) ||
        privileged_settings_check(config, invocation->overrides, invocation->override_count, error))
        return true;
    struct error cause = *error;
    return fail_usage(
        error,
        "%s: %s; if you trust it, start the daemon with --allow-hooks; or remove that "
        "line%s",
        invocation->file, cause.message,
        config->role == ROLE_CLIENT ? ", as 'dtlsvpn import' does" : "");
}

struct hooks *hooks_start(struct supervisor *supervisor, struct error *error)
{
    struct hooks *hooks = calloc(1, sizeof *hooks);
    if (hooks)
        *hooks = (struct hooks){supervisor, .hook_runner = hook_runner_new(supervisor->loop)};
    if (hooks && hooks->hook_runner)
        return hooks;
    free(hooks);
    error_set(error, EXIT_FAILURE, "out of memory");
    return NULL;
}

void hooks_stop(struct hooks *hooks, const char *reason)
{
    if (!hooks)
        return;
    struct hook_event hook_event = {.hook = HOOK_DOWN};
    snprintf(hook_event.reason, sizeof hook_event.reason, "%s", reason);
    struct visit *visit = hooks->visits;
    HASH_CLEAR(hh, hooks->visits);
    for (struct visit *next; visit; visit = next) {
        next = visit->hh.next;
        run(hooks, visit, &hook_event);
        free_visit(visit);
    }
    hook_runner_finish(hooks->hook_runner);
    free(hooks->pushed.text);
    free(hooks);
}
