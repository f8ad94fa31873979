/* The parsers of settings' values. A message gives the cause alone; the caller adds the place. */
#pragma once

#include "dtlsvpn/config/config.h"

/* One value, or one item of a list, on its way into a struct. */
struct value {
    const char *text;
    void *field;
    /* With all the settings that stand earlier in the table. */
    struct config *config;
    const struct config_client *client; /* NULL except in a client's file */
};

typedef bool value_parser(const struct value *value, struct error *error);

/* Each with the type of its field. */
value_parser value_role;         /* enum role */
value_parser value_endpoint;     /* the config's endpoints */
value_parser value_interface;    /* char[IFNAMSIZ] */
value_parser value_cipher;       /* enum config_cipher */
value_parser value_keepalive;    /* usec_t */
value_parser value_peer_timeout; /* usec_t */
value_parser value_renew_keys;   /* usec_t */
value_parser value_switch;       /* bool */
value_parser value_port;         /* uint16_t */
value_parser value_mtu;          /* uint16_t */
value_parser value_string;       /* char * */
value_parser value_pin;          /* struct pin */
value_parser value_pattern;      /* struct pattern_list */
value_parser value_network;      /* struct prefix_list, of the server's address in each */
value_parser value_address;      /* struct prefix_list */
value_parser value_subnet;       /* struct prefix_list */
value_parser value_route;        /* struct prefix_list */

/* Decimal digits and nothing else. */
MUST_CHECK bool value_number(const char *text, unsigned long least, unsigned long most,
                             unsigned long *number);
