/* The parsers that options share with settings. */
#pragma once

#include "dtlsvpn/config/config.h"

/* Decimal digits and nothing else. */
MUST_CHECK bool parse_number(const char *text, unsigned long least, unsigned long most,
                             unsigned long *number);

/* HOST[:PORT], with brackets around an IPv6 address. The error gives the cause alone. */
MUST_CHECK bool parse_endpoint(const char *text, struct host_port *endpoint, struct error *error);

/* These write a value as its setting takes it. */

struct rule_text {
    char text[80];
};

struct rule_text acl_rule_text(const struct acl_rule *rule);

struct date_text {
    char text[32];
};

struct date_text date_text(int64_t instant);

struct rate_text {
    char text[32];
};

struct rate_text rate_text(uint64_t bytes_per_second);
