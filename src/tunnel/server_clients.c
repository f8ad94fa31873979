/* What concerns all of a server's clients: who they are, changes to their list, and reports. */
#include "crl_transfer.h"
#include "server_state.h"

#include <stdlib.h>

const struct credentials *server_identify(void *context, const struct pin *pin, uint8_t *thread)
{
    const struct server *server = context;
    const struct account *account = registry_find(server->core.registry, pin);
    if (!account || account->expired)
        return NULL;
    *thread = account->thread;
    return &account->credentials;
}

static const char access_expired[] = "its access has expired";

static const char *former_key_text(bool replaced)
{
    return replaced ? "its key has been replaced" : "its key has been revoked";
}

struct caller_identity server_recognise(void *context, const struct pin *pin)
{
    const struct server *server = context;
    const struct account *account = registry_find(server->core.registry, pin);
    if (account)
        return (struct caller_identity){account->name, account->expired ? access_expired : NULL};
    const struct former_key *former = former_names_find(server->shared->former_names, pin);
    return former ? (struct caller_identity){former->name, former_key_text(former->replaced)}
                  : (struct caller_identity){0};
}

static void disconnect_all(struct account *account, enum alert alert, const char *reason)
{
    for (struct peer *peer = account->state.peers, *next; peer; peer = next) {
        next = peer->next;
        connection_send_alert(&peer->connection, alert);
        peer_end(peer, reason);
    }
}

void server_clear_clients(struct server *server)
{
    for (struct account *each = server->core.registry->accounts; each; each = each->hh.next)
        disconnect_all(each, ALERT_CLOSE_NOTIFY, "the server is stopping");
    registry_clear(server->core.registry);
    former_names_clear(&server->shared->former_names);
}

static void carry_over(struct account *from, struct account *to)
{
    uint32_t fresh_generation = to->state.generation;
    if (to->thread == from->thread) {
        filter_inherit(&to->filter, &from->filter);
    } else {
        disconnect_all(from, ALERT_CLOSE_NOTIFY, "its new address belongs to another worker");
        from->state.newest_tunnel_serial = 0; /* each thread counts for itself */
    }
    to->state = from->state;
    to->received.paid_at = from->received.paid_at;
    bool changed = from->settings.size != to->settings.size ||
                   memcmp(from->settings.data, to->settings.data, to->settings.size) != 0;
    if (changed)
        to->state.generation = fresh_generation;
    for (struct peer *peer = to->state.peers; peer; peer = peer->next) {
        peer->account = to;
        if (changed)
            peer_wake(peer);
    }
}

static int compare_names(const void *name, const void *client)
{
    return strcmp(name, ((const struct client_record *)client)->name);
}

static void shut_out(struct server *server, struct account *old, const struct client_table *clients)
{
    struct former_key former = {.pin = old->credentials.pins[0]};
    memcpy(former.name, old->name, sizeof former.name);
    former.replaced =
        clients->client_count > 0 && bsearch(old->name, clients->clients, clients->client_count,
                                             sizeof *clients->clients, compare_names);
    former_names_add(&server->shared->former_names, &former);
    disconnect_all(old, ALERT_ACCESS_DENIED, former_key_text(former.replaced));
}

struct registry *server_prepare_clients(const struct server *first,
                                        const struct client_table *clients)
{
    struct registry *registry = malloc(sizeof *registry);
    if (!registry)
        return NULL;
    *registry = (struct registry){.layers = &first->core.layers,
                                  .workers = first->core.threads.workers,
                                  .flows = first->shared->flows,
                                  .crls = crl_offers_of(&first->core.layers)};
    if (registry_build(registry, clients))
        return registry;
    free(registry);
    return NULL;
}

void server_set_clients(struct server *server, const struct client_table *clients,
                        struct registry *prepared)
{
    struct registry fresh = *prepared;
    free(prepared);
    server->shared->generation++;
    for (struct account *each = fresh.accounts; each; each = each->hh.next)
        each->state.generation = server->shared->generation;
    for (struct account *old = server->core.registry->accounts; old; old = old->hh.next) {
        struct account *same = registry_find(&fresh, &old->credentials.pins[0]);
        if (!same || memcmp(&same->credentials, &old->credentials, sizeof old->credentials) != 0) {
            shut_out(server, old, clients);
            continue;
        }
        if (same->expired)
            disconnect_all(old, ALERT_ACCESS_DENIED, access_expired);
        carry_over(old, same);
    }
    for (size_t i = 0; i < clients->former_key_count; i++)
        former_names_add(&server->shared->former_names, &clients->former_keys[i]);
    registry_clear(server->core.registry);
    *server->core.registry = fresh;
    for (size_t i = 0; i < steering_thread_count(fresh.workers); i++)
        if (server->shared->threads[i])
            server->shared->threads[i]->core.owners = (struct prefix_cache){0};
}

void server_recheck_certificates(struct server *server)
{
    for (struct account *each = server->core.registry->accounts; each; each = each->hh.next) {
        for (struct peer *peer = each->state.peers, *next; peer; peer = next) {
            next = peer->next;
            const char *reason =
                keyring_distrust_reason(&peer->connection.keys, &server->core.layers);
            if (!reason)
                continue;
            connection_send_alert(&peer->connection, ALERT_ACCESS_DENIED);
            peer_end(peer, reason);
        }
    }
}

void server_describe(const struct server *server, const char *after, size_t most,
                     peer_visitor *visit, void *context, usec_t now)
{
    const struct account *each = registry_after(server->core.registry, after);
    for (; each && most > 0; each = each->hh.next, most--) {
        struct peer_view view = {.name = each->name,
                                 .state = PEER_DOWN,
                                 .problem = each->expired ? access_expired : NULL,
                                 .heard_at = each->state.heard_at,
                                 .certificate_expires = each->state.certificate_expires,
                                 .counts = each->state.counts,
                                 .rate = each->received.bytes_per_second,
                                 .thread = each->thread,
                                 .address_count = each->address_count};
        memcpy(view.addresses, each->addresses, sizeof view.addresses);
        if (each->state.tunnel)
            peer_describe(each->state.tunnel, &view, now);
        visit(context, &view);
    }
}

size_t server_client_count(const struct server *server)
{
    return HASH_COUNT(server->core.registry->accounts);
}

void server_visit_heard(const struct server *server, usec_t since, heard_visitor *visit,
                        void *context)
{
    for (const struct account *each = server->core.registry->accounts; each; each = each->hh.next) {
        const struct account_state *state = &each->state;
        usec_t heard_at =
            later(state->heard_at, state->tunnel ? state->tunnel->connection.heard_at : 0);
        if (heard_at != 0 && heard_at >= since)
            visit(context, &each->credentials, heard_at, state->certificate_expires);
    }
}
