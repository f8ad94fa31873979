/* A server's registered clients: by key, and by the inner addresses that they own. */
#pragma once

#include "dtlsvpn/packet/filter.h"
#include "dtlsvpn/packet/prefix_table.h"
#include "dtlsvpn/tunnel/server.h"
#include "dtlsvpn/tunnel/settings.h"

struct member {
    char name[PEER_NAME_MAX + 1];
    struct credentials credentials;
    struct ip_address addresses[NETWORKS_MAX];
    size_t address_count;
    struct span settings; /* encoded */
    struct filter filter;
    struct header_copy last_admitted; /* a batch is mostly runs of one flow */
    usec_t last_admitted_at;
    bool expired;

    /* These outlive a change of the roster. */
    struct standing {
        uint32_t generation;  /* of the settings */
        struct guest *guests; /* oldest first */
        struct guest *tunnel; /* the one among them that carries its packets, or NULL */
        uint64_t newest_adopted;
        usec_t report_refusal_at;  /* at the earliest */
        struct peer_counts counts; /* the bytes of ended connections only */
    } standing;
    UT_hash_handle hh;
};

/* Starts zeroed but for the first two. */
struct roster {
    struct conntrack_pool *flows;
    struct crl_offers crls;
    struct member *members; /* a hash table, in the order of enrolment */
    struct prefix_table *owners;
    bool client_to_client;
};

/* Fills an empty roster; without memory it fails and leaves it empty. */
MUST_CHECK bool roster_build(struct roster *roster, const struct enrolments *clients);
void roster_clear(struct roster *roster);

/* By the key of the outermost layer. */
struct member *roster_find(const struct roster *roster, const struct pin *pin);
struct member *roster_owner(const struct roster *roster, const struct ip_address *ip);
