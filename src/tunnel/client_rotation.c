/* Feeds a client's handshakes and settings to rotation_follow.c, and has the result stored. */
#include "client_state.h"

#include <stdio.h>

static struct rotation_evidence gather_evidence(const struct client *client)
{
    const struct stack *stack = client->connection.keys.sending;
    const struct location *next = &client->learned.next.location;
    const struct path *path = client->connection.path;
    struct rotation_evidence evidence = {
        .layer_count = stack->depth,
        .at_next_location = next->count > 0 && path &&
                            client->options.is_at(client->io->context, next, &path->flow)};
    for (size_t i = 0; i < stack->depth; i++) {
        evidence.proofs[i] = dtls_context_proof(client->options.layers.contexts[i]);
        evidence.keys[i] = stack->sessions[i]->peer;
    }
    return evidence;
}

static void report(const struct client *client, const char *news)
{
    client_notify(client, (struct event){.kind = EVENT_ROTATION, .reason = news});
}

static void report_changes(const struct client *client, const struct rotation *old)
{
    const struct rotation *now = &client->learned;
    bool next_keys_differ = memcmp(old->next.keys, now->next.keys, sizeof now->next.keys) != 0;
    if (next_keys_differ && rotation_has_keys(&now->next))
        report(client, "it has announced its next keys");
    else if (next_keys_differ &&
             memcmp(old->current.keys, now->current.keys, sizeof now->current.keys) != 0)
        report(client, "it has shown its new keys, so the old ones are no longer trusted");
    else if (next_keys_differ)
        report(client, "it has withdrawn its next keys");

    bool moved = !location_equal(&old->current.location, &now->current.location);
    if (moved)
        report(client, "it has moved, so its old endpoints are no longer tried");
    if (now->next.location.count == 0 && old->next.location.count > 0 && !moved)
        report(client, "it has withdrawn its move");
    if (now->next.location.count > 0 && !location_equal(&old->next.location, &now->next.location)) {
        char news[sizeof(struct location_text) + 32];
        snprintf(news, sizeof news, "it will move to %s", location_text(&now->next.location).text);
        report(client, news);
    }
}

static void keep_if_changed(struct client *client, struct rotation *old)
{
    if (!rotation_equal(old, &client->learned)) {
        report_changes(client, old);
        client->options.learn(client->io->context, &client->learned);
    }
    explicit_bzero(old, sizeof *old);
}

void client_follow_handshake(struct client *client)
{
    struct rotation old = client->learned;
    struct rotation_evidence evidence = gather_evidence(client);
    client->server_changed_keys = false;
    rotation_follow_handshake(&client->learned, &evidence);
    keep_if_changed(client, &old);
}

bool client_follow_announcement(struct client *client, bool is_new)
{
    struct rotation announced, old = client->learned;
    bool present;
    if (!rotation_read((struct bytes){client->fetch.encoded, client->fetch.size}, &announced,
                       &present))
        return false;
    if (!present)
        return true;
    struct rotation_evidence evidence = gather_evidence(client);
    /* Only for new settings, or a server that says one key and shows another causes a storm. */
    client->server_changed_keys |=
        rotation_follow_announcement(&client->learned, &announced, &evidence) && is_new;
    explicit_bzero(&announced, sizeof announced);
    keep_if_changed(client, &old);
    return true;
}

void client_confirm_stored(struct client *client, uint32_t id)
{
    if (client->fetch.stored_rotation == id)
        return;
    client->fetch.stored_rotation = id;
    if (client->connected && connection_is_ours(&client->connection))
        settings_client_start(&client->fetch);
}

const struct rotation *client_learned(const struct client *client, bool *stored)
{
    *stored = client->fetch.stored_rotation == client->learned.id;
    return &client->learned;
}
