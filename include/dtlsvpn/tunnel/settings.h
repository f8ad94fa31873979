/* What a server pushes to a client. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/limits.h"

/* The CRLs that a client can fetch. */
struct crl_offers {
    struct crl_offer {
        uint8_t layer;
        uint32_t id;
        uint32_t size;
    } items[LAYERS_MAX * CRLS_PER_LAYER_MAX];
    size_t count;
};

struct settings {
    uint16_t mtu;
    uint64_t rate; /* the most that the client may send, in bytes per second; 0 for any */
    struct prefix addresses[NETWORKS_MAX]; /* the client's, each with the length of its network */
    size_t address_count;
    struct prefix server_addresses[NETWORKS_MAX];
    size_t server_address_count;
    struct prefix routes[ROUTES_MAX];
    size_t route_count;
    struct prefix subnets[ROUTES_MAX]; /* behind the client */
    size_t subnet_count;
    struct prefix dns[DNS_SERVERS_MAX]; /* each of full length */
    size_t dns_count;
    struct crl_offers crls;
};

/* Fails unless they are complete and within the limits. */
MUST_CHECK bool settings_read(struct bytes encoded, struct settings *settings);
/* They take SETTINGS_SIZE_MAX at most. */
void settings_write(struct writer *writer, const struct settings *settings);
