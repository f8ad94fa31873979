/* mbedtls-peer: a tunnel client on Mbed TLS, which uses Connection IDs and changes its port. */
#include "../lab/support.h"
#include "mbedtls_end.h"
#include "peer.h"

#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: mbedtls-peer " PEER_OPERANDS " SUITE\n"
    "Sends ICMP echoes through the tunnel from one port, and then from a second. After that it\n"
    "only counts what reaches each, until SIGTERM. Prints a line of JSON for each step.\n";

enum { FIRST_PORT, SECOND_PORT, PORT_COUNT };
enum { ECHOES_PER_PORT = 3 };

struct port {
    int fd;
    size_t sent;
    size_t received;
};

struct client {
    struct peer peer;
    struct port ports[PORT_COUNT];
    struct port *port; /* the only one that Mbed TLS reads and writes */
    unsigned echoes;
    unsigned cid_records; /* datagrams received that begin with one */
    int suites[2];
    struct end end;
};

static int send_datagram(void *context, const uint8_t *data, size_t size)
{
    struct port *port = ((struct client *)context)->port;
    port->sent += size;
    return send(port->fd, data, size, 0) < 0 ? MBEDTLS_ERR_SSL_INTERNAL_ERROR : (int)size;
}

static int receive_datagram(void *context, uint8_t *data, size_t capacity, uint32_t timeout_ms)
{
    struct client *client = context;
    if (poll(&(struct pollfd){.fd = client->port->fd, .events = POLLIN}, 1, (int)timeout_ms) == 0)
        return MBEDTLS_ERR_SSL_TIMEOUT;
    ssize_t size = recv(client->port->fd, data, capacity, 0);
    if (size <= 0)
        return MBEDTLS_ERR_SSL_INTERNAL_ERROR;
    client->port->received += (size_t)size;
    client->cid_records += data[0] == MBEDTLS_SSL_MSG_CID;
    return (int)size;
}

static bool shake_hands(struct client *client, const char *suite, struct error *error)
{
    struct end *end = &client->end;
    client->suites[0] = mbedtls_ssl_get_ciphersuite_id(suite);
    mbedtls_ssl_conf_ciphersuites(&end->config, client->suites);
    mbedtls_ssl_set_bio(&end->ssl, client, send_datagram, NULL, receive_datagram);
    return end_add_identity(end, client->peer.profile, error) && end_start(end, true, error) &&
           check(mbedtls_ssl_handshake(&end->ssl), "handshake", error);
}

static bool echo(struct client *client, struct error *error)
{
    uint8_t packet[DATAGRAM_MAX];
    uint16_t sequence = (uint16_t)(client->echoes + 1);
    echo_write(&client->peer, sequence, packet);
    int size = mbedtls_ssl_write(&client->end.ssl, packet, ECHO_SIZE);
    while (check(size, "echo", error)) {
        if (echo_is_reply(&client->peer, sequence, (struct bytes){packet, (size_t)size})) {
            client->echoes++;
            return true;
        }
        size = mbedtls_ssl_read(&client->end.ssl, packet, sizeof packet);
    }
    return false;
}

static void report(const struct client *client)
{
    const struct port *second = &client->ports[SECOND_PORT];
    printf("{\"echoes\": %u, \"cid_records\": %u, \"first\": {\"received\": %zu}, "
           "\"second\": {\"sent\": %zu, \"received\": %zu}}\n",
           client->echoes, client->cid_records, client->ports[FIRST_PORT].received, second->sent,
           second->received);
}

static bool echo_from_each_port(struct client *client, struct error *error)
{
    for (size_t i = 0; i < (size_t)PORT_COUNT * ECHOES_PER_PORT; i++) {
        client->port = &client->ports[i / ECHOES_PER_PORT];
        if (!echo(client, error))
            return false;
        report(client);
    }
    return true;
}

static void count_until_stopped(struct client *client, int stop_fd)
{
    struct pollfd fds[] = {{.fd = client->ports[FIRST_PORT].fd, .events = POLLIN},
                           {.fd = client->ports[SECOND_PORT].fd, .events = POLLIN},
                           {.fd = stop_fd, .events = POLLIN}};
    while (fds[PORT_COUNT].revents == 0) {
        poll_until(fds, COUNT_OF(fds), NEVER);
        for (size_t i = 0; i < PORT_COUNT; i++)
            for (ssize_t size; (size = recv(fds[i].fd, NULL, 0, MSG_DONTWAIT | MSG_TRUNC)) > 0;)
                client->ports[i].received += (size_t)size;
        report(client);
    }
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, PEER_OPERAND_COUNT + 1, usage);
    setlinebuf(stdout);
    struct client client = {.port = &client.ports[FIRST_PORT]};
    struct error error;
    int stop_fd;
    bool done = end_init(&client.end, MBEDTLS_SSL_IS_CLIENT, &error) &&
                peer_parse(&client.peer, argv + 1, &error) && stop_signals_open(&stop_fd, &error) &&
                peer_connect(&client.peer, &client.ports[FIRST_PORT].fd, &error) &&
                peer_connect(&client.peer, &client.ports[SECOND_PORT].fd, &error) &&
                shake_hands(&client, argv[PEER_OPERAND_COUNT + 1], &error) &&
                echo_from_each_port(&client, &error);
    if (done)
        count_until_stopped(&client, stop_fd);

    end_free(&client.end);
    return done ? EXIT_SUCCESS : error_report(&error);
}
