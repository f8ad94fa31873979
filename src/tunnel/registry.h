/* A server's registered clients: by key, and by the inner addresses that they own.
 *
 * All threads read it. Only an account's own thread changes the account. */
#pragma once

#include "dtlsvpn/base/rate_limit.h"
#include "dtlsvpn/packet/filter.h"
#include "dtlsvpn/packet/prefix_table.h"
#include "dtlsvpn/tunnel/server.h"
#include "dtlsvpn/tunnel/settings.h"

struct account {
    char name[PEER_NAME_MAX + 1];
    struct credentials credentials;
    struct ip_address addresses[NETWORKS_MAX];
    size_t address_count;
    struct span settings; /* encoded */
    struct filter filter;
    struct header_copy last_admitted; /* a batch is mostly runs of one flow */
    usec_t last_admitted_at;
    bool expired;
    uint8_t thread;
    struct rate_limit received;

    /* These outlive a change of the registry. */
    struct account_state {
        uint32_t generation;      /* of the settings */
        uint32_t asked_rotation;  /* the latest about which the client has said anything */
        uint32_t stored_rotation; /* and what it has said */
        struct peer *peers;       /* oldest first */
        struct peer *tunnel;      /* the one among them that carries its packets, or NULL */
        uint64_t newest_tunnel_serial;
        usec_t heard_at;             /* at the last handshake, or on a connection that has ended */
        int64_t certificate_expires; /* as in struct peer_view */
        usec_t next_denied_event_at; /* at the earliest */
        struct peer_counts counts;   /* the bytes of ended connections only */
    } state;
    UT_hash_handle hh;
};

/* Starts zeroed but for the first four. */
struct registry {
    const struct layers *layers;
    size_t workers;
    struct conntrack_pool *const *flows; /* of each thread */
    struct crl_offers crls;
    struct account *accounts; /* a hash table, in the order of `by_name` */
    struct account *by_name;  /* the same, as an array */
    struct prefix_table *owners;
    bool client_to_client;
    struct rotation rotation;
};

/* Fills an empty registry; without memory it fails and leaves it empty. */
MUST_CHECK bool registry_build(struct registry *registry, const struct client_table *clients);
void registry_clear(struct registry *registry);

/* By the key of the outermost layer. */
struct account *registry_find(const struct registry *registry, const struct pin *pin);
/* The first whose name sorts after that one, or NULL. */
const struct account *registry_after(const struct registry *registry, const char *name);
struct account *registry_owner(const struct registry *registry, struct prefix_cache *cache,
                               const struct ip_address *ip);
