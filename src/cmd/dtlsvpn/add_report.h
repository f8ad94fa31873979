/* What `dtlsvpn add` tells the administrator. */
#pragma once

#include "new_client.h"

void add_report_print(const struct new_client *new_client, const struct config *server);
