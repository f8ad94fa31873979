/* A link is suspect when its gateway answers and the server, beyond that gateway, does not. A
 * server that is down looks the same, unless another link hears from it or finds its port closed.
 */
#include "portal_watch.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/host/io/clock.h"

#include <stdio.h>
#include <stdlib.h>

/* A link that falls silent has more often lost its gateway than met a login page. So the gateway is
 * asked again, once the silence has outlasted a hiccup. */
static const ev_tstamp probe_seconds = 2;

static const ev_tstamp hurry_seconds = 0.5;
/* A login may take effect some time after its program has ended. */
#define HURRY_AFTER (10 * SECOND)

/* What a link's paths say about it. The greatest counts. */
enum evidence {
    EVIDENCE_NONE,
    EVIDENCE_SILENCE,
    EVIDENCE_ON_LINK, /* the server is this link's neighbour */
    EVIDENCE_REFUSED, /* as by a closed port */
    EVIDENCE_SERVER,  /* it has answered, if only to refuse */
    EVIDENCE_WORKS,
};

struct link {
    char name[IFNAMSIZ];
    struct ip_address gateway; /* the first of its gateways, which tells networks apart */
    enum evidence evidence;
    usec_t lost_at; /* when it stopped working; 0 if it never has */
    bool wants_probe;
    bool suspect;
    bool logged;
    struct portal_view view; /* while it is suspect */
};

struct login {
    char link[IFNAMSIZ];
    usec_t until; /* NEVER while its program runs */
};

struct portal_watch {
    struct runtime *runtime;
    struct client *client;
    struct endpoint_resolver *resolver;
    void (*advance)(void *context);
    void *context;

    struct ipc_gateway gateways[PATHS_MAX];
    size_t gateway_count;
    struct link links[PATHS_MAX];
    size_t link_count;
    enum evidence best; /* of all paths */
    ev_timer probe;

    struct login logins[2 * LOGINS_MAX];
    size_t login_count;
    ev_timer hurry;
};

/* Recognising one */

/* A login page's name server gives its own address for every name. */
static bool is_redirected(const struct portal_watch *watch, const struct ip_address *server)
{
    for (size_t i = 0; i < watch->gateway_count; i++)
        if (ip_equal(&watch->gateways[i].ip, server))
            return !endpoint_resolver_is_literal(watch->resolver, server);
    return false;
}

static bool is_neighbour(const struct peer_view *peer, const struct ip_address *server)
{
    for (size_t i = 0; i < peer->path_count; i++)
        if (peer->paths[i].on_link && ip_equal(&peer->paths[i].flow.remote.ip, server))
            return true;
    return false;
}

static enum evidence evidence_of(const struct portal_watch *watch, const struct peer_view *peer,
                                 const struct path_view *path)
{
    const struct ip_address *server = &path->flow.remote.ip;
    if (peer->state != PEER_STALLED && (path->state == PATH_ACTIVE || path->state == PATH_STANDBY))
        return EVIDENCE_WORKS;
    if (path->outcome == OUTCOME_ANSWERED)
        return EVIDENCE_SERVER;
    bool tried = path->outcome != OUTCOME_NONE || path->state == PATH_DOWN;
    if (is_redirected(watch, server))
        return tried ? EVIDENCE_SILENCE : EVIDENCE_NONE;
    if (path->outcome == OUTCOME_REFUSED)
        return EVIDENCE_REFUSED;
    if (is_neighbour(peer, server))
        return path->on_link ? EVIDENCE_ON_LINK : EVIDENCE_NONE;
    return tried ? EVIDENCE_SILENCE : EVIDENCE_NONE;
}

/* Of one link, or with NULL of all. */
static enum evidence weigh(const struct portal_watch *watch, const struct peer_view *peer,
                           const char *link)
{
    enum evidence best = EVIDENCE_NONE;
    for (const struct path_view *path = peer->paths; path < peer->paths + peer->path_count; path++)
        if (!link || strcmp(path->link, link) == 0)
            best = MAX(best, evidence_of(watch, peer, path));
    return best;
}

static const struct ipc_gateway *find_answering(const struct portal_watch *watch,
                                                const struct link *link)
{
    for (size_t i = 0; i < watch->gateway_count; i++)
        if (strcmp(watch->gateways[i].link, link->name) == 0 &&
            watch->gateways[i].answered_at > link->lost_at)
            return &watch->gateways[i];
    return NULL;
}

static void write_message(struct portal_view *view, bool has_address)
{
    FILE *out = fmemopen(view->message, sizeof view->message, "w");
    if (!out)
        return;
    fprintf(out, "a login page is likely on %s: its gateway %s answers, but %s; to log in, run ",
            view->link, ip_text(&view->gateway).text,
            !has_address         ? "the server's name cannot be looked up"
            : view->server_is_up ? "the server, which answers on another link, does not"
                                 : "there is no answer from the server");
    fputs("`sudo dtlsvpn portal --interface ", out);
    output_shell_word(view->link, out);
    fprintf(out, "`. If the network has no login page, %s",
            !has_address         ? "the name is wrong or its DNS fails"
            : view->server_is_up ? "it blocks the server's port or is offline"
                                 : "it is offline, firewalls block the server's port, or the "
                                   "server is down");
    fclose(out);
}

static void note_evidence(struct portal_watch *watch, struct link *link, enum evidence evidence)
{
    if (link->evidence == EVIDENCE_WORKS && evidence != EVIDENCE_WORKS) {
        link->lost_at = clock_now();
        link->wants_probe = true;
        ev_timer_again(watch->runtime->loop, &watch->probe);
    }
    link->evidence = evidence;
    if (evidence > EVIDENCE_SILENCE)
        link->logged = false;
}

static void judge(struct portal_watch *watch)
{
    struct peer_view peer;
    client_describe(watch->client, &peer);
    client_add_failed_routes(watch->client, &peer);
    bool has_address = !endpoint_resolver_problem(watch->resolver);
    watch->best = weigh(watch, &peer, NULL);
    for (struct link *link = watch->links; link < watch->links + watch->link_count; link++) {
        note_evidence(watch, link,
                      has_address ? weigh(watch, &peer, link->name) : EVIDENCE_SILENCE);
        const struct ipc_gateway *gateway = find_answering(watch, link);
        link->suspect =
            gateway && link->evidence == EVIDENCE_SILENCE && watch->best != EVIDENCE_REFUSED;
        if (!link->suspect)
            continue;
        link->view = (struct portal_view){link->name, gateway->ip, watch->best >= EVIDENCE_SERVER,
                                          "a login page is likely"};
        write_message(&link->view, has_address);
    }
}

static void on_probe(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)events;
    struct portal_watch *watch = timer->data;
    ev_timer_stop(loop, timer);
    for (struct link *link = watch->links; link < watch->links + watch->link_count; link++) {
        if (link->wants_probe && link->evidence <= EVIDENCE_SILENCE)
            runtime_send(watch->runtime, TO_SUPERVISOR_PROBE_GATEWAY,
                         (struct bytes){(const uint8_t *)link->name, sizeof link->name});
        link->wants_probe = false;
    }
}

void portal_watch_review(struct portal_watch *watch)
{
    if (!watch)
        return;
    judge(watch);
    for (struct link *link = watch->links; link < watch->links + watch->link_count; link++) {
        if (link->suspect && !link->logged)
            log_at(LOG_WARNING, "%s", link->view.message);
        link->logged |= link->suspect;
    }
}

static const struct link *find_link(const struct link *links, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(links[i].name, name) == 0)
            return &links[i];
    return NULL;
}

const char *portal_watch_reason(struct portal_watch *watch, const struct event *event)
{
    if (!watch || event->kind != EVENT_HANDSHAKE_FAILED)
        return event->reason;
    judge(watch);
    const struct link *link = find_link(watch->links, watch->link_count, event->path->link);
    return link && link->suspect ? "no answer; a login page is likely" : event->reason;
}

void portal_watch_set_gateways(struct portal_watch *watch, const struct ipc_gateway *gateways,
                               size_t count)
{
    struct link old[PATHS_MAX];
    size_t old_count = watch->link_count;
    memcpy(old, watch->links, sizeof old);
    memcpy(watch->gateways, gateways, count * sizeof *gateways);
    watch->gateway_count = count;
    watch->link_count = 0;
    for (const struct ipc_gateway *each = gateways; each < gateways + count; each++) {
        if (find_link(watch->links, watch->link_count, each->link))
            continue;
        const struct link *known = find_link(old, old_count, each->link);
        struct link *link = &watch->links[watch->link_count++];
        *link = known && ip_equal(&known->gateway, &each->ip) ? *known
                                                              : (struct link){.gateway = each->ip};
        memcpy(link->name, each->link, sizeof link->name);
    }
    judge(watch);
}

bool portal_watch_describe(const struct portal_watch *watch, size_t index, struct portal_view *view)
{
    for (size_t i = 0; i < watch->link_count; i++) {
        if (watch->links[i].suspect && index-- == 0) {
            *view = watch->links[i].view;
            return true;
        }
    }
    return false;
}

const char *portal_watch_problem(const struct portal_watch *watch)
{
    for (size_t i = 0; i < watch->link_count && watch->best == EVIDENCE_SILENCE; i++)
        if (watch->links[i].suspect)
            return watch->links[i].view.message;
    return NULL;
}

/* Connecting after the login */

/* A tunnel that is up has the server's true address, which a login page's lie must not replace. */
static void hurry(struct portal_watch *watch)
{
    struct peer_view peer;
    client_describe(watch->client, &peer);
    usec_t now = clock_now();
    size_t kept = 0;
    for (const struct login *each = watch->logins; each < watch->logins + watch->login_count;
         each++) {
        if (each->until <= now)
            continue;
        if (weigh(watch, &peer, each->link) < EVIDENCE_SERVER)
            client_hurry(watch->client, each->link, earlier(each->until, now + HURRY_AFTER));
        watch->logins[kept++] = *each;
    }
    watch->login_count = kept;
    if (kept == 0)
        ev_timer_stop(watch->runtime->loop, &watch->hurry);
    else if (weigh(watch, &peer, NULL) < EVIDENCE_SERVER)
        endpoint_resolver_hurry(watch->resolver);
}

static void on_hurry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct portal_watch *watch = timer->data;
    hurry(watch);
    watch->advance(watch->context);
}

void portal_watch_set_logins(struct portal_watch *watch, const struct ipc_login *logins,
                             size_t count)
{
    usec_t until = clock_now() + HURRY_AFTER;
    size_t ending = MIN(watch->login_count, COUNT_OF(watch->logins) - count);
    memmove(watch->logins + count, watch->logins, ending * sizeof *watch->logins);
    watch->login_count = count + ending;
    for (size_t i = 0; i < watch->login_count; i++) {
        struct login *login = &watch->logins[i];
        login->until = i < count ? NEVER : earlier(login->until, until);
        if (i < count)
            memcpy(login->link, logins[i].link, sizeof login->link);
    }
    ev_timer_again(watch->runtime->loop, &watch->hurry);
    hurry(watch);
}

struct portal_watch *portal_watch_new(struct runtime *runtime, struct client *client,
                                      struct endpoint_resolver *resolver,
                                      void (*advance)(void *context), void *context)
{
    struct portal_watch *watch = malloc(sizeof *watch);
    if (!watch)
        return NULL;
    *watch = (struct portal_watch){runtime, client, resolver, advance, context, .link_count = 0};
    ev_timer_init(&watch->probe, on_probe, 0, probe_seconds);
    ev_timer_init(&watch->hurry, on_hurry, 0, hurry_seconds);
    watch->probe.data = watch->hurry.data = watch;
    return watch;
}

void portal_watch_free(struct portal_watch *watch)
{
    if (!watch)
        return;
    ev_timer_stop(watch->runtime->loop, &watch->probe);
    ev_timer_stop(watch->runtime->loop, &watch->hurry);
    free(watch);
}
