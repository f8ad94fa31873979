/* From a config to DTLS contexts. */
#include "dtlsvpn/config/contexts.h"

struct dtls_options config_dtls_options(const struct config *config, size_t layer)
{
    return (struct dtls_options){.server = config->role == ROLE_SERVER,
                                 .layer = &config->layers[layer],
                                 .prefer_chacha20 = config->cipher == CONFIG_CIPHER_AUTO
                                                        ? !suite_cpu_has_aes()
                                                        : config->cipher == CONFIG_CIPHER_CHACHA20,
                                 .post_quantum =
                                     layer == 0 ? config->post_quantum : POST_QUANTUM_OFF,
                                 .refuses_old_server = !config->old_server};
}

bool config_make_contexts(const struct config *config, struct dtls_context *contexts[LAYERS_MAX],
                          struct error *error)
{
    for (size_t i = 0; i < LAYERS_MAX; i++)
        contexts[i] = NULL;
    for (size_t i = 0; i < config->layer_count; i++) {
        struct dtls_options options = config_dtls_options(config, i);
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
