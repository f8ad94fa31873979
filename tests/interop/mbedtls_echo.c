/* mbedtls-echo: a server on Mbed TLS that sends back what it receives, under any of its suites. */
#include "../lab/support.h"
#include "mbedtls_end.h"
#include "peer.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: mbedtls-echo SECRET [cid=0] [encrypt-then-mac=0]\n"
    "Serves one client after another on 127.0.0.1, port 4433, until it is killed. Its keys are in\n"
    "ecdsa.pem and rsa.pem, and SECRET is the pre-shared one.\n";

struct server {
    struct end end;
    int fd;
    struct sockaddr_in client; /* whoever has sent last */
};

static int send_datagram(void *context, const uint8_t *data, size_t size)
{
    const struct server *server = context;
    ssize_t sent = sendto(server->fd, data, size, 0, (const struct sockaddr *)&server->client,
                          sizeof server->client);
    return sent < 0 ? MBEDTLS_ERR_SSL_INTERNAL_ERROR : (int)sent;
}

static int receive_datagram(void *context, uint8_t *data, size_t capacity)
{
    struct server *server = context;
    socklen_t address_size = sizeof server->client;
    ssize_t size =
        recvfrom(server->fd, data, capacity, 0, (struct sockaddr *)&server->client, &address_size);
    return size < 0 ? MBEDTLS_ERR_SSL_INTERNAL_ERROR : (int)size;
}

static bool listen_on_loopback(struct server *server, struct error *error)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(ECHO_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    server->fd = socket(AF_INET, SOCK_DGRAM, 0);
    return (server->fd >= 0 &&
            bind(server->fd, (struct sockaddr *)&address, sizeof address) == 0) ||
           fail(error, "cannot listen on port %d: %m", ECHO_PORT);
}

static bool set_up(struct server *server, const char *secret, char *const *words,
                   struct error *error)
{
    static const char name[] = "dtlsvpn";
    double cid = 1;
    double encrypt_then_mac = 1;
    const struct setting settings[] = {
        {"cid", &cid, 0, 1}, {"encrypt-then-mac", &encrypt_then_mac, 0, 1}, {0}};
    struct end *end = &server->end;
    if (!end_init(end, MBEDTLS_SSL_IS_SERVER, error) || !settings_parse(settings, words, error))
        return false;
    mbedtls_ssl_conf_dtls_cookies(&end->config, NULL, NULL, NULL);
    mbedtls_ssl_conf_encrypt_then_mac(&end->config, (char)(encrypt_then_mac > 0));
    mbedtls_ssl_set_bio(&end->ssl, server, send_datagram, receive_datagram, NULL);
    return check(mbedtls_ssl_conf_psk(&end->config, (const uint8_t *)secret, strlen(secret),
                                      (const uint8_t *)name, strlen(name)),
                 "the secret", error) &&
           end_add_identity(end, "ecdsa.pem", error) && end_add_identity(end, "rsa.pem", error) &&
           end_start(end, cid > 0, error) && listen_on_loopback(server, error);
}

static void serve_one(mbedtls_ssl_context *ssl)
{
    uint8_t data[DATAGRAM_MAX];
    int result = mbedtls_ssl_handshake(ssl);
    while (result >= 0 && (result = mbedtls_ssl_read(ssl, data, sizeof data)) > 0)
        result = mbedtls_ssl_write(ssl, data, (size_t)result);
    struct error error;
    if (result != MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY && !check(result, "a client", &error))
        fprintf(stderr, "%s\n", error.message);
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 1, usage);
    struct server server;
    struct error error;
    if (set_up(&server, argv[1], argv + 2, &error)) {
        do
            serve_one(&server.end.ssl);
        while (check(mbedtls_ssl_session_reset(&server.end.ssl), "reset", &error));
    }
    end_free(&server.end);
    return error_report(&error);
}
