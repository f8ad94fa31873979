/* Sends the queries and times them. c-ares only writes and parses the messages: its own channels
 * read files and open sockets. */
#include "dtlsvpn/host/dns/resolver.h"

#include "dtlsvpn/base/address_scope.h"

#define CARES_NO_DEPRECATED
#include <ares.h>
#include <arpa/nameser.h>
#include <errno.h>
#include <ev.h>
#include <netdb.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    TICK_SECONDS = 1, /* after each, what is unanswered is asked again */
    TICKS_MAX = 3,    /* for one name at one server */
    EDNS_SIZE = 1232,
};

/* IPv6 comes first, as in RFC 8305. */
enum version { VERSION_6, VERSION_4, VERSION_COUNT };

struct question {
    uint16_t id;
    bool open;
    bool large; /* asked with EDNS, since the plain answer was cut short */
};

/* The exchange with one name server. It is over when its watcher is stopped. */
struct exchange {
    struct lookup *lookup;
    ev_io watcher;
    size_t name;
    struct question questions[VERSION_COUNT];
    unsigned ticks;
    bool found_address;
    struct lookup_traffic traffic;
};

struct lookup {
    struct ev_loop *loop;
    struct random_source random;
    lookup_callback *callback;
    void *context;
    struct search_names names;
    bool ipv6_only;
    struct exchange exchanges[NAME_SERVERS_MAX];
    size_t exchange_count;
    ev_timer tick;
    int status; /* of the failure that says most */
    struct ip_address found[VERSION_COUNT][SERVER_ADDRESSES_MAX];
    size_t found_count[VERSION_COUNT];
    size_t reported_count;
};

static void end_exchange(struct exchange *exchange)
{
    if (!ev_is_active(&exchange->watcher))
        return;
    ev_io_stop(exchange->lookup->loop, &exchange->watcher);
    close(exchange->watcher.fd);
}

/* Keeps an earlier status: one server's answer says more than another's silence. */
static void give_up(struct exchange *exchange, int status)
{
    if (exchange->lookup->status == ARES_SUCCESS)
        exchange->lookup->status = status;
    end_exchange(exchange);
}

static void count_datagram(struct exchange *exchange, size_t size)
{
    exchange->traffic.datagrams++;
    exchange->traffic.bytes += size;
}

static void send_question(struct exchange *exchange, enum version version)
{
    const struct question *question = &exchange->questions[version];
    if (!question->open || !ev_is_active(&exchange->watcher))
        return;
    unsigned char *query;
    int size;
    int status = ares_create_query(exchange->lookup->names.items[exchange->name], ns_c_in,
                                   version == VERSION_6 ? ns_t_aaaa : ns_t_a, question->id, true,
                                   &query, &size, question->large ? EDNS_SIZE : 0);
    if (status != ARES_SUCCESS) {
        give_up(exchange, status);
        return;
    }
    if (send(exchange->watcher.fd, query, (size_t)size, 0) >= 0)
        count_datagram(exchange, (size_t)size);
    else if (errno != EAGAIN)
        give_up(exchange, ARES_ECONNREFUSED);
    ares_free_string(query);
}

static void send_questions(struct exchange *exchange)
{
    send_question(exchange, VERSION_6);
    send_question(exchange, VERSION_4);
}

static void ask_for(struct exchange *exchange, size_t name)
{
    if (exchange->found_address || name == exchange->lookup->names.count) {
        end_exchange(exchange);
        return;
    }
    exchange->name = name;
    exchange->ticks = 0;
    uint16_t id;
    random_fill(&exchange->lookup->random, &id, sizeof id);
    exchange->questions[VERSION_6] = (struct question){.id = id, .open = true};
    exchange->questions[VERSION_4] =
        (struct question){.id = (uint16_t)~id, .open = !exchange->lookup->ipv6_only};
    send_questions(exchange);
}

static int take_addresses(struct lookup *lookup, enum version version, struct bytes answer)
{
    struct hostent *host;
    int status = version == VERSION_6
                     ? ares_parse_aaaa_reply(answer.data, (int)answer.size, &host, NULL, NULL)
                     : ares_parse_a_reply(answer.data, (int)answer.size, &host, NULL, NULL);
    if (status != ARES_SUCCESS)
        return status;
    status = host->h_addr_list[0] ? ARES_SUCCESS : ARES_ENODATA;
    for (char **address = host->h_addr_list; *address; address++) {
        struct ip_address ip = {.version = version == VERSION_6 ? 6 : 4};
        memcpy(ip.bytes, *address, ip_size(&ip));
        ip_list_add(lookup->found[version], &lookup->found_count[version], SERVER_ADDRESSES_MAX,
                    &ip);
    }
    ares_free_hostent(host);
    return status;
}

static void take_answer(struct exchange *exchange, struct bytes answer)
{
    HEADER header;
    if (answer.size < sizeof header)
        return;
    memcpy(&header, answer.data, sizeof header);
    enum version version =
        ntohs(header.id) == exchange->questions[VERSION_6].id ? VERSION_6 : VERSION_4;
    struct question *question = &exchange->questions[version];
    if (!header.qr || !question->open || ntohs(header.id) != question->id)
        return;
    if (header.tc && !question->large) {
        question->large = true;
        send_question(exchange, version);
        return;
    }
    question->open = false;
    int status = header.rcode == ns_r_nxdomain  ? ARES_ENOTFOUND
                 : header.rcode == ns_r_noerror ? take_addresses(exchange->lookup, version, answer)
                                                : ARES_ESERVFAIL;
    if (status == ARES_SUCCESS)
        exchange->found_address = true;
    else
        exchange->lookup->status = status;
    if (!exchange->questions[VERSION_6].open && !exchange->questions[VERSION_4].open)
        ask_for(exchange, exchange->name + 1);
}

/* The versions take turns (RFC 8305, section 4), so that one that is broken can neither delay the
 * other nor crowd it out. */
static void list_addresses(const struct lookup *lookup, struct lookup_news *news)
{
    for (size_t i = 0; i < SERVER_ADDRESSES_MAX; i++)
        for (size_t version = 0; version < VERSION_COUNT; version++)
            if (i < lookup->found_count[version])
                ip_list_add(news->addresses, &news->count, SERVER_ADDRESSES_MAX,
                            &lookup->found[version][i]);
}

static bool is_over(const struct lookup *lookup)
{
    for (size_t i = 0; i < lookup->exchange_count; i++)
        if (ev_is_active(&lookup->exchanges[i].watcher))
            return false;
    return true;
}

static void report(struct lookup *lookup)
{
    struct lookup_news news = {.last = is_over(lookup)};
    list_addresses(lookup, &news);
    if (news.count == lookup->reported_count && !news.last)
        return;
    lookup->reported_count = news.count;
    for (size_t i = 0; i < lookup->exchange_count; i++)
        news.traffic[i] = lookup->exchanges[i].traffic;
    if (news.count == 0)
        news.problem = lookup->exchange_count == 0 ? "no name server is within reach"
                                                   : ares_strerror(lookup->status);
    lookup_callback *callback = lookup->callback;
    void *context = lookup->context;
    if (news.last)
        lookup_cancel(lookup);
    callback(context, &news);
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct exchange *exchange = watcher->data;
    uint8_t answer[EDNS_SIZE];
    ssize_t size = recv(watcher->fd, answer, sizeof answer, 0);
    if (size >= 0) {
        count_datagram(exchange, (size_t)size);
        take_answer(exchange, (struct bytes){answer, (size_t)size});
    } else if (errno != EAGAIN) {
        give_up(exchange, ARES_ECONNREFUSED);
    }
    if (!ev_is_active(watcher))
        report(exchange->lookup);
}

static void on_tick(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    struct lookup *lookup = timer->data;
    for (size_t i = 0; i < lookup->exchange_count; i++) {
        struct exchange *exchange = &lookup->exchanges[i];
        if (++exchange->ticks < TICKS_MAX)
            send_questions(exchange);
        else if (ev_is_active(&exchange->watcher))
            give_up(exchange, ARES_ETIMEOUT);
    }
    report(lookup);
}

static struct lookup *start(struct ev_loop *loop, const struct search_names *names, bool ipv6_only,
                            const struct lookup_sockets *sockets, struct random_source random,
                            lookup_callback *callback, void *context)
{
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup) {
        for (size_t i = 0; i < sockets->count; i++)
            close(sockets->items[i]);
        return NULL;
    }
    *lookup = (struct lookup){
        loop, random, callback, context, *names, ipv6_only, .exchange_count = sockets->count};
    for (size_t i = 0; i < sockets->count; i++) {
        struct exchange *exchange = &lookup->exchanges[i];
        exchange->lookup = lookup;
        ev_io_init(&exchange->watcher, on_readable, sockets->items[i], EV_READ);
        exchange->watcher.data = exchange;
        ev_io_start(loop, &exchange->watcher);
        ask_for(exchange, 0);
    }
    ev_now_update(loop);
    ev_timer_init(&lookup->tick, on_tick, is_over(lookup) ? 0 : TICK_SECONDS, TICK_SECONDS);
    lookup->tick.data = lookup;
    ev_timer_start(loop, &lookup->tick);
    return lookup;
}

struct lookup *lookup_start(struct ev_loop *loop, const struct search_names *names,
                            const struct lookup_sockets *sockets, struct random_source random,
                            lookup_callback *callback, void *context)
{
    return start(loop, names, false, sockets, random, callback, context);
}

struct lookup *lookup_start_ipv6(struct ev_loop *loop, const struct search_names *names,
                                 const struct lookup_sockets *sockets, struct random_source random,
                                 lookup_callback *callback, void *context)
{
    return start(loop, names, true, sockets, random, callback, context);
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    for (size_t i = 0; i < lookup->exchange_count; i++)
        end_exchange(&lookup->exchanges[i]);
    ev_timer_stop(lookup->loop, &lookup->tick);
    free(lookup);
}
