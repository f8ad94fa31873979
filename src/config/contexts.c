/* From a config to DTLS contexts. */
#include "dtlsvpn/config/contexts.h"

bool config_prefers_chacha20(const struct config *config)
{
    return config->cipher == CONFIG_CIPHER_AUTO ? !suite_cpu_has_aes()
                                                : config->cipher == CONFIG_CIPHER_CHACHA20;
}

bool config_make_contexts(const struct config *config, struct dtls_context *contexts[LAYERS_MAX],
                          struct error *error)
{
    for (size_t i = 0; i < LAYERS_MAX; i++)
        contexts[i] = NULL;
    for (size_t i = 0; i < config->layer_count; i++) {
        struct dtls_options options = {.server = config->role == ROLE_SERVER,
                                       .layer = &config->layers[i],
                                       .prefer_chacha20 = config_prefers_chacha20(config)};
        contexts[i] = dtls_context_new(&options, error);
        if (!contexts[i]) {
            error_prefix(error, "layer %zu", i + 1);
            config_free_contexts(contexts);
            return false;
        }
    }
    return true;
}

void config_free_contexts(struct dtls_context *contexts[LAYERS_MAX])
{
    for (size_t i = 0; i < LAYERS_MAX; i++) {
        dtls_context_free(contexts[i]);
        contexts[i] = NULL;
    }
}
