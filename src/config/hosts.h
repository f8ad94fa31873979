/* The hosts that a client sends to. config.h has the lists. */
#pragma once

#include "dtlsvpn/config/config.h"

/* Fills an empty `sni` with the first endpoint that is a name, and takes off any final dot. */
void hosts_complete_sni(char sni[HOST_NAME_LENGTH_MAX + 1], const struct host_port *endpoints,
                        size_t count);
