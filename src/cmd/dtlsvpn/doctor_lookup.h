/* Finds the addresses of a profile's hosts as its daemon does: on each uplink, past a kill switch.
 */
#pragma once

#include "doctor.h"

#include "dtlsvpn/host/netlink/uplinks.h"

struct doctor_hosts {
    struct doctor_host {
        struct config_host host;
        struct ip_address addresses[SERVER_ADDRESSES_MAX];
        size_t count;
        char problem[128]; /* why there is none */
    } items[HOSTS_MAX];
    size_t count;
    struct nat64_table nat64;
};

/* Takes some seconds at most. Queries have the policy's mark only if `privileged`. */
void doctor_look_up(const struct doctor *doctor, const struct uplink_policy *policy,
                    bool privileged, struct doctor_hosts *hosts);
