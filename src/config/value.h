/* The parsers of settings' values. A message gives the cause alone; the caller adds the place. */
#pragma once

#include "dtlsvpn/config/parse.h"

/* One value, or one item of a list, on its way into a struct. */
struct value {
    const char *text;
    void *field;
    /* With all the settings that stand earlier in the table. */
    struct config *config;
    struct config_client *client; /* NULL except in a client's file */
    const char *file;             /* that the value is in */
    size_t layer;                 /* the index of the one that it is for */
};

typedef bool value_parser(const struct value *value, struct error *error);

/* Each with the type of its field. */
value_parser value_role;          /* enum role */
value_parser value_endpoint;      /* the config's endpoints */
value_parser value_next_endpoint; /* struct location */
value_parser value_interface;     /* char[IFNAMSIZ] */
value_parser value_cipher;        /* enum config_cipher */
value_parser value_post_quantum;  /* enum post_quantum_policy */
value_parser value_keepalive;     /* usec_t */
value_parser value_peer_timeout;  /* usec_t */
value_parser value_renew_keys;    /* usec_t */
value_parser value_switch;        /* bool */
value_parser value_kill_switch;   /* enum kill_switch */
value_parser value_multipath;     /* enum multipath_mode */
value_parser value_server_name;   /* as value_host, or a wildcard */
value_parser value_subject;       /* struct pin, and the client's common_names */
value_parser value_port;          /* uint16_t */
value_parser value_mtu;           /* uint16_t */
value_parser value_workers;       /* uint8_t */
value_parser value_node;          /* uint8_t */
value_parser value_rate;          /* uint64_t, in bytes per second */
value_parser value_string;        /* char * */
value_parser value_tcti;          /* char * */
value_parser value_path;          /* char *, as seen from the working directory */
value_parser value_dns;           /* the config's name servers */
value_parser value_accept;        /* unsigned */
value_parser value_pin;           /* struct pin */
value_parser value_pattern;       /* struct pattern_list */
value_parser value_quota;         /* the config's quotas */
value_parser value_network;       /* struct prefix_list, of the server's address in each */
value_parser value_address;       /* struct prefix_list */
value_parser value_subnet;        /* struct prefix_list */
value_parser value_route;         /* struct prefix_list */
value_parser value_own_route;     /* struct prefix_list */
value_parser value_bypass;        /* struct exceptions */
value_parser value_inbound;       /* struct exceptions */
value_parser value_suite;         /* the config's layers */
value_parser value_group;         /* const struct group *, which holds the default */
value_parser value_authorities;   /* char *, the file's certificates; empty if they are inline */
value_parser value_host;          /* char[HOST_NAME_LENGTH_MAX + 1] */
value_parser value_psk;           /* struct pin */
value_parser value_allow;         /* struct config_access */
value_parser value_date;          /* int64_t, in Unix time */
value_parser value_transport;     /* unsigned */
value_parser value_tcp_port;      /* uint16_t */
value_parser value_tcp_listen;    /* struct endpoint */
value_parser value_proxy;         /* struct config_tcp */
value_parser value_sni;           /* char[HOST_NAME_LENGTH_MAX + 1] */

/* Fills in the TCP settings that follow from others. `port_given` says that the file has one. */
MUST_CHECK bool config_complete_tcp(struct config *config, bool port_given, struct error *error);

/* Fails unless `text` could be an interface's name or a pattern for such. */
MUST_CHECK bool value_check_pattern(const char *text, struct error *error);

/* Fails, and names the network, if `prefix` is an address within one. */
MUST_CHECK bool value_check_host_bits(const struct prefix *prefix, struct error *error);

/* Takes `/tcp` or `/udp` off the end of `text`, and returns that protocol; or 0. */
uint16_t value_cut_protocol(char *text);

/* Reads PORT or PORT-PORT, and may change `text`. */
MUST_CHECK bool value_parse_ports(char *text, uint16_t *first, uint16_t *last);
