/* The life of an engine, and its transport in memory. */
#include "engine.h"

#include "library_ops.h"

#include <stdlib.h>

enum {
    /* libssl overshoots its MTU a little, and no library knows of the CID. */
    OUTERMOST_MTU = FLIGHT_DATAGRAM_NARROW - 64,
    /* Leaves room for three layers around it, of the costliest suites. */
    INNER_MTU = 256,
};

bool engine_start(struct engine *engine)
{
    const struct dtls_context *context = engine->context;
    if (pthread_rwlock_rdlock(context->lock) != 0)
        return false;
    engine->own = context->own;
    bool done = context->ops->engine_start(engine);
    pthread_rwlock_unlock(context->lock);
    return done;
}

void engine_stop(struct engine *engine)
{
    if (engine->state)
        engine->context->ops->engine_stop(engine);
    free(engine->output.data);
    if (engine->chain)
        sk_X509_pop_free(engine->chain, X509_free);
    engine->chain = NULL;
    explicit_bzero(&engine->expected, sizeof engine->expected);
    explicit_bzero(&engine->next, sizeof engine->next);
    engine->state = NULL;
    engine->output = (struct span){0};
}

unsigned engine_mtu(const struct engine *engine)
{
    return engine->extensions.outermost ? OUTERMOST_MTU : INNER_MTU;
}

size_t engine_read(struct engine *engine, struct span out)
{
    size_t size = MIN(engine->input.size, out.size);
    if (size > 0)
        memcpy(out.data, engine->input.data, size);
    engine->input.size = 0;
    return size;
}

bool engine_write(struct engine *engine, struct bytes records)
{
    struct span *output = &engine->output;
    uint8_t *grown = realloc(output->data, output->size + records.size);
    if (!grown)
        return false;
    memcpy(grown + output->size, records.data, records.size);
    *output = (struct span){grown, output->size + records.size};
    return true;
}
