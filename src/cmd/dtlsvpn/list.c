/* `dtlsvpn list`: shows the clients in a server's folder, with what the server knows of each. */
#include "command.h"
#include "files.h"
#include "list_table.h"
#include "running_server.h"
#include "status_fields.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/host/io/last_seen.h"
#include "dtlsvpn/state/receipts.h"

#include <stdlib.h>

enum { DAY_SECONDS = 24 * 60 * 60 };

/* What the server has seen of its clients. */
struct sightings {
    json_t *peers; /* from the status, by name; NULL if no daemon has answered */
    struct last_seen_table stored;
    bool history_is_lost;
};

/* NULL without memory, which the json_pack() that takes it notices. */
static json_t *prefixes_json(const struct prefix_list *list, bool with_length)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const struct prefix *prefix = &list->items[i];
        struct address_text text = with_length ? prefix_text(prefix) : ip_text(&prefix->ip);
        if (json_array_append_new(array, json_string(text.text)) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

/* Null for a layer that uses a CA, and never a pre-shared key. */
static json_t *key_json(const struct config *server, const struct config_client *client,
                        size_t layer)
{
    if (server->layers[layer].authorities || layer_has_psk(&server->layers[layer]))
        return json_null();
    return json_string(pin_text(&client->credentials.pins[layer]).text);
}

static json_t *keys_json(const struct config *server, const struct config_client *client)
{
    json_t *array = json_array();
    for (size_t i = 0; i < server->layer_count; i++) {
        if (json_array_append_new(array, key_json(server, client, i)) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static json_t *allow_json(const struct allowance *allow)
{
    if (!allow->restricted)
        return json_pack("[s]", "any");
    json_t *array =
        json_pack("[s* s*]", allow->routes ? "routes" : NULL, allow->internet ? "internet" : NULL);
    for (size_t i = 0; i < allow->rule_count; i++) {
        if (json_array_append_new(array, json_string(acl_rule_text(&allow->rules[i]).text)) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

/* NULL while the server announces nothing. */
static const char *rotation_state(const struct config *server, const struct config_client *client)
{
    if (server->rotation.id == 0)
        return NULL;
    return receipts_have(server, client) ? "learned" : "pending";
}

static json_t *settings_json(const struct config *server, const struct config_client *client)
{
    const struct config_access *access = &client->access;
    return json_pack(
        "{ss so so so so so so sb so ss? sb ss?}", "name", client->name, "public_key",
        key_json(server, client, 0), "public_keys", keys_json(server, client), "addresses",
        prefixes_json(&client->addresses, false), "subnets", prefixes_json(&client->subnets, true),
        "routes", prefixes_json(&client->routes, true), "allow", allow_json(&access->allow),
        "unrestricted", !access->allow.restricted, "rate_mbit",
        access->rate != 0 ? json_real((double)access->rate * 8 / 1e6) : json_null(), "expires",
        access->expires != 0 ? date_text(access->expires).text : NULL, "expired",
        access_has_expired(access, time(NULL)), "rotation", rotation_state(server, client));
}

static json_t *active_paths_json(const json_t *peer)
{
    json_t *array = json_array();
    const json_t *paths = json_object_get(peer, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const json_t *path = json_array_get(paths, i);
        if (field_is(path, "state", "active"))
            json_array_append_new(array, json_pack("{ss ss?}", "transport",
                                                   field_text(path, "transport", "udp"), "remote",
                                                   field_text(path, "remote", NULL)));
    }
    return array;
}

static int64_t time_in(const json_t *peer, const char *field)
{
    return json_integer_value(json_object_get(peer, field));
}

static json_t *time_json(int64_t seconds)
{
    return seconds > 0 ? json_integer(seconds) : json_null();
}

/* Whole days, or -1 once it has passed. Null if there is no end. */
static json_t *days_left_json(int64_t end)
{
    int64_t now = time(NULL);
    return end <= 0 ? json_null() : json_integer(end <= now ? -1 : (end - now) / DAY_SECONDS);
}

static json_t *sighting_json(const struct config_client *client, const struct sightings *sightings)
{
    const json_t *peer = json_object_get(sightings->peers, client->name);
    const struct last_seen *stored =
        last_seen_find(&sightings->stored, last_seen_id(&client->credentials));
    struct last_seen seen = {0, time_in(peer, "last_seen"), time_in(peer, "certificate_expires")};
    if (seen.time <= 0 && stored)
        seen = *stored;
    json_t *access = days_left_json(client->access.expires);
    json_t *certificate = days_left_json(seen.certificate_expires);
    return json_pack("{ss? sb so so so so sb s{so so}}", "state", field_text(peer, "state", NULL),
                     "connected", peer_is_connected(peer), "connected_since",
                     time_json(time_in(peer, "connected_since")), "paths", active_paths_json(peer),
                     "last_seen", time_json(seen.time), "certificate_expires",
                     time_json(seen.certificate_expires), "expires_soon",
                     listing_is_soon(access) || listing_is_soon(certificate), "days_left", "access",
                     access, "certificate", certificate);
}

static json_t *clients_json(const struct config *server, const struct sightings *sightings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < server->client_count; i++) {
        json_t *object = settings_json(server, &server->clients[i]);
        if (json_array_append_new(array, object) < 0 ||
            json_object_update_new(object, sighting_json(&server->clients[i], sightings)) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

/* Of several daemons on one folder, the one that has a client's connection counts, or else the one
 * that has seen it last. */
static void take_peers(struct sightings *sightings, const json_t *peers)
{
    sightings->peers = sightings->peers ?: json_object();
    for (size_t i = 0; i < json_array_size(peers); i++) {
        json_t *peer = json_array_get(peers, i);
        const char *name = field_text(peer, "name", "");
        const json_t *other = json_object_get(sightings->peers, name);
        int order = peer_is_connected(peer) - peer_is_connected(other);
        if (order > 0 || (order == 0 && time_in(peer, "last_seen") >= time_in(other, "last_seen")))
            json_object_set(sightings->peers, name, peer);
    }
}

/* The list is of use without the daemon or its file, so neither is a reason to fail. */
static bool gather(const struct arguments *arguments, struct sightings *sightings,
                   struct error *error)
{
    struct control_list daemons;
    struct path file;
    bool done = running_server_find(arguments, &daemons, error) &&
                files_path(&file, arguments->directory, "server.conf", error);
    struct error problem;
    for (size_t i = 0; done && i < daemons.count; i++) {
        struct control_reply reply;
        const json_t *peers = running_server_peers(&daemons.items[i], &reply, &problem);
        if (peers)
            take_peers(sightings, peers);
        else
            log_line("warning: cannot tell who is connected: %s", problem.message);
        control_reply_free(&reply);
    }
    control_list_free(&daemons);
    sightings->history_is_lost =
        done && !last_seen_read(last_seen_path(file.text).text, &sightings->stored, &problem) &&
        !sightings->peers;
    if (sightings->history_is_lost)
        log_line("warning: cannot tell when clients were last seen: %s", problem.message);
    return done;
}

static bool print_clients(const struct config *server, const struct sightings *sightings, bool json,
                          struct error *error)
{
    json_t *clients = clients_json(server, sightings);
    if (!clients)
        return fail(error, "out of memory");
    if (json) {
        json_dumpf(clients, stdout, JSON_ENSURE_ASCII);
        putchar('\n');
    } else if (server->client_count > 0) {
        list_table_print(&(struct listing){clients, sightings->history_is_lost}, stdout);
        fflush(stdout);
        if (!sightings->peers)
            fputs("No running server has answered, so nobody is shown as connected.\n", stderr);
    } else {
        fputs("No clients yet. 'dtlsvpn add NAME' makes one.\n", stderr);
    }
    json_decref(clients);
    return true;
}

bool command_list(struct arguments *arguments, struct error *error)
{
    struct sightings sightings = {0};
    struct config *server = files_load_server(arguments, error);
    bool done = server && clients_load(server, error) && gather(arguments, &sightings, error) &&
                print_clients(server, &sightings, arguments->json, error);
    json_decref(sightings.peers);
    free(sightings.stored.items);
    config_free(server);
    return done;
}
