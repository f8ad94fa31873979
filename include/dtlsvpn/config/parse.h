/* The parsers that options share with settings. */
#pragma once

#include "dtlsvpn/config/config.h"

/* Decimal digits and nothing else. */
MUST_CHECK bool parse_number(const char *text, unsigned long least, unsigned long most,
                             unsigned long *number);

/* HOST[:PORT], with brackets around an IPv6 address. The error gives the cause alone. */
MUST_CHECK bool parse_endpoint(const char *text, struct config_endpoint *endpoint,
                               struct error *error);
