/* mbedtls-peer: a tunnel client on Mbed TLS, which uses Connection IDs and changes its port. */
#include "../lab/support.h"
#include "peer.h"

#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/error.h>
#include <mbedtls/ssl.h>
#include <mbedtls/timing.h>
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
    mbedtls_entropy_context entropy;
    mbedtls_ctr_drbg_context random;
    mbedtls_x509_crt certificate;
    mbedtls_pk_context key;
    mbedtls_ssl_config config;
    mbedtls_ssl_context ssl;
    mbedtls_timing_delay_context timer;
};

static bool check(int result, const char *step, struct error *error)
{
    char reason[200];
    mbedtls_strerror(result, reason, sizeof reason);
    return result >= 0 || fail(error, "%s: %s", step, reason);
}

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

static bool load_identity(struct client *client, struct error *error)
{
    const char *profile = client->peer.profile;
    return check(psa_crypto_init(), "set-up", error) &&
           check(mbedtls_ctr_drbg_seed(&client->random, mbedtls_entropy_func, &client->entropy,
                                       NULL, 0),
                 "set-up", error) &&
           check(mbedtls_x509_crt_parse_file(&client->certificate, profile), profile, error) &&
           check(mbedtls_pk_parse_keyfile(&client->key, profile, NULL, mbedtls_ctr_drbg_random,
                                          &client->random),
                 profile, error);
}

static bool shake_hands(struct client *client, const char *suite, struct error *error)
{
    static const uint8_t cid[] = {'m', 'b', 'e', 'd',
                                  '3'}; /* of a size that neither end of ours has */
    mbedtls_ssl_config *config = &client->config;
    mbedtls_ssl_context *ssl = &client->ssl;
    client->suites[0] = mbedtls_ssl_get_ciphersuite_id(suite);
    if (!check(mbedtls_ssl_config_defaults(config, MBEDTLS_SSL_IS_CLIENT,
                                           MBEDTLS_SSL_TRANSPORT_DATAGRAM,
                                           MBEDTLS_SSL_PRESET_DEFAULT),
               "set-up", error))
        return false;
    mbedtls_ssl_conf_rng(config, mbedtls_ctr_drbg_random, &client->random);
    mbedtls_ssl_conf_authmode(config, MBEDTLS_SSL_VERIFY_NONE);
    mbedtls_ssl_conf_ciphersuites(config, client->suites);
    mbedtls_ssl_conf_read_timeout(config, PEER_PATIENCE_MS);
    mbedtls_ssl_set_bio(ssl, client, send_datagram, NULL, receive_datagram);
    mbedtls_ssl_set_timer_cb(ssl, &client->timer, mbedtls_timing_set_delay,
                             mbedtls_timing_get_delay);
    return check(mbedtls_ssl_conf_own_cert(config, &client->certificate, &client->key), "set-up",
                 error) &&
           check(mbedtls_ssl_conf_cid(config, sizeof cid, MBEDTLS_SSL_UNEXPECTED_CID_FAIL),
                 "set-up", error) &&
           check(mbedtls_ssl_setup(ssl, config), "set-up", error) &&
           check(mbedtls_ssl_set_cid(ssl, MBEDTLS_SSL_CID_ENABLED, cid, sizeof cid), "set-up",
                 error) &&
           check(mbedtls_ssl_handshake(ssl), "handshake", error);
}

static bool echo(struct client *client, struct error *error)
{
    uint8_t packet[DATAGRAM_MAX];
    uint16_t sequence = (uint16_t)(client->echoes + 1);
    echo_write(&client->peer, sequence, packet);
    int size = mbedtls_ssl_write(&client->ssl, packet, ECHO_SIZE);
    while (check(size, "echo", error)) {
        if (echo_is_reply(&client->peer, sequence, (struct bytes){packet, (size_t)size})) {
            client->echoes++;
            return true;
        }
        size = mbedtls_ssl_read(&client->ssl, packet, sizeof packet);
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
    mbedtls_entropy_init(&client.entropy);
    mbedtls_ctr_drbg_init(&client.random);
    mbedtls_x509_crt_init(&client.certificate);
    mbedtls_pk_init(&client.key);
    mbedtls_ssl_config_init(&client.config);
    mbedtls_ssl_init(&client.ssl);

    struct error error;
    int stop_fd;
    bool done = peer_parse(&client.peer, argv + 1, &error) && stop_signals_open(&stop_fd, &error) &&
                peer_connect(&client.peer, &client.ports[FIRST_PORT].fd, &error) &&
                peer_connect(&client.peer, &client.ports[SECOND_PORT].fd, &error) &&
                load_identity(&client, &error) &&
                shake_hands(&client, argv[PEER_OPERAND_COUNT + 1], &error) &&
                echo_from_each_port(&client, &error);
    if (done)
        count_until_stopped(&client, stop_fd);

    mbedtls_ssl_free(&client.ssl);
    mbedtls_ssl_config_free(&client.config);
    mbedtls_pk_free(&client.key);
    mbedtls_x509_crt_free(&client.certificate);
    mbedtls_ctr_drbg_free(&client.random);
    mbedtls_entropy_free(&client.entropy);
    mbedtls_psa_crypto_free();
    return done ? EXIT_SUCCESS : error_report(&error);
}
