/* A client's `subject`: the certificate's subject by which it is known in place of its name. */
#pragma once

#include "dtlsvpn/config/ini.h"

/* Fails if one certificate could pass for two of the server's clients. `new_client` counts as one
 * of them, unless it is NULL. */
MUST_CHECK bool subjects_check(const struct config *server, const struct config_client *new_client,
                               struct error *error);

/* For a client's file that has mistakes: false if it now has the client known by something else. */
bool subjects_are_unchanged(const struct config *server, const struct config_client *client,
                            const struct ini *file);
