/* Turns the differences between two tables of clients into events. */
#pragma once

#include "dtlsvpn/tunnel/server.h"

void client_changes_report(const struct client_table *before, const struct client_table *after,
                           void (*notify)(void *context, const struct event *event), void *context);
