/* Snapshots of paths, and the names of states and events. */
#include "dtlsvpn/tunnel/status.h"

struct path_view path_view_of(const struct path *path, const struct path_spec *spec,
                              enum path_state state)
{
    struct path_view view = {.state = state, .queue = NEVER};
    if (path) {
        view.flow = path->flow;
        view.rtt = path->rtt.smoothed;
        view.loss = path_loss(path);
        view.counts = path->counts;
        view.queue = path->queue;
        for (size_t i = 0; i < PATH_DIRECTIONS; i++)
            view.capacity[i] = path->quality[i].capacity;
        view.mtu = path->mtu.settled || path->mtu.mtu > path->mtu.base ? path->mtu.mtu : 0;
    }
    if (spec) {
        memcpy(view.link, spec->link, sizeof view.link);
        view.flow = spec->flow;
        view.metered = spec->metered;
        view.on_link = spec->on_link;
    }
    return view;
}

const char *path_state_name(enum path_state state)
{
    static const char *const names[] = {[PATH_ACTIVE] = "active",
                                        [PATH_STANDBY] = "standby",
                                        [PATH_PROBING] = "probing",
                                        [PATH_DOWN] = "down"};
    return names[state];
}

const char *peer_state_name(enum peer_state state)
{
    static const char *const names[] = {[PEER_CONNECTING] = "connecting",
                                        [PEER_UP] = "up",
                                        [PEER_STALLED] = "stalled",
                                        [PEER_DOWN] = "down"};
    return names[state];
}

const char *event_name(enum event_kind kind)
{
    static const char *const names[] = {
        [EVENT_CONNECTED] = "connected",
        [EVENT_DISCONNECTED] = "disconnected",
        [EVENT_STALLED] = "stalled",
        [EVENT_RESUMED] = "resumed",
        [EVENT_HANDOVER] = "handover",
        [EVENT_KEYS_RENEWED] = "keys_renewed",
        [EVENT_ROTATION] = "rotation",
        [EVENT_HANDSHAKE_FAILED] = "handshake_failed",
        [EVENT_PATH_UP] = "path_up",
        [EVENT_PATH_DOWN] = "path_down",
        [EVENT_OFFLOAD_OFF] = "offload_off",
        [EVENT_PATH_KEEPALIVE] = "path_keepalive",
        [EVENT_PATH_MTU] = "path_mtu",
        [EVENT_ACCESS_DENIED] = "access_denied",
        [EVENT_QUOTA_WARNING] = "quota_warning",
        [EVENT_QUOTA_SPENT] = "quota_spent",
        [EVENT_QUOTA_AVAILABLE] = "quota_available",
        [EVENT_HANDSHAKES_SUPPRESSED] = "handshakes_suppressed",
        [EVENT_CLIENT_ADDED] = "client_added",
        [EVENT_CLIENT_REPLACED] = "client_replaced",
        [EVENT_CLIENT_CHANGED] = "client_changed",
        [EVENT_CLIENT_EXPIRED] = "client_expired",
        [EVENT_CLIENT_REVOKED] = "client_revoked",
        [EVENT_RELOADED] = "reloaded",
        [EVENT_RELOAD_FAILED] = "reload_failed",
    };
    return names[kind];
}
