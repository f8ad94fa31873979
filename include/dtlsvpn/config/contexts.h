/* A config's layers, made ready for handshakes. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/dtls/context.h"

/* They point into the config. */
struct dtls_options config_dtls_options(const struct config *config, size_t layer);

/* Makes a context for each layer. On failure there are none, and the error names the layer. */
MUST_CHECK bool config_make_contexts(const struct config *config,
                                     struct dtls_context *contexts[LAYERS_MAX],
                                     struct error *error);
/* Accepts NULLs. */
void config_free_contexts(struct dtls_context *contexts[LAYERS_MAX]);
