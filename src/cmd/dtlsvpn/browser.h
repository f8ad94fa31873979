/* Starts a web browser that shares nothing with the user's own. */
#pragma once

#include "dtlsvpn/base/error.h"

struct browser;

/* The first of the known browsers that is installed, or NULL. */
MUST_CHECK const struct browser *browser_find(struct error *error);

/* Becomes that browser, with a new profile in `folder`. Returns only if it fails. */
void browser_exec(const struct browser *browser, const char *folder, const char *url,
                  struct error *error);
