/* Gives GnuTLS a layer's settings. */
#include "state.h"

#include <stdlib.h>

static bool set_identity(struct dtls_context *context, const struct identity *identity,
                         struct error *error)
{
    struct gnu_context *own = gnu_context(context);
    gnu_identity_release(own->identity);
    own->identity = gnu_identity_new(identity, error);
    return own->identity != NULL;
}

static bool set_up(struct dtls_context *context, struct error *error)
{
    const struct layer *layer = context->options.layer;
    struct gnu_context *own = context->state = calloc(1, sizeof *own);
    if (!own)
        return fail(error, "out of memory");
    memcpy(own->server_name, layer->server_name, sizeof own->server_name);
    if (layer->group && gnu_group(layer->group) == GNUTLS_GROUP_INVALID)
        return fail_usage(error, "GnuTLS lacks the group %s; choose another", layer->group->name);
    own->priority = gnu_priority_new(layer->suite, layer->group, context->has_authorities);
    if (!own->priority)
        return suite_check_host(layer->suite, error) &&
               fail(error, "GnuTLS cannot set up %s with this layer's group", layer->suite->name);
    return dtls_context_proof(context) == PROOF_PSK ||
           set_identity(context, &layer->identity, error);
}

static void free_context(struct dtls_context *context)
{
    struct gnu_context *own = gnu_context(context);
    if (own->priority)
        gnu.priority_deinit(own->priority);
    gnu_identity_release(own->identity);
    gnu_authority_free(&own->authority);
    free(own);
}

static const char *alert_name(int alert)
{
    return gnu.alert_get_name((gnutls_alert_description_t)alert) ?: "unknown";
}

const struct library_ops gnu_ops = {
    .primitives = &gnu_primitives,
    .has_suite = gnu_has_suite,
    .alert_name = alert_name,
    .make_identity = gnu_make_identity,
    .context_set_up = set_up,
    .set_identity = set_identity,
    .copy_authority = gnu_copy_authority,
    .context_free = free_context,
    .engine_start = gnu_engine_start,
    .engine_stop = gnu_engine_stop,
    .skip_cookie = gnu_skip_cookie,
    .step = gnu_step,
    .explain = gnu_explain,
    .agreement = gnu_agreement,
    .key_source = gnu_key_source,
    .write_chain = gnu_write_chain,
    .sign = gnu_sign,
    .check_proof = gnu_check_proof,
};
