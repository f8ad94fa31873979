/* Tells the log and the status what a client's host plan has found. */
#pragma once

#include "worker_process.h"

#include "dtlsvpn/host/policy/host_plan.h"

#include <jansson.h>

/* What has been said. Starts as zeros. */
struct host_report {
    struct route_clash clashes[CLASHES_MAX];
    size_t clash_count;
    struct link_set uplinks;
    struct link_set inside_links;
    struct reported_dns {
        struct ip_address servers[DNS_SERVERS_MAX];
        size_t count;
        bool redirected;
    } dns;
    bool told_connections;
};

/* After a plan has been applied. Says only what is new. */
void host_report_update(struct host_report *report, struct worker_process *worker,
                        const struct host_policy *policy, const struct host_plan *plan);
/* After the profile has changed. */
void host_report_send_status(const struct host_report *report, struct worker_process *worker,
                             const struct host_policy *policy);

/* For namespace_setup.h too. The first takes over the status's object "host". */
void host_report_send(struct worker_process *worker, json_t *host);
json_t *host_report_list_networks(const struct prefix *networks, size_t count);
