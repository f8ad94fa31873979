/* `dtlsvpn list`: shows the clients in a server's folder. */
#include "command.h"
#include "files.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/clients.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/parse.h"

#include <jansson.h>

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

static json_t *clients_json(const struct config *server)
{
    json_t *array = json_array();
    for (size_t i = 0; i < server->client_count; i++) {
        const struct config_client *client = &server->clients[i];
        const struct config_access *access = &client->access;
        json_t *object = json_pack(
            "{ss so so so so so so sb ss? sb}", "name", client->name, "public_key",
            key_json(server, client, 0), "public_keys", keys_json(server, client), "addresses",
            prefixes_json(&client->addresses, false), "subnets",
            prefixes_json(&client->subnets, true), "routes", prefixes_json(&client->routes, true),
            "allow", allow_json(&access->allow), "unrestricted", !access->allow.restricted,
            "expires", access->expires != 0 ? date_text(access->expires).text : NULL, "expired",
            access_has_expired(access, time(NULL)));
        if (json_array_append_new(array, object) < 0) {
            json_decref(array);
            return NULL;
        }
    }
    return array;
}

static const char *cell(const json_t *client, const char *field, size_t row)
{
    const char *text = json_string_value(json_array_get(json_object_get(client, field), row));
    return text ? text : row == 0 ? "-" : "";
}

static const char *allow_cell(const json_t *client, size_t row)
{
    if (row > 0 || json_array_size(json_object_get(client, "allow")) > 0)
        return row == 0 && json_is_true(json_object_get(client, "unrestricted"))
                   ? "any (unrestricted)"
                   : cell(client, "allow", row);
    return "none";
}

static const char *expires_cell(const json_t *client)
{
    if (json_is_true(json_object_get(client, "expired")))
        return "expired";
    return json_string_value(json_object_get(client, "expires")) ?: "-";
}

/* A client takes as many rows as its longest list. */
static void client_rows(struct table *table, const void *clients)
{
    table_row(table,
              (const char *[]){"NAME", "ADDRESSES", "SUBNETS", "ROUTES", "ALLOW", "EXPIRES", NULL});
    for (size_t i = 0; i < json_array_size(clients); i++) {
        const json_t *client = json_array_get(clients, i);
        for (size_t row = 0;; row++) {
            const char *name = row == 0 ? json_string_value(json_object_get(client, "name")) : "";
            const char *cells[] = {name,
                                   cell(client, "addresses", row),
                                   cell(client, "subnets", row),
                                   cell(client, "routes", row),
                                   allow_cell(client, row),
                                   row == 0 ? expires_cell(client) : "",
                                   NULL};
            size_t count = COUNT_OF(cells) - 1;
            while (count > 0 && cells[count - 1][0] == '\0')
                cells[--count] = NULL;
            if (count == 0)
                break;
            table_row(table, cells);
        }
    }
}

static bool print_clients(const struct config *server, bool json, struct error *error)
{
    json_t *clients = clients_json(server);
    if (!clients)
        return fail(error, "out of memory");
    if (json) {
        json_dumpf(clients, stdout, 0);
        putchar('\n');
    } else if (server->client_count > 0) {
        table_print(stdout, "", client_rows, clients);
    } else {
        fputs("No clients yet. 'dtlsvpn add NAME' makes one.\n", stderr);
    }
    json_decref(clients);
    return true;
}

bool command_list(struct arguments *arguments, struct error *error)
{
    struct config *server = files_load_server(arguments, error);
    bool done =
        server && clients_load(server, error) && print_clients(server, arguments->json, error);
    config_free(server);
    return done;
}
