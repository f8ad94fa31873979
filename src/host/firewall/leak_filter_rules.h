/* The leak filter in nft's language. */
#pragma once

#include "dtlsvpn/host/firewall/leak_filter.h"

#include <stdio.h>

/* Prints the sets and chains of a struct leak_filter_plan. One of the chains is named `own`. */
void leak_filter_write_rules(FILE *out, const void *plan);
