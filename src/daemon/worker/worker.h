/* The unprivileged process, which runs the tunnel between the TUN device and the UDP sockets. */
#pragma once

#include "daemon/ipc.h"

#include "dtlsvpn/host/io/clock.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/packet/coalesce.h"
#include "dtlsvpn/tunnel/client.h"
#include "dtlsvpn/tunnel/server.h"

#include <errno.h>
#include <ev.h>

/* Returns the exit status. */
int worker_run(void);

/* The rest is for the worker's own files. */

#define NO_LINK_PROBLEM "no link has a route to the server; waiting for one"

struct event_log {
    usec_t strangers_until; /* how far the lines about strangers have used up their ration */
    uint64_t strangers_skipped;
};

struct hook_queue {
    ev_io room;
    struct queued_event *backlog; /* oldest first */
    size_t count;
    bool overrun;
    bool ended;
};

struct port {
    struct udp_socket udp;
    ev_io watcher;
    struct worker *worker;
    struct port *next;
};

struct worker {
    struct ev_loop *loop;
    ev_io channel;
    int exit_status;
    bool verbose;
    bool udp_gso;
    bool udp_gro;
    int keylog_fd;
    int signer_fd; /* if layer 1 has its key in a TPM */
    struct dtls_context *contexts[LAYERS_MAX];
    struct handshake_thread *handshake_thread;
    struct subscribers *subscribers;
    struct event_log event_log;
    struct hook_queue hook_queue;

    struct tunnel_io io;
    struct server *server; /* one of these two */
    struct client *client;
    struct endpoint_resolver *endpoint_resolver; /* a client's */
    unsigned accepted;                           /* the profile's ACCEPT_ bits */
    bool full_tunnel;
    enum kill_switch kill_switch; /* in force */
    bool offered;                 /* the supervisor has looked for paths */
    unsigned configurations;      /* that the supervisor has yet to carry out */
    bool configured;

    struct tun tun;
    ev_io tun_watcher;
    struct clock_timer timer;
    ev_io timer_watcher;
    struct port *ports;
    struct udp_inbox *inbox;
    struct coalescer *coalescer;
    struct drops drops;
    struct outbox outbox;
    uint8_t tun_buffer[TUN_BUFFER_SIZE];
};

/* worker.c */
void worker_fail(struct worker *worker, const char *reason);
void worker_request(struct worker *worker, enum request request, struct bytes body);

/* credentials.c: the layers' contexts */
MUST_CHECK bool keys_add_layer(struct worker *worker, struct channel_message *message,
                               struct error *error);
void keys_obey(struct worker *worker, const struct channel_message *order);
void keys_load_crl(struct worker *worker, const struct channel_message *order);
/* For struct client_options. */
void keys_take_crl(void *context, size_t layer, struct bytes der);

/* io_loop.c: moves batches between the devices and the tunnel */
MUST_CHECK bool io_loop_start(struct worker *worker);
void io_loop_stop(struct worker *worker);
/* Takes over the descriptor. */
void io_loop_add_socket(struct worker *worker, uint32_t id, int fd);
void io_loop_close_sockets_except(struct worker *worker, const struct offer *offers, size_t count);
/* After anything that has touched the tunnel: runs its timers and sends what it has to say. */
void io_loop_advance(struct worker *worker, usec_t now);

/* handshake_thread.c: the thread for handshakes */
typedef void job_callback(void *context, struct job *job);
MUST_CHECK struct handshake_thread *handshake_thread_start(struct ev_loop *loop, job_callback *done,
                                                           void *context);
void handshake_thread_submit(struct handshake_thread *handshake_thread, struct job *job);
/* Ends the thread. Every job comes back first, whether it has been run or not. */
void handshake_thread_stop(struct handshake_thread *handshake_thread);

/* endpoint_resolver.c: a client's look-ups of its server */
MUST_CHECK struct endpoint_resolver *endpoint_resolver_start(struct worker *worker,
                                                             const struct start_order *order);
void endpoint_resolver_obey(struct endpoint_resolver *endpoint_resolver,
                            const struct channel_message *order);
void endpoint_resolver_refresh(struct endpoint_resolver *endpoint_resolver);
/* Why no address is known, or NULL. */
const char *endpoint_resolver_problem(const struct endpoint_resolver *endpoint_resolver);
void endpoint_resolver_stop(struct endpoint_resolver *endpoint_resolver);

/* subscribers.c: the callers who are being sent status or events */
MUST_CHECK struct subscribers *subscribers_new(const struct worker *worker);
/* These take over the descriptor. */
void subscribers_send_status(struct subscribers *subscribers, int fd);
void subscribers_subscribe(struct subscribers *subscribers, int fd);
bool subscribers_is_listening(const struct subscribers *subscribers);
void subscribers_publish(struct subscribers *subscribers, const char *line);
void subscribers_free(struct subscribers *subscribers);

/* hook_queue.c: hook events for the hooks */
void hook_queue_start(struct worker *worker);
void hook_queue_add(struct worker *worker, const struct event *event);
/* Ends the hook events. The supervisor knows by itself that every peer goes down with the worker.
 */
void hook_queue_stop(struct worker *worker);

/* status_json.c: text to free, or NULL without memory */

/* Starts zeroed. */
struct status_cursor {
    char last_peer[PEER_NAME_MAX + 1];
    bool ended;
};

/* The status line comes in parts, since that of thousands of clients would hold up their data. */
char *json_status_part(const struct worker *worker, struct status_cursor *status_cursor,
                       usec_t now);
char *json_event_line(const struct event *event);

/* event_log.c: events as log lines */
/* False if the event is one of too many, and is to be left out everywhere. */
bool event_log_write(struct event_log *event_log, const struct event *event, usec_t now);
