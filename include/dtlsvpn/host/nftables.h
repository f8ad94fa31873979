/* The host's firewall, through libnftables. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <jansson.h>

/* Runs commands in nft's language, as one transaction. The error holds nft's first line. */
MUST_CHECK bool nftables_run(const char *commands, struct error *error);

/* Runs a `list` command. Returns the array of libnftables-json(5), to be released, or NULL. */
MUST_CHECK json_t *nftables_list(const char *command, struct error *error);
