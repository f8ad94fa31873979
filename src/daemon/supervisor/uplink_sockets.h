/* A client's UDP sockets, one for each link and server address, and likewise its TCP routes. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/netlink/uplinks.h"

enum { UPLINK_ADDRESSES_MAX = SERVER_ADDRESSES_MAX + OFFERS_MAX };

struct uplink_sockets;

struct uplink_sockets_options {
    struct worker_process *worker;
    const struct uplink_policy *policy; /* read anew at each review */
    bool verbose;
    /* Called whenever the kernel announces a change to a link, an address, a route or a rule. */
    void (*on_host_changed)(void *context);
    void *context;
};

/* Copies the options. */
MUST_CHECK struct uplink_sockets *uplink_sockets_start(const struct uplink_sockets_options *options,
                                                       struct error *error);
/* What the indices of later requests stand for. The sockets stay until the next of those. */
void uplink_sockets_set_hosts(struct uplink_sockets *sockets, const struct config_host *hosts,
                              size_t count);
/* Lists the addresses of the server and the proxy, and returns their count. */
size_t uplink_sockets_list_servers(const struct uplink_sockets *sockets,
                                   struct ip_address list[SERVER_ADDRESSES_MAX]);
/* The same with the gateways to them. */
size_t uplink_sockets_list_addresses(const struct uplink_sockets *sockets,
                                     struct ip_address list[UPLINK_ADDRESSES_MAX]);
/* Takes a TO_SUPERVISOR_SERVERS. False if it is not one that the profile allows. */
MUST_CHECK bool uplink_sockets_set_servers(struct uplink_sockets *sockets, struct bytes request);
/* Takes a TO_SUPERVISOR_DIAL. False if it is malformed. */
MUST_CHECK bool uplink_sockets_dial(struct uplink_sockets *sockets, struct bytes request);
/* Looks at the host again soon; with `fresh`, replaces every UDP socket. */
void uplink_sockets_review(struct uplink_sockets *sockets, bool fresh);
/* Accepts NULL. */
void uplink_sockets_stop(struct uplink_sockets *sockets);
