/* Tells the supervisor what to store, and points look-ups and dials at the server's hosts. */
#include "rotation_relay.h"

void rotation_relay_use(const struct rotation_relay *relay, const struct rotation *learned)
{
    struct config_host hosts[HOSTS_MAX];
    size_t count = config_select_hosts(learned, &relay->tcp, relay->transports, hosts);
    endpoint_resolver_set_hosts(relay->resolver, hosts, count);
    tcp_dialler_set_servers(relay->dialler, learned);
}

void rotation_relay_learn(const struct rotation_relay *relay, const struct rotation *learned)
{
    uint8_t memory[ROTATION_SIZE_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    rotation_write(&writer, learned);
    runtime_send(relay->runtime, TO_SUPERVISOR_LEARNED, writer_bytes(&writer));
    explicit_bzero(memory, sizeof memory);
    rotation_relay_use(relay, learned);
}

/* Through a proxy or NAT64 it cannot tell, so such a client goes on trying both locations. */
bool rotation_relay_is_at(const struct rotation_relay *relay, const struct location *location,
                          const struct flow *flow)
{
    for (size_t i = 0; i < location->count; i++) {
        const struct host_port *each = &location->endpoints[i];
        uint16_t port =
            flow->transport == TRANSPORT_TCP ? location->tcp_port ?: relay->tcp.port : each->port;
        if (flow->remote.port == port &&
            endpoint_resolver_has(relay->resolver, each->host, &flow->remote.ip))
            return true;
    }
    return false;
}

void rotation_relay_receipt(struct runtime *runtime, const char *client, uint32_t id, bool stored)
{
    uint8_t memory[sizeof id + 1 + PEER_NAME_MAX];
    struct writer writer = writer_of(memory, sizeof memory);
    write_number(&writer, id, sizeof id);
    write_number(&writer, stored, 1);
    write_bytes(&writer, client, strlen(client));
    runtime_send(runtime, TO_SUPERVISOR_RECEIPT, writer_bytes(&writer));
}
