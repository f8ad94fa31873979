/* The unprivileged process, which runs the tunnel between the TUN device and the UDP sockets. */
#pragma once

#include "../orders.h"

#include "dtlsvpn/host/clock.h"
#include "dtlsvpn/host/udp.h"
#include "dtlsvpn/packet/coalesce.h"
#include "dtlsvpn/tunnel/client.h"
#include "dtlsvpn/tunnel/server.h"

#include <errno.h>
#include <ev.h>

/* Returns the exit status. */
int carrier_run(void);

/* The rest is for the carrier's own files. */

#define NO_LINK_PROBLEM "no link has a route to the server; waiting for one"

struct journal {
    usec_t strangers_until; /* how far the lines about strangers have used up their ration */
    uint64_t strangers_skipped;
};

struct herald {
    ev_io room;
    struct announcement *backlog; /* oldest first */
    size_t count;
    bool overrun;
    bool ended;
};

struct port {
    struct udp_socket udp;
    ev_io watcher;
    struct carrier *carrier;
    struct port *next;
};

struct carrier {
    struct ev_loop *loop;
    ev_io channel;
    int exit_status;
    bool verbose;
    bool udp_gso;
    bool udp_gro;
    int keylog_fd;
    int signer_fd; /* if layer 1 has its key in a TPM */
    struct dtls_context *contexts[LAYERS_MAX];
    struct worker *worker;
    struct audience *audience;
    struct journal journal;
    struct herald herald;

    struct tunnel_host host;
    struct server *server; /* one of these two */
    struct client *client;
    struct finder *finder; /* a client's */
    unsigned accepted;     /* the profile's ACCEPT_ bits */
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

/* carrier.c */
void carrier_fail(struct carrier *carrier, const char *reason);
void carrier_request(struct carrier *carrier, enum request request, struct bytes body);

/* keys.c: the layers' contexts */
MUST_CHECK bool keys_add_layer(struct carrier *carrier, struct channel_message *message,
                               struct error *error);
void keys_obey(struct carrier *carrier, const struct channel_message *order);
void keys_load_crl(struct carrier *carrier, const struct channel_message *order);
/* For struct client_options. */
void keys_take_crl(void *context, size_t layer, struct bytes der);

/* pump.c: moves batches between the devices and the tunnel */
MUST_CHECK bool pump_start(struct carrier *carrier);
void pump_stop(struct carrier *carrier);
/* Takes over the descriptor. */
void pump_add_port(struct carrier *carrier, uint32_t id, int fd);
void pump_close_ports_but(struct carrier *carrier, const struct offer *offers, size_t count);
/* After anything that has touched the tunnel: runs its timers and sends what it has to say. */
void pump_settle(struct carrier *carrier, usec_t now);

/* worker.c: the thread for handshakes */
typedef void job_callback(void *context, struct job *job);
MUST_CHECK struct worker *worker_start(struct ev_loop *loop, job_callback *done, void *context);
void worker_submit(struct worker *worker, struct job *job);
/* Ends the thread. Every job comes back first, whether it has been run or not. */
void worker_stop(struct worker *worker);

/* finder.c: a client's look-ups of its server */
MUST_CHECK struct finder *finder_start(struct carrier *carrier, const struct start_order *order);
void finder_obey(struct finder *finder, const struct channel_message *order);
void finder_refresh(struct finder *finder);
/* Why no address is known, or NULL. */
const char *finder_problem(const struct finder *finder);
void finder_stop(struct finder *finder);

/* audience.c: the callers who are being sent status or events */
MUST_CHECK struct audience *audience_new(const struct carrier *carrier);
/* These take over the descriptor. */
void audience_send_status(struct audience *audience, int fd);
void audience_subscribe(struct audience *audience, int fd);
bool audience_is_listening(const struct audience *audience);
void audience_publish(struct audience *audience, const char *line);
void audience_free(struct audience *audience);

/* herald.c: notices for the hooks */
void herald_start(struct carrier *carrier);
void herald_announce(struct carrier *carrier, const struct event *event);
/* Ends the notices. The supervisor knows by itself that every peer goes down with the carrier. */
void herald_stop(struct carrier *carrier);

/* json.c: text to free, or NULL without memory */

/* Starts zeroed. */
struct bookmark {
    char last_peer[PEER_NAME_MAX + 1];
    bool ended;
};

/* The status line comes in parts, since that of thousands of clients would hold up their data. */
char *json_status_part(const struct carrier *carrier, struct bookmark *bookmark, usec_t now);
char *json_event_line(const struct event *event);

/* journal.c: events as log lines */
/* False if the event is one of too many, and is to be left out everywhere. */
bool journal_write(struct journal *journal, const struct event *event, usec_t now);
