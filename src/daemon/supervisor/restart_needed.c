/* Compares each setting that is read only at the start. */
#include "restart_needed.h"

#include <openssl/x509.h>
#include <stdio.h>

/* A server takes a new key as it runs. */
static bool is_same_layer(const struct layer *a, const struct layer *b, enum role role)
{
    return a->suite == b->suite && a->group == b->group &&
           (role == ROLE_SERVER || !a->identity.key ||
            X509_cmp(a->identity.certificate, b->identity.certificate) == 0) &&
           strcmp(a->server_name, b->server_name) == 0;
}

static bool has_same_keys(const struct config *old, const struct config *fresh)
{
    bool same = memcmp(&old->server, &fresh->server, sizeof old->server) == 0;
    for (size_t i = 0; i < old->layer_count; i++)
        same &= is_same_layer(&old->layers[i], &fresh->layers[i], old->role);
    return same;
}

static bool has_same_endpoints(const struct config *a, const struct config *b)
{
    bool same = a->endpoint_count == b->endpoint_count;
    for (size_t i = 0; same && i < a->endpoint_count; i++)
        same = strcmp(a->endpoints[i].host, b->endpoints[i].host) == 0 &&
               a->endpoints[i].port == b->endpoints[i].port;
    return same;
}

static bool has_same_proxy(const struct config_tcp *a, const struct config_tcp *b)
{
    return strcmp(a->proxy.host, b->proxy.host) == 0 && a->proxy.port == b->proxy.port &&
           strcmp(a->proxy_credentials, b->proxy_credentials) == 0;
}

struct restart_needed restart_needed_for(const struct config *first, const struct config *now)
{
    /* Beside a 'tcp-listen' that stays, a server's 'tcp-port' is only for new profiles. */
    bool listener_moved = !endpoint_equal(&first->tcp_listen, &now->tcp_listen);
    bool tcp_port_changed = first->tcp.port != now->tcp.port;
    const struct {
        const char *name;
        bool changed;
    } settings[] = {
        {"the keys", !has_same_keys(first, now)},
        {"endpoint", first->role == ROLE_CLIENT && !has_same_endpoints(first, now)},
        {"listen", first->listen_port != now->listen_port},
        {"workers", first->workers != now->workers},
        {"node", first->node != now->node},
        {"tcp-listen", listener_moved && !tcp_port_changed},
        {"tcp-port", tcp_port_changed && (first->role == ROLE_CLIENT || listener_moved)},
        {"transport", first->transports != now->transports},
        {"proxy", !has_same_proxy(&first->tcp, &now->tcp)},
        {"sni", strcmp(first->tcp.sni, now->tcp.sni) != 0 && has_same_endpoints(first, now)},
        {"full-tunnel", first->full_tunnel != now->full_tunnel},
        {"kill-switch", first->kill_switch != now->kill_switch},
        {"accept", first->accepted != now->accepted},
        {"multipath", first->multipath != now->multipath},
        {"interface", strcmp(first->interface, now->interface) != 0},
        {"cipher", first->cipher != now->cipher},
        {"post-quantum", first->post_quantum != now->post_quantum},
        {"old-server", first->old_server != now->old_server},
        {"keepalive", first->keepalive != now->keepalive},
        {"peer-timeout", first->peer_timeout != now->peer_timeout},
        {"renew-keys", first->renew_keys != now->renew_keys},
        {"tun-offload", first->tun_offload != now->tun_offload},
        {"udp-gso", first->udp_gso != now->udp_gso},
        {"udp-gro", first->udp_gro != now->udp_gro},
    };
    struct restart_needed restart = {""};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        size_t size = strlen(restart.text);
        if (settings[i].changed)
            snprintf(restart.text + size, sizeof restart.text - size, "%s%s", size > 0 ? ", " : "",
                     settings[i].name);
    }
    return restart;
}

bool restart_needed_for_layers(const struct config *old, const struct config *fresh)
{
    bool same = old->role == fresh->role && old->layer_count == fresh->layer_count;
    for (size_t i = 0; same && i < old->layer_count; i++)
        same = old->layers[i].suite == fresh->layers[i].suite &&
               !old->layers[i].authorities == !fresh->layers[i].authorities;
    return !same;
}
