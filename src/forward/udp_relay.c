/* A flow begins with a sender's first datagram to a target. It ends when it has been idle for long,
 * or is the longest idle of too many. */
#include "udp_relay.h"

#include "dial.h"

#include "dtlsvpn/base/hash_table.h"
#include "dtlsvpn/forward/socks.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/io/udp.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    DATAGRAM_MAX = UINT16_MAX,
    BATCH_MAX = 64,          /* datagrams from one socket before the others have their turn */
    WAITING_MAX = 128 << 10, /* bytes of a flow that wait for its dial */
};

static const ev_tstamp idle_seconds = 300; /* as RFC 4787 recommends for a NAT */

/* It has no padding, and unused bytes are zero. */
struct flow_key {
    struct endpoint sender;
    struct ip_address local; /* to which it sends, and from which it expects answers */
    struct host_port target;
};

struct waiting_datagram {
    struct waiting_datagram *prev, *next;
    size_t size;
    uint8_t data[];
};

struct udp_flow {
    struct flow_key key;
    struct udp_relay *relay;
    uint32_t sender_scope;
    struct dial *dial;
    struct waiting_datagram *waiting;
    size_t waiting_size;
    ev_io answers; /* active once the dial has succeeded */
    struct endpoint answerer;
    ev_timer idle;
    UT_hash_handle hh;
    struct udp_flow *prev, *next;
};

struct udp_relay {
    struct forward *forward;
    struct ip_address socks_client; /* of version 0 without SOCKS */
    struct udp_socket socket;
    ev_io datagrams;
    struct udp_flow *flows;
};

static bool is_socks(const struct udp_relay *relay)
{
    return relay->socks_client.version != 0;
}

/* The target's side */

/* A refusal is the answer to an earlier datagram. */
static void log_failure(const struct udp_flow *flow)
{
    const struct host_port *target = &flow->key.target;
    if (errno != EAGAIN)
        forward_log(flow->relay->forward, "cannot reach %s: %m",
                    host_port_text(target->host, target->port).text);
}

static void send_to_target(const struct udp_flow *flow, struct bytes datagram)
{
    if (send(flow->answers.fd, datagram.data, datagram.size, 0) < 0)
        log_failure(flow);
}

static void flush_waiting(struct udp_flow *flow, bool sends)
{
    for (struct waiting_datagram *each = flow->waiting, *next; each; each = next) {
        next = each->next;
        if (sends)
            send_to_target(flow, (struct bytes){each->data, each->size});
        free(each);
    }
    flow->waiting = NULL;
}

static void close_flow(struct udp_flow *flow)
{
    struct forward *forward = flow->relay->forward;
    dial_cancel(flow->dial);
    flush_waiting(flow, false);
    if (ev_is_active(&flow->answers)) {
        ev_io_stop(forward->loop, &flow->answers);
        close(flow->answers.fd);
    }
    ev_timer_stop(forward->loop, &flow->idle);
    HASH_DELETE(hh, flow->relay->flows, flow);
    DL_DELETE(forward->forwarder->udp_flows, flow);
    forward->forwarder->udp_flow_count--;
    free(flow);
}

static void mark_used(struct udp_flow *flow)
{
    struct forward *forward = flow->relay->forward;
    DL_DELETE(forward->forwarder->udp_flows, flow);
    DL_APPEND(forward->forwarder->udp_flows, flow);
    ev_timer_again(forward->loop, &flow->idle);
}

static void on_idle(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    close_flow(timer->data);
}

static void on_answers(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct udp_flow *flow = watcher->data;
    uint8_t buffer[SOCKS_REPLY_MAX + DATAGRAM_MAX];
    struct writer header = writer_of(buffer, SOCKS_REPLY_MAX);
    if (is_socks(flow->relay))
        socks_write_datagram_header(&header, &flow->answerer);
    struct gso_batch answer = {
        {{flow->key.local, 0}, flow->key.sender, .scope = flow->sender_scope},
        .datagram_size = sizeof buffer};
    for (size_t i = 0; i < BATCH_MAX; i++) {
        ssize_t size = recv(watcher->fd, buffer + header.size, DATAGRAM_MAX, 0);
        if (size < 0) {
            log_failure(flow);
            break;
        }
        answer.bytes = (struct span){buffer, header.size + (size_t)size};
        udp_send(&flow->relay->socket, &answer, 1);
    }
    mark_used(flow);
}

/* A SOCKS client gets its answers from the address that it has asked for, if it has named one. */
static void on_dialled(void *context, int fd, int cause)
{
    (void)cause;
    struct udp_flow *flow = context;
    flow->dial = NULL;
    if (fd < 0) {
        close_flow(flow);
        return;
    }
    struct ip_address asked;
    flow->answerer = remote_endpoint(fd);
    if (ip_parse(flow->key.target.host, &asked))
        flow->answerer.ip = asked;
    ev_io_init(&flow->answers, on_answers, fd, EV_READ);
    flow->answers.data = flow;
    ev_io_start(flow->relay->forward->loop, &flow->answers);
    flush_waiting(flow, true);
}

/* The sender's side */

static struct udp_flow *open_flow(struct udp_relay *relay, const struct flow_key *key,
                                  uint32_t scope)
{
    struct forwarder *forwarder = relay->forward->forwarder;
    if (forwarder->udp_flows && forwarder->udp_flow_count >= forwarder->udp_flows_max)
        close_flow(forwarder->udp_flows);
    struct udp_flow *flow = malloc(sizeof *flow);
    if (!flow)
        return NULL;
    *flow = (struct udp_flow){*key, relay, .sender_scope = scope};
    ev_timer_init(&flow->idle, on_idle, 0, idle_seconds);
    flow->idle.data = flow;
    flow->dial = dial_start(&(struct dial_request){relay->forward, FORWARD_UDP, key->target,
                                                   on_dialled, .context = flow});
    if (flow->dial)
        HASH_ADD(hh, relay->flows, key, sizeof flow->key, flow);
    if (!flow->hh.tbl) {
        dial_cancel(flow->dial);
        free(flow);
        return NULL;
    }
    DL_APPEND(forwarder->udp_flows, flow);
    forwarder->udp_flow_count++;
    return flow;
}

static void keep_waiting(struct udp_flow *flow, struct bytes datagram)
{
    size_t size = sizeof(struct waiting_datagram) + datagram.size;
    struct waiting_datagram *waiting =
        flow->waiting_size + size <= WAITING_MAX ? malloc(size) : NULL;
    if (!waiting)
        return;
    waiting->size = datagram.size;
    memcpy(waiting->data, datagram.data, datagram.size);
    DL_APPEND(flow->waiting, waiting);
    flow->waiting_size += size;
}

static bool find_target(const struct udp_relay *relay, struct reader *datagram,
                        struct flow_key *key)
{
    if (!is_socks(relay)) {
        key->target = relay->forward->spec.target;
        return forward_admits(relay->forward, &key->sender.ip);
    }
    if (!ip_equal(&key->sender.ip, &relay->socks_client))
        forward_log(relay->forward, "dropped a datagram from %s, which is not the SOCKS client",
                    endpoint_text(&key->sender).text);
    else if (!socks_read_datagram_header(datagram, &key->target))
        forward_log(relay->forward, "dropped a datagram with a bad SOCKS header, or a fragment");
    else
        return true;
    return false;
}

static void take_datagram(struct udp_relay *relay, const struct flow *from, struct bytes datagram)
{
    struct flow_key key = {.sender = from->remote, .local = from->local.ip};
    struct reader reader = reader_of(datagram);
    if (!find_target(relay, &reader, &key))
        return;
    struct udp_flow *flow;
    HASH_FIND(hh, relay->flows, &key, sizeof key, flow);
    flow = flow ?: open_flow(relay, &key, from->scope);
    if (!flow)
        return;
    mark_used(flow);
    if (flow->dial)
        keep_waiting(flow, read_bytes(&reader, reader.left));
    else
        send_to_target(flow, read_bytes(&reader, reader.left));
}

static void on_datagrams(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    struct udp_relay *relay = watcher->data;
    struct udp_received received = udp_receive(&relay->socket, relay->forward->forwarder->inbox);
    for (size_t i = 0; i < received.count; i++)
        take_datagram(relay, &received.batches[i].flow, span_bytes(received.batches[i].bytes));
}

struct udp_relay *udp_relay_start(struct forward *forward, int fd,
                                  const struct ip_address *socks_client)
{
    struct udp_relay *relay = calloc(1, sizeof *relay);
    if (!relay || !udp_ask_for_local_address(fd, local_endpoint(fd).ip.version)) {
        free(relay);
        return NULL;
    }
    relay->forward = forward;
    if (socks_client)
        relay->socks_client = *socks_client;
    udp_adopt(&relay->socket, fd, 0, true, false);
    ev_io_init(&relay->datagrams, on_datagrams, fd, EV_READ);
    relay->datagrams.data = relay;
    ev_io_start(forward->loop, &relay->datagrams);
    return relay;
}

void udp_relay_stop(struct udp_relay *relay)
{
    if (!relay)
        return;
    for (struct udp_flow *flow = relay->flows, *next; flow; flow = next) {
        next = flow->hh.next;
        close_flow(flow);
    }
    ev_io_stop(relay->forward->loop, &relay->datagrams);
    close(relay->datagrams.fd);
    free(relay);
}
