/* Compares each setting that is read only at the start. */
#include "restart_needed.h"

#include "keys.h"

#include <stdio.h>

static bool has_same_endpoints(const struct config *a, const struct config *b)
{
    bool same = a->endpoint_count == b->endpoint_count;
    for (size_t i = 0; same && i < a->endpoint_count; i++)
        same = strcmp(a->endpoints[i].host, b->endpoints[i].host) == 0 &&
               a->endpoints[i].port == b->endpoints[i].port;
    return same;
}

struct restart_needed restart_needed_for(const struct config *first, const struct config *now)
{
    const struct {
        const char *name;
        bool changed;
    } settings[] = {
        {"the keys", !keys_are_same(first, now)},
        {"endpoint", first->role == ROLE_CLIENT && !has_same_endpoints(first, now)},
        {"listen", first->listen_port != now->listen_port},
        {"full-tunnel", first->full_tunnel != now->full_tunnel},
        {"kill-switch", first->kill_switch != now->kill_switch},
        {"accept", first->accepted != now->accepted},
        {"interface", strcmp(first->interface, now->interface) != 0},
        {"cipher", first->cipher != now->cipher},
        {"keepalive", first->keepalive != now->keepalive},
        {"peer-timeout", first->peer_timeout != now->peer_timeout},
        {"renew-keys", first->renew_keys != now->renew_keys},
        {"tun-offload", first->tun_offload != now->tun_offload},
        {"udp-gso", first->udp_gso != now->udp_gso},
        {"udp-gro", first->udp_gro != now->udp_gro},
    };
    struct restart_needed waiting = {""};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        size_t size = strlen(waiting.text);
        if (settings[i].changed)
            snprintf(waiting.text + size, sizeof waiting.text - size, "%s%s", size > 0 ? ", " : "",
                     settings[i].name);
    }
    return waiting;
}
