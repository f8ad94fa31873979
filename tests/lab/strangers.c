/* lab-strangers: what a server on the internet gets from those who are not its clients. */
#include "support.h"
#include "tcp_strangers.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/dtls/hello.h"

#include <ifaddrs.h>
#include <inttypes.h>
#include <net/if.h>
#include <netinet/in.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char usage[] =
    "Usage: lab-strangers SENDER RECEIVER RECEIVER'S-ADDRESS KIND [SETTING...]\n"
    "Sends datagrams from 256 ports, on all IPv4 addresses of one test host, to port 4433 of\n"
    "another. It runs only inside the lab, and only if RECEIVER has that address. Says\n"
    "\"sending\", and at the end prints JSON:\n"
    "{sent, per_s, cookies, handshakes}, or over TCP {connections, handshakes}\n"
    "\n"
    "  KIND        malformed: noise, half of it behind a record's header\n"
    "              hellos: ClientHellos without a cookie\n"
    "              abandoned: ClientHellos that return the cookie, and then nothing\n"
    "              These call over TCP instead, and again whenever they are hung up on:\n"
    "              tcp-idle: nothing\n"
    "              tcp-slow: a TLS ClientHello byte by byte, and never all of it\n"
    "              tcp-hellos: a TLS ClientHello, and a reset at the answer\n"
    "              tcp-mute: a TLS handshake, and then nothing\n"
    "              tcp-crumbs: TLS records of one byte, without end\n"
    "              tcp-deaf: DTLS ClientHellos inside TLS, whose answers nobody reads\n"
    "  rate=N      datagrams a second, or the callers' steps (50000)\n"
    "  callers=N   over TCP (600)\n"
    "  seconds=S   60 at most (5)\n";

enum kind { MALFORMED, HELLOS, ABANDONED, FIRST_TCP };
enum { STRANGERS = 256, SERVER_PORT = 4433, DATAGRAM_MAX = 1400, MESSAGE_HEADER_SIZE = 12 };

struct stranger {
    int fd;
    uint64_t attempt; /* makes its hello's random */
};

struct mob {
    enum kind kind;
    double rate, seconds, callers;
    struct endpoint server;
    struct ifaddrs *addresses; /* the sender's */
    const struct ifaddrs *last_address;
    struct tcp_mob *tcp;
    struct stranger strangers[STRANGERS];
    uint8_t noise[2 * DATAGRAM_MAX];
    uint8_t model[DATAGRAM_MAX]; /* a ClientHello of libssl's, to which the next two point */
    struct bytes before_cookie, after_cookie;
    uint64_t attempts, sent, cookies, handshakes;
};

static bool make_model(struct mob *mob, struct error *error)
{
    SSL_CTX *context = SSL_CTX_new(DTLS_client_method());
    SSL *ssl = context ? SSL_new(context) : NULL;
    int size = 0;
    if (ssl) {
        SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        SSL_set_options(ssl, SSL_OP_NO_QUERY_MTU);
        SSL_set_mtu(ssl, DATAGRAM_MAX);
        SSL_connect(ssl);
        size = BIO_read(SSL_get_wbio(ssl), mob->model, sizeof mob->model);
    }
    SSL_free(ssl);
    SSL_CTX_free(context);

    struct span datagram = {mob->model, (size_t)MAX(size, 0)};
    struct record record;
    struct client_hello hello;
    if (!record_read(&datagram, 0, &record) || !client_hello_read(&record, &hello) ||
        RAND_bytes(mob->noise, sizeof mob->noise) != 1)
        return fail(error, "OpenSSL makes no ClientHello");
    const uint8_t *rest = hello.cookie.data + hello.cookie.size;
    mob->before_cookie = hello.before_cookie;
    mob->after_cookie = (struct bytes){rest, (size_t)(record.body.data + record.body.size - rest)};
    return true;
}

static void write_hello(struct writer *writer, const struct mob *mob, uint64_t attempt,
                        struct bytes cookie)
{
    size_t size = mob->before_cookie.size + 1 + cookie.size + mob->after_cookie.size;
    struct record_header header = {
        .type = CONTENT_HANDSHAKE, .version = RECORD_VERSION_1_0, .sequence = cookie.size > 0};
    record_write_header(writer, &header, MESSAGE_HEADER_SIZE + size);
    write_number(writer, HANDSHAKE_CLIENT_HELLO, 1);
    write_number(writer, size, 3);
    write_number(writer, header.sequence, 2); /* message_seq */
    write_number(writer, 0, 3);               /* fragment_offset */
    write_number(writer, size, 3);
    struct reader model = reader_of(mob->before_cookie);
    write_number(writer, read_u16(&model), 2); /* the version */
    write_number(writer, read_number(&model, sizeof attempt) ^ attempt, sizeof attempt);
    write_bytes(writer, model.next, model.left);
    write_vector(writer, cookie, 1);
    write_bytes(writer, mob->after_cookie.data, mob->after_cookie.size);
}

static void write_noise(struct writer *writer, const struct mob *mob)
{
    size_t size = (size_t)(mob->sent / 2 % (DATAGRAM_MAX - RECORD_HEADER_SIZE));
    const uint8_t *noise = mob->noise + mob->sent % DATAGRAM_MAX;
    struct record_header header = {.type = (uint8_t)(CONTENT_CHANGE_CIPHER_SPEC + noise[0] % 8),
                                   .version = RECORD_VERSION,
                                   .epoch = noise[1] % 2};
    if (mob->sent % 2 == 1)
        record_write_header(writer, &header, size);
    write_bytes(writer, noise, size);
}

/* Reads answers up to the next cookie, which it returns in `memory`. Empty if there is none. */
static struct bytes take_cookie(struct mob *mob, int fd, uint8_t memory[DATAGRAM_MAX])
{
    for (ssize_t size; (size = recv(fd, memory, DATAGRAM_MAX, MSG_DONTWAIT)) > 0;) {
        struct record record;
        if (!record_read(&(struct span){memory, (size_t)size}, 0, &record) ||
            record.header.type != CONTENT_HANDSHAKE)
            continue;
        struct reader reader = reader_of(span_bytes(record.body));
        uint8_t type = read_u8(&reader);
        mob->handshakes += type == HANDSHAKE_SERVER_HELLO;
        if (type == HANDSHAKE_VERIFY_REQUEST) {
            mob->cookies++;
            read_bytes(&reader, MESSAGE_HEADER_SIZE - 1 + 2); /* and the version */
            return read_vector(&reader, 1);
        }
    }
    return (struct bytes){0};
}

static void take_turn(struct mob *mob, struct stranger *stranger)
{
    uint8_t answer[DATAGRAM_MAX], datagram[DATAGRAM_MAX];
    struct writer writer = writer_of(datagram, sizeof datagram);
    struct bytes cookie = take_cookie(mob, stranger->fd, answer);
    if (mob->kind == MALFORMED)
        write_noise(&writer, mob);
    else
        write_hello(&writer, mob, stranger->attempt,
                    mob->kind == ABANDONED ? cookie : (struct bytes){0});
    if (cookie.size > 0)
        stranger->attempt = ++mob->attempts;
    mob->sent += send(stranger->fd, datagram, writer.size, MSG_DONTWAIT) >= 0;
}

/* Takes the sender's addresses in turn. */
static bool bind_to_next(struct mob *mob, int fd)
{
    const struct ifaddrs *each = mob->last_address;
    for (size_t tries = 0; tries < 2 * (size_t)STRANGERS; tries++) {
        each = each && each->ifa_next ? each->ifa_next : mob->addresses;
        if (each && each->ifa_addr && each->ifa_addr->sa_family == AF_INET &&
            !(each->ifa_flags & IFF_LOOPBACK)) {
            mob->last_address = each;
            return bind(fd, each->ifa_addr, sizeof(struct sockaddr_in)) == 0;
        }
    }
    return false;
}

static void take_tcp_turn(struct mob *mob)
{
    int fd = tcp_mob_step(mob->tcp);
    if (fd >= 0 && bind_to_next(mob, fd))
        tcp_mob_dial(mob->tcp, fd);
    else if (fd >= 0)
        close(fd);
}

static void run(struct mob *mob)
{
    fputs("sending\n", stderr);
    usec_t start = clock_now(), end = start + from_seconds(mob->seconds);
    for (uint64_t turn = 0; (double)turn < mob->rate * mob->seconds && clock_now() < end; turn++) {
        usec_t due = start + from_seconds((double)turn / mob->rate);
        if (due > clock_now() + MILLISECOND)
            poll_until(NULL, 0, due);
        if (mob->tcp)
            take_tcp_turn(mob);
        else
            take_turn(mob, &mob->strangers[turn % STRANGERS]);
    }
    if (mob->tcp)
        tcp_mob_end(mob->tcp);
    else
        printf("{\"sent\":%" PRIu64 ",\"per_s\":%.0f,\"cookies\":%" PRIu64
               ",\"handshakes\":%" PRIu64 "}\n",
               mob->sent, (double)mob->sent / mob->seconds, mob->cookies, mob->handshakes);
}

static bool open_sockets(struct mob *mob)
{
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_sockaddr(&mob->server, &name);
    bool done = true;
    for (size_t i = 0; done && i < STRANGERS; i++) {
        int fd = socket(AF_INET, SOCK_DGRAM, 0);
        mob->strangers[i] = (struct stranger){fd, ++mob->attempts};
        done = bind_to_next(mob, fd) && connect(fd, (struct sockaddr *)&name, size) == 0;
    }
    return done;
}

static bool make_tcp_mob(struct mob *mob)
{
    uint8_t datagram[DATAGRAM_MAX];
    struct writer writer = writer_of(datagram, sizeof datagram);
    write_hello(&writer, mob, 0, (struct bytes){0});
    mob->tcp = tcp_mob_new((enum tcp_kind)(mob->kind - FIRST_TCP), (size_t)mob->callers,
                           &mob->server, writer_bytes(&writer));
    return mob->tcp != NULL;
}

/* Binding to the address shows that it is the named host's own. */
static bool gather(struct mob *mob, char *const *argv, struct error *error)
{
    if (access("/run/lab", F_OK) < 0)
        return fail_usage(error, "this runs only inside the lab; see tools/load");
    int proof;
    struct endpoint server;
    if (!host_bind(argv[2], argv[3], SOCK_DGRAM, &proof, &server, error))
        return false;
    close(proof);
    if (ip_scope(&server.ip) != SCOPE_PRIVATE && ip_scope(&server.ip) != SCOPE_GLOBAL)
        return fail_usage(error, "%s is not the address of one host", argv[3]);
    if (!host_enter(argv[1], error))
        return false;
    server.port = SERVER_PORT;
    mob->server = server;
    return (getifaddrs(&mob->addresses) == 0 &&
            (mob->kind >= FIRST_TCP ? make_tcp_mob(mob) : open_sockets(mob))) ||
           fail(error, "cannot connect from %s to %s: %m", argv[1], argv[3]);
}

static bool parse_kind(const char *word, enum kind *kind, struct error *error)
{
    static const char *const words[] = {
        [MALFORMED] = "malformed",           [HELLOS] = "hellos",
        [ABANDONED] = "abandoned",           [FIRST_TCP + TCP_IDLE] = "tcp-idle",
        [FIRST_TCP + TCP_SLOW] = "tcp-slow", [FIRST_TCP + TCP_HELLOS] = "tcp-hellos",
        [FIRST_TCP + TCP_MUTE] = "tcp-mute", [FIRST_TCP + TCP_CRUMBS] = "tcp-crumbs",
        [FIRST_TCP + TCP_DEAF] = "tcp-deaf"};
    for (*kind = MALFORMED; *kind < COUNT_OF(words); ++*kind)
        if (strcmp(word, words[*kind]) == 0)
            return true;
    return fail_usage(error, "%s: no such kind; see --help", word);
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 4, usage);
    static struct mob mob = {.rate = 50000, .seconds = 5, .callers = 600};
    const struct setting table[] = {{"rate", &mob.rate, 1, 200000},
                                    {"seconds", &mob.seconds, 0.1, 60},
                                    {"callers", &mob.callers, 1, 1000},
                                    {0}};
    struct error error;
    if (!parse_kind(argv[4], &mob.kind, &error) || !settings_parse(table, argv + 5, &error) ||
        !make_model(&mob, &error) || !gather(&mob, argv, &error))
        return error_report(&error);
    run(&mob);
    freeifaddrs(mob.addresses);
    return EXIT_SUCCESS;
}
