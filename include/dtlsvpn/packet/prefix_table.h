/* Longest-prefix match from an inner address to its owner. */
#pragma once

#include "dtlsvpn/base/address.h"

struct prefix_table;

MUST_CHECK struct prefix_table *prefix_table_new(void);
/* Accepts NULL. */
void prefix_table_free(struct prefix_table *table);

/* Host bits are ignored; a prefix that is there already changes owner. Fails without memory. */
MUST_CHECK bool prefix_table_add(struct prefix_table *table, const struct prefix *prefix,
                                 void *owner);

/* The owner of the longest prefix that holds `ip`, or NULL. */
void *prefix_table_find(struct prefix_table *table, const struct ip_address *ip);
