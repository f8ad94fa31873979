/* The host's firewall, through libnftables. Only for a process with one thread.
 *
 * Each call waits for a child, so that the caller has the result before it goes on. The watchers
 * of nested_loop.h are served meanwhile. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

#include <jansson.h>
#include <stdio.h>

/* Runs commands in nft's language, as one transaction. The error holds nft's first line. */
MUST_CHECK bool nftables_run(const char *commands, struct error *error);

/* Runs a `list` command. Returns the array of libnftables-json(5), to be released, or NULL. */
MUST_CHECK json_t *nftables_list(const char *command, struct error *error);

/* A session owns the tables that it makes with `flags owner` (Linux 5.13). Nobody else can change
 * or flush those, and the kernel removes them when the session or its process ends. */
struct nftables;

MUST_CHECK struct nftables *nftables_open(struct error *error);
/* Like nftables_run(). */
MUST_CHECK bool nftables_do(struct nftables *session, const char *commands, struct error *error);
/* The same with the commands that `write` prints. */
MUST_CHECK bool nftables_compose(struct nftables *session,
                                 void (*write)(FILE *out, const void *context), const void *context,
                                 struct error *error);
/* Accepts NULL. */
void nftables_close(struct nftables *session);

/* Prints the start of an inet table that replaces any of its name. The caller closes the brace. */
void nftables_begin_table(FILE *out, const char *name, bool owned);
/* Prints the part of a rule that matches packets to `network`. */
void nftables_write_destination(FILE *out, const struct prefix *network);
/* Prints a chain that fits forwarded TCP to a tunnel's MTU, for senders that never hear of it. */
void nftables_write_mss_clamp(FILE *out, unsigned tunnel_index);
