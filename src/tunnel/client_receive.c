/* What the client does with each record. */
#include "client_state.h"

#include "dtlsvpn/packet/ip.h"

void client_handle_packet(void *owner, struct span packet, uint8_t ecn, usec_t now)
{
    (void)now;
    struct client *client = owner;
    struct ip_ends ends;
    if (!ip_read_ends(span_bytes(packet), &ends))
        count_drop(client->io, DROP_BAD_PACKET);
    else if (!client_reaches(client, &ends.source))
        count_drop(client->io, DROP_SPOOFED_SOURCE);
    else if (connection_admit(&client->connection, packet, ecn))
        client->io->deliver(client->io->context, packet);
}

static bool add_networks(struct prefix_table *table, const struct prefix *list, size_t count,
                         void *owner)
{
    bool done = true;
    for (size_t i = 0; done && i < count; i++)
        done = prefix_table_add(table, &list[i], owner);
    return done;
}

/* The networks beyond the server. The client's own subnets are exceptions, with another owner. */
static struct prefix_table *map_networks(struct client *client, const struct settings *settings)
{
    static const struct prefix everything[] = {{.ip.version = 4}, {.ip.version = 6}};
    struct prefix_table *table = prefix_table_new();
    if (table &&
        (!client->options.full_tunnel ||
         add_networks(table, everything, COUNT_OF(everything), client)) &&
        add_networks(table, settings->routes, settings->route_count, client) &&
        add_networks(table, settings->dns, settings->dns_count, client) &&
        add_networks(table, settings->subnets, settings->subnet_count, table) &&
        add_networks(table, settings->addresses, settings->address_count, client))
        return table;
    prefix_table_free(table);
    return NULL;
}

bool client_set_routes(struct client *client, const struct prefix *routes, size_t count)
{
    prefix_table_free(client->own_routes);
    client->own_routes = prefix_table_new();
    return client->own_routes && add_networks(client->own_routes, routes, count, client);
}

static bool apply_settings(struct client *client)
{
    struct settings settings;
    if (!settings_read((struct bytes){client->fetch.encoded, client->fetch.size}, &settings))
        return false;
    client->options.configure(client->io->context, &settings);
    struct prefix_table *networks = map_networks(client, &settings);
    if (!networks)
        return false;

    prefix_table_free(client->remote_networks);
    client->remote_networks = networks;
    client->rate = settings.rate;
    crl_fetch_start(&client->crl_fetch, &settings.crls, &client->options.layers);
    client->server_address_count = settings.server_address_count;
    for (size_t i = 0; i < settings.server_address_count; i++)
        client->server_addresses[i] = settings.server_addresses[i].ip;
    return true;
}

static void handle_settings(struct client *client, const struct message *message)
{
    enum settings_client_result result =
        message->type == MESSAGE_SETTINGS ? settings_client_receive(&client->fetch, &message->chunk)
                                          : SETTINGS_CLIENT_INVALID;
    bool is_new = result == SETTINGS_CLIENT_NEW,
         is_whole = is_new || result == SETTINGS_CLIENT_CONFIRMED;
    if ((is_new && !apply_settings(client)) ||
        (is_whole && !client_follow_announcement(client, is_new))) {
        client->fetch.size = client->fetch.total = 0;
        count_drop(client->io, DROP_BAD_MESSAGE);
        client_disconnect(client, "the server's settings cannot be used");
    } else if (result == SETTINGS_CLIENT_INVALID) {
        count_drop(client->io, DROP_BAD_MESSAGE);
    } else if (is_whole) {
        client_mark_up(client);
    }
}

static void handle_crl(struct client *client, const struct chunk *chunk)
{
    size_t wanted = client->crl_fetch.wanted.count;
    if (!crl_fetch_receive(&client->crl_fetch, chunk, client->options.take_crl,
                           client->io->context))
        count_drop(client->io, DROP_BAD_MESSAGE);
    else if (client->crl_fetch.wanted.count < wanted)
        client_check_server(client);
}

static void handle_routability(struct client *client, struct candidate *from,
                               const struct routability *message)
{
    if (message->type == PATH_CHALLENGE)
        connection_send_routability(&client->connection, &from->path,
                                    from == client->failover.active ? PATH_RESPONSE : PATH_DROP,
                                    message->cookie);
    else
        count_drop(client->io, DROP_UNEXPECTED);
}

static void handle_record(struct client *client, struct number_space *space, struct candidate *from,
                          const struct record *record, uint8_t ecn, usec_t now)
{
    struct arrival arrival;
    if (!connection_receive(&client->connection, space, record, &from->path, ecn, &arrival, now))
        return;
    path_heard(&from->path, record->whole.size, now);
    switch (arrival.kind) {
    case ARRIVAL_HANDLED:
        break;
    case ARRIVAL_PACKET:
        client_handle_packet(client, arrival.packet, ecn, now);
        if (arrival.transient)
            client->io->flush(client->io->context);
        connection_deliver_released(&client->connection, client_handle_packet, client, now);
        break;
    case ARRIVAL_CAPACITY:
        if (arrival.message.type == MESSAGE_CAPACITY_ANSWER)
            client_handle_capacity_answer(client, from, &arrival.message.probe, now);
        else
            count_drop(client->io, DROP_UNEXPECTED);
        break;
    case ARRIVAL_BOND:
        client_handle_bond_ack(client, &arrival.message);
        break;
    case ARRIVAL_SPACES:
        client_handle_spaces_ack(client, space->pool, &arrival.message);
        break;
    case ARRIVAL_SETTINGS:
        if (arrival.message.type == MESSAGE_CRL)
            handle_crl(client, &arrival.message.chunk);
        else
            handle_settings(client, &arrival.message);
        break;
    case ARRIVAL_REQUEST:
        connection_answer_heartbeat(&client->connection, &from->path, arrival.payload);
        break;
    case ARRIVAL_ANSWER:
        client_handle_answer(client, &arrival.echo, now);
        break;
    case ARRIVAL_ROUTABILITY:
        handle_routability(client, from, &arrival.routability);
        break;
    case ARRIVAL_REPLACED:
        client_back_off(client, now);
        break;
    case ARRIVAL_LEAVE:
        client_leave_node(client);
        break;
    case ARRIVAL_CLOSE:
        connection_answer_close(&client->connection, arrival.alert);
        if (arrival.alert == ALERT_CLOSE_NOTIFY)
            client_give_up_node(client);
        client_disconnect(client, arrival.alert == ALERT_ACCESS_DENIED
                                      ? "the server has revoked this client's key"
                                      : "the server has closed the connection");
        break;
    }
}

void client_receive(struct client *client, uint32_t socket, struct span datagram, uint8_t ecn,
                    usec_t now)
{
    struct candidate *from = client_find_path(client, socket);
    if (datagram.size == NODE_NOTICE_SIZE && from && path_is_tcp(&from->path) &&
        client->connector.plan.node != 0) {
        client_handle_node_notice(client, from);
        return;
    }
    bool may_shake_hands = from && from != &client->express.candidate;
    do {
        struct record record;
        if (!record_read(&datagram, CLIENT_CID_SIZE, &record)) {
            count_drop(client->io, DROP_MALFORMED);
            return;
        }
        struct layered_handshake *pending =
            may_shake_hands ? client->connector.attempts[from - client->failover.candidates].pending
                            : NULL;
        bool for_handshake =
            record.header.epoch == 0 || (pending && record.header.type == CONTENT_HANDSHAKE);
        struct number_space *space =
            for_handshake ? NULL : keyring_find(&client->connection.keys, record.header.cid);
        if (space && from)
            handle_record(client, space, from, &record, ecn, now);
        else if (pending)
            layered_handshake_receive(pending, &record);
        else
            count_drop(client->io, DROP_UNKNOWN_CONNECTION);
    } while (datagram.size > 0);
}
