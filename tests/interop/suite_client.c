/* suite-client: our handshake and record layer alone, against another library's echo server.
 *
 * Unlike the daemon, it takes any suite as its only layer. */
#include "../lab/support.h"
#include "peer.h"

#include "dtlsvpn/dtls/handshake.h"

#include <openssl/pem.h>
#include <regex.h>
#include <stdlib.h>
#include <unistd.h>

static const char usage[] =
    "Usage: suite-client SECRET REGEX [largest=BYTES]\n"
    "Connects to 127.0.0.1, port 4433, under each of our suites whose name matches, and expects\n"
    "data of many sizes to come back. Prints a line of JSON for each suite. Both ends' keys are "
    "in\n"
    "ecdsa.pem, rsa.pem and dsa.pem, and SECRET, of 32 characters, is the pre-shared one.\n";

enum { RETRANSMIT_MS = 2000, SMALL_SIZES = 3 * SUITE_BLOCK_SIZE /* every length of padding */ };

struct client {
    int fd;
    struct layer layer;
    struct dtls_context *context;
    struct handshake_setup setup;
    struct pin expected;
    struct handshake *handshake;
    struct session *session;
    unsigned echoes;
    unsigned cid_records; /* of the echoes */
};

static bool load_keys(struct client *client, const char *secret, struct error *error)
{
    static const char *const files[] = {[AUTHENTICATION_ECDSA] = "ecdsa.pem",
                                        [AUTHENTICATION_RSA] = "rsa.pem",
                                        [AUTHENTICATION_DSA] = "dsa.pem"};
    if (client->layer.suite->authentication == AUTHENTICATION_PSK) {
        memcpy(client->expected.bytes, secret, sizeof client->expected.bytes);
        return true;
    }
    const char *name = files[client->layer.suite->authentication];
    struct identity *identity = &client->layer.identity;
    FILE *file = fopen(name, "re");
    if (!file)
        return fail(error, "cannot read %s: %m", name);
    identity->key = PEM_read_PrivateKey(file, NULL, NULL, NULL);
    identity->certificate = PEM_read_X509(file, NULL, NULL, NULL);
    fclose(file);
    return (identity->certificate &&
            pin_of_certificate(identity->certificate, &client->expected)) ||
           fail(error, "%s lacks a key followed by its certificate", name);
}

/* A datagram that cannot be sent shows as an answer that does not come. */
static void send_datagram(void *context, struct bytes datagram)
{
    const struct client *client = context;
    send(client->fd, datagram.data, datagram.size, 0);
}

/* Empty if nothing comes in time. */
static struct span receive(const struct client *client, uint8_t memory[DATAGRAM_MAX], int wait_ms)
{
    ssize_t size = poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, wait_ms) > 0
                       ? recv(client->fd, memory, DATAGRAM_MAX, 0)
                       : 0;
    return (struct span){memory, (size_t)MAX(size, 0)};
}

static bool shake_hands(struct client *client, struct error *error)
{
    struct handshake *handshake = client->handshake;
    const struct flight_sink sink = {send_datagram, client, 0};
    uint8_t memory[DATAGRAM_MAX];
    for (usec_t end = clock_now() + PEER_TIMEOUT_MS * MILLISECOND; clock_now() < end;) {
        enum handshake_state state = HANDSHAKE_WAITING;
        if (handshake_begin_job(handshake)) {
            handshake_run_job(handshake);
            state = handshake_end_job(handshake);
        }
        if (state == HANDSHAKE_DONE) {
            client->session = handshake_accept(handshake);
            return true;
        }
        if (state != HANDSHAKE_WAITING)
            handshake_send_flight(handshake, &sink);
        if (state == HANDSHAKE_FAILED)
            return fail(error, "%s", handshake_failure(handshake)->reason);

        struct span datagram = receive(client, memory, RETRANSMIT_MS);
        if (datagram.size == 0)
            handshake_send_flight(handshake, &sink);
        for (struct record record; record_read(&datagram, client->setup.cid.size, &record);)
            if (!handshake_feed(handshake, &record))
                return fail(error, "the server's handshake is too long");
    }
    return fail(error, "the handshake has timed out");
}

static void send_record(struct client *client, uint8_t type, struct bytes content)
{
    uint8_t record[2 * DATAGRAM_MAX];
    memcpy(record + record_key_headroom(&client->session->sending), content.data, content.size);
    size_t size = session_encrypt(client->session, type, record, content.size);
    send_datagram(client, (struct bytes){record, size});
}

/* Passes over anything else, such as a flight that was repeated. */
static bool echo(struct client *client, size_t size, struct error *error)
{
    uint8_t data[DATAGRAM_MAX];
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)('a' + (size + i) % 26);
    send_record(client, CONTENT_DATA, (struct bytes){data, size});

    uint8_t memory[DATAGRAM_MAX];
    for (struct span datagram; (datagram = receive(client, memory, PEER_TIMEOUT_MS)).size > 0;) {
        struct record record;
        struct plaintext plaintext;
        enum drop reason;
        if (!record_read(&datagram, client->setup.cid.size, &record) ||
            !session_decrypt(client->session, &record, &plaintext, &reason) ||
            plaintext.type != CONTENT_DATA)
            continue;
        client->echoes++;
        client->cid_records += record.header.type == CONTENT_CID;
        return (plaintext.content.size == size &&
                memcmp(plaintext.content.data, data, size) == 0) ||
               fail(error, "%zu bytes have come back changed", size);
    }
    return fail(error, "%zu bytes have not come back", size);
}

static bool converse(struct client *client, size_t largest, struct error *error)
{
    const struct peer peer = {.server = {{{127, 0, 0, 1}, 4}, ECHO_PORT}};
    client->context = dtls_context_new(&(struct dtls_options){.layer = &client->layer}, error);
    if (!client->context || !peer_connect(&peer, &client->fd, error))
        return false;
    client->setup = (struct handshake_setup){.context = client->context,
                                             .outermost = true,
                                             .cid = {4, "ours"},
                                             .layer_count = 1,
                                             .expected = &client->expected};
    client->handshake = handshake_new(&client->setup);
    if (!client->handshake)
        return fail(error, "out of memory");
    if (!shake_hands(client, error))
        return false;

    bool done = echo(client, largest, error);
    for (size_t size = 1; done && size <= SMALL_SIZES; size++)
        done = echo(client, size, error);
    const uint8_t goodbye[ALERT_SIZE] = {ALERT_WARNING, ALERT_CLOSE_NOTIFY};
    send_record(client, CONTENT_ALERT, (struct bytes){goodbye, sizeof goodbye});
    return done;
}

static bool try_suite(const struct suite *suite, const char *secret, size_t largest,
                      struct error *error)
{
    struct client client = {.fd = -1, .layer.suite = suite};
    bool done = load_keys(&client, secret, error) && converse(&client, largest, error);
    printf("{\"suite\": \"%s\", \"cipher\": \"%s\", \"tag\": %zu, \"echoes\": %u, "
           "\"cid_records\": %u}\n",
           suite->name, suite->cipher, suite->tag_size, client.echoes, client.cid_records);
    session_free(client.session);
    handshake_free(client.handshake);
    dtls_context_free(client.context);
    layer_free(&client.layer);
    if (client.fd >= 0)
        close(client.fd);
    return done;
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 2, usage);
    setlinebuf(stdout);
    double largest = 1400;
    const struct setting settings[] = {{"largest", &largest, 1, largest}, {0}};
    struct error error;
    regex_t wanted;
    if (!settings_parse(settings, argv + 3, &error))
        return error_report(&error);
    if (strlen(argv[1]) != sizeof(struct pin) || regcomp(&wanted, argv[2], REG_EXTENDED) != 0) {
        error_set(&error, EXIT_USAGE, "the secret or the regular expression is not valid");
        return error_report(&error);
    }

    bool done = true;
    const struct suite *suite;
    for (size_t i = 0; done && (suite = suite_at(i)) != NULL; i++)
        if (regexec(&wanted, suite->name, 0, NULL, 0) == 0)
            done = try_suite(suite, argv[1], (size_t)largest, &error);
    regfree(&wanted);
    return done ? EXIT_SUCCESS : error_report(&error);
}
