/* Profiles and servers' files that may be sealed. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/seal/seal.h"

/* config_load() and config_load_main_file(), which first unseal the file in memory if need be. */
MUST_CHECK struct config *sealed_config_load(struct unlocker *unlocker, const char *path,
                                             const char *const *overrides, size_t override_count,
                                             struct error *error);
MUST_CHECK struct config *sealed_config_load_main_file(struct unlocker *unlocker, const char *path,
                                                       const char *const *overrides,
                                                       size_t override_count, struct error *error);

bool sealed_config_is_sealed(const char *path);
