/* A config's layers, made ready for handshakes. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/dtls/context.h"

/* Whether this end asks for ChaCha20 where there is a choice. */
bool config_prefers_chacha20(const struct config *config);

/* Makes a context for each layer. On failure there are none, and the error names the layer. */
MUST_CHECK bool config_make_contexts(const struct config *config,
                                     struct dtls_context *contexts[LAYERS_MAX],
                                     struct error *error);
/* Accepts NULLs. */
void config_free_contexts(struct dtls_context *contexts[LAYERS_MAX]);
