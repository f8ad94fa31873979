/* An nftables table that is this process's own (Linux 5.13): nobody else can change or flush it,
 * and the kernel removes it when the process ends. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <stdio.h>

/* Starts as zeros. */
struct owned_table {
    struct nftables *session;
    char *commands;    /* those in force, or NULL */
    unsigned revision; /* counts the changes */
};

/* Makes the inet table `name` hold the sets and chains that `write` prints, in one transaction.
 * Does nothing if it holds them already. After a failure it is as it was. */
MUST_CHECK bool owned_table_set(struct owned_table *table, const char *name,
                                void (*write)(FILE *out, const void *context), const void *context,
                                struct error *error);

/* There need be none. */
void owned_table_remove(struct owned_table *table);
