/* Has the programs of this mount namespace ask given name servers, and none of the host's. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/host/dns/name_sources.h"

#include <ev.h>
#include <sys/types.h>

struct name_service {
    struct name_servers servers;
    bool keeps_search; /* the host's search domains */
    bool tries_each_briefly;

    /* The devices of our files. The first is to be zeroed after a change to the above. */
    dev_t resolv_conf;
    dev_t nsswitch;
};

/* Mounts files over the host's. When the host replaces one of those, the kernel takes our mount
 * away; a further call then puts it back. */
MUST_CHECK bool name_service_cover(struct name_service *service, struct error *error);

/* Ends a turn of the loop when this namespace's mounts have changed. */
struct mount_watch {
    int mounts;
    ev_io watcher;
};

void mount_watch_start(struct mount_watch *watch, struct ev_loop *loop);
void mount_watch_stop(struct mount_watch *watch, struct ev_loop *loop);
