/* gnutls-peer: a tunnel client on GnuTLS, which sends heartbeats and answers the server's. */
#include "../lab/support.h"
#include "peer.h"

#include <gnutls/dtls.h>
#include <gnutls/gnutls.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: gnutls-peer " PEER_OPERANDS "\n"
    "Sends heartbeats of several sizes, then an ICMP echo through the tunnel, and then answers "
    "the\n"
    "server's heartbeats until the server closes. Prints a line of JSON for each step.\n";

struct client {
    struct peer peer;
    gnutls_certificate_credentials_t credentials;
    gnutls_session_t session;
};

static bool check(int result, const char *step, struct error *error)
{
    return result >= 0 || fail(error, "%s: %s", step, gnutls_strerror(result));
}

static bool shake_hands(struct client *client, struct error *error)
{
    const char *profile = client->peer.profile;
    int fd;
    if (!peer_connect(&client->peer, &fd, error) ||
        !check(gnutls_certificate_allocate_credentials(&client->credentials), "set-up", error) ||
        !check(gnutls_certificate_set_x509_key_file(client->credentials, profile, profile,
                                                    GNUTLS_X509_FMT_PEM),
               profile, error) ||
        !check(gnutls_init(&client->session, GNUTLS_CLIENT | GNUTLS_DATAGRAM), "set-up", error) ||
        !check(gnutls_priority_set_direct(client->session, "NORMAL", NULL), "set-up", error) ||
        !check(gnutls_credentials_set(client->session, GNUTLS_CRD_CERTIFICATE, client->credentials),
               "set-up", error))
        return false;
    gnutls_transport_set_int(client->session, fd);
    gnutls_heartbeat_enable(client->session, GNUTLS_HB_PEER_ALLOWED_TO_SEND);
    gnutls_dtls_set_mtu(client->session, 1400);
    gnutls_record_set_timeout(client->session, PEER_TIMEOUT_MS);
    return check(gnutls_handshake(client->session), "handshake", error);
}

/* GnuTLS compares the echoed payload with its own. */
static bool send_heartbeats(const struct client *client, struct error *error)
{
    static const size_t sizes[] = {17, 100, 1200}; /* with the padding */
    enum { TRIES = 5 };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        if (!check(gnutls_heartbeat_ping(client->session, sizes[i], TRIES, GNUTLS_HEARTBEAT_WAIT),
                   "heartbeat", error))
            return false;
        printf("{\"step\": \"pinged\", \"size\": %zu}\n", sizes[i]);
    }
    return true;
}

static bool stay_in_tunnel(const struct client *client, struct error *error)
{
    uint8_t packet[DATAGRAM_MAX];
    echo_write(&client->peer, 1, packet);
    if (!check((int)gnutls_record_send(client->session, packet, ECHO_SIZE), "send", error))
        return false;
    for (int size; (size = (int)gnutls_record_recv(client->session, packet, sizeof packet)) != 0;) {
        if (size == GNUTLS_E_HEARTBEAT_PING_RECEIVED) {
            if (!check(gnutls_heartbeat_pong(client->session, 0), "answer", error))
                return false;
            puts("{\"step\": \"answered\"}");
        } else if (size != GNUTLS_E_AGAIN && !check(size, "receive", error)) {
            return false;
        } else if (size > 0 &&
                   echo_is_reply(&client->peer, 1, (struct bytes){packet, (size_t)size})) {
            puts("{\"step\": \"echoed\"}");
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, PEER_OPERAND_COUNT, usage);
    setlinebuf(stdout);
    struct client client = {0};
    struct error error;
    bool done = peer_parse(&client.peer, argv + 1, &error) && shake_hands(&client, &error) &&
                send_heartbeats(&client, &error) && stay_in_tunnel(&client, &error);
    gnutls_deinit(client.session);
    if (client.credentials)
        gnutls_certificate_free_credentials(client.credentials);
    return done ? EXIT_SUCCESS : error_report(&error);
}
