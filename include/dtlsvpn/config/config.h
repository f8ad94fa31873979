/* A server's folder or a client's profile, read and validated. Nothing changes it afterwards. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/exceptions.h"
#include "dtlsvpn/base/kill_switch.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/time.h"
#include "dtlsvpn/config/passphrase_source.h"
#include "dtlsvpn/config/quota.h"
#include "dtlsvpn/dtls/layer.h"
#include "dtlsvpn/multipath/multipath_mode.h"
#include "dtlsvpn/packet/acl.h"
#include "dtlsvpn/tunnel/rotation.h"

#include <net/if.h>
#include <time.h>

#define CONFIG_DEFAULT_DIRECTORY SYSCONFDIR "/dtlsvpn"
#define CONFIG_DEFAULT_FILE      CONFIG_DEFAULT_DIRECTORY "/server.conf"

enum { DEFAULT_PORT = 4433 };

enum role { ROLE_SERVER, ROLE_CLIENT };

enum config_cipher { CONFIG_CIPHER_AUTO, CONFIG_CIPHER_AES, CONFIG_CIPHER_CHACHA20 };

/* The kinds of pushed setting that a profile can refuse: all but addresses and the MTU. */
enum { ACCEPT_ROUTES = 1, ACCEPT_DNS = 2, ACCEPT_SUBNETS = 4 };

enum hook { HOOK_UP, HOOK_DOWN, HOOK_HANDOVER, HOOK_COUNT };

struct prefix_list {
    struct prefix *items;
    size_t count;
};

static inline bool prefix_list_has_version(const struct prefix_list *list, uint16_t version)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].ip.version == version)
            return true;
    return false;
}

/* Shell patterns for interface names. */
struct pattern_list {
    char **items;
    size_t count;
};

/* The transports that a client may use. */
enum { USE_UDP = 1 << TRANSPORT_UDP, USE_TCP = 1 << TRANSPORT_TCP };

/* How a client reaches its server over TCP. */
struct config_tcp {
    uint16_t port;                      /* 0 for none; on a server, the one for new profiles */
    char sni[HOST_NAME_LENGTH_MAX + 1]; /* empty for none */
    bool sni_given;                     /* or else it follows the endpoints */
    struct host_port proxy;             /* its port is 0 for none */
    char proxy_credentials[PROXY_CREDENTIALS_MAX + 1]; /* USER:PASSWORD; empty for none */
};

/* A host that a client sends to: the server at one of its endpoints, or the proxy. */
struct config_host {
    char name[HOST_NAME_LENGTH_MAX + 1];
    uint16_t ports[TRANSPORT_COUNT]; /* 0 where that transport does not go there */
    char sni[HOST_NAME_LENGTH_MAX + 1];
};

/* What a client may reach, how fast, and until when. */
struct config_access {
    struct allowance allow;
    bool says_any;
    int64_t expires; /* in Unix time; 0 for never */
    uint64_t rate;   /* each way, in bytes per second; 0 for any */
};

static inline bool access_has_expired(const struct config_access *access, time_t now)
{
    return access->expires != 0 && now >= access->expires;
}

/* One file in the server's `clients` folder. No two clients share the key of layer 1, or overlap in
 * addresses. */
struct config_client {
    char name[PEER_NAME_MAX + 1];
    struct credentials credentials;
    /* pin_of_name() of the common name in each layer's `subject`; zero without one. */
    struct pin common_names[LAYERS_MAX];

    struct prefix_list addresses; /* each with the length of its network */
    struct prefix_list subnets;   /* behind the client */
    struct prefix_list routes;    /* pushed to it beside the server's; ROUTES_MAX in all */
    struct config_access access;
    bool full_tunnel; /* what a new profile for it says */
};

/* A key that a client had until it was revoked or replaced: former_keys.h. */
struct config_former_key {
    char name[PEER_NAME_MAX + 1];
    int64_t until; /* in Unix time */
    bool replaced;
    bool has_pin;
    struct pin pin; /* of layer 1 */
    struct ip_address addresses[NETWORKS_MAX];
    size_t address_count;
};

struct config {
    enum role role;
    struct layer layers[LAYERS_MAX]; /* outermost first */
    size_t layer_count;
    char *ca_files[LAYERS_MAX];  /* NULL unless the layer's authorities come from one */
    char *crl_files[LAYERS_MAX]; /* NULL for none */
    struct host_port endpoints[ENDPOINTS_MAX];
    size_t endpoint_count;
    struct config_tcp tcp;
    /* What a server announces. On a client, what the profile says, until learned_load(). */
    struct rotation rotation;
    char interface[IFNAMSIZ]; /* empty for the first free dtlsvpnN */
    enum config_cipher cipher;
    enum post_quantum_policy post_quantum;
    usec_t keepalive;
    usec_t peer_timeout; /* longer than `keepalive` */
    bool tun_offload;
    bool udp_gso;
    bool udp_gro;
    char *hooks[HOOK_COUNT]; /* the paths of programs, or NULL */
    char *control_group;     /* NULL for the daemon's own user alone */

    /* Server only */
    uint16_t listen_port;
    struct endpoint tcp_listen; /* its address has version 0 for all; its port is 0 for none */
    uint16_t mtu;
    struct prefix_list addresses;           /* its own, each with the length of its network */
    struct prefix_list routes;              /* pushed to every client */
    struct ip_address dns[DNS_SERVERS_MAX]; /* likewise */
    size_t dns_count;
    bool nat;
    bool client_to_client;
    uint8_t workers; /* 0 for as many as help */
    uint8_t node;    /* 0 outside a cluster */
    char *clients_directory;
    struct timespec clients_changed; /* as the folder had it before it was read */
    struct config_client *clients;   /* sorted by name */
    size_t client_count;
    struct config_former_key *former_keys; /* those of one name, oldest first */
    size_t former_key_count;

    /* Client only */
    struct credentials server;
    usec_t renew_keys;
    char *tcti;      /* the TPM that holds the key of layer 1; NULL for the default */
    bool old_server; /* may be connected to */
    bool full_tunnel;
    struct prefix_list own_routes; /* beside those that the server pushes */
    struct exceptions exceptions;
    enum kill_switch kill_switch;
    unsigned accepted; /* ACCEPT_ bits */
    enum multipath_mode multipath;
    unsigned transports; /* USE_ bits */
    struct pattern_list prefer;
    struct pattern_list exclude;
    struct pattern_list metered;
    struct pattern_list unmetered;
    struct quota quotas[QUOTAS_MAX];
    size_t quota_count;
};

/* Reads `path`, then each KEY=VALUE of `overrides`, then for a server its CRLs and clients.
 * A mistake gives "FILE:LINE: cause" and EXIT_USAGE. */
MUST_CHECK struct config *config_load(const char *path, const char *const *overrides,
                                      size_t override_count, struct error *error);

/* These list hosts, and return their count. */

/* The server's, where it is and where it will be, with the ports of both transports. */
size_t config_list_servers(const struct rotation *known, const struct config_tcp *tcp,
                           struct config_host servers[HOSTS_MAX]);
/* Those that a client sends to, which may be a proxy instead. */
size_t config_select_hosts(const struct rotation *known, const struct config_tcp *tcp,
                           unsigned transports, struct config_host hosts[HOSTS_MAX]);
/* The same for a profile. */
size_t config_list_hosts(const struct config *profile, struct config_host hosts[HOSTS_MAX]);

/* Takes the first key of one file, and its certificate and chain from that or another. Without a
 * `key_path` both are in one. */
MUST_CHECK bool config_read_identity(struct identity *identity, const char *certificate_path,
                                     const char *key_path, struct passphrase_source *passphrases,
                                     struct error *error);

/* Accepts NULL. */
void config_free(struct config *config);
