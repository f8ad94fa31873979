/* The carrier's own keys, and whom it trusts. */
#include "carrier.h"

#include "../layer_order.h"

#include "dtlsvpn/base/log.h"

#include <openssl/crypto.h>
#include <stdio.h>

/* On the worker's thread, so a slow disk never holds up the data. */
static void write_keylog(void *context, const char *line)
{
    const struct carrier *carrier = context;
    if (dprintf(carrier->keylog_fd, "%s\n", line) < 0)
        log_line("cannot write to the key log: %m");
}

bool keys_add_layer(struct carrier *carrier, struct channel_message *message, struct error *error)
{
    struct dtls_options options = {.keylog = carrier->keylog_fd >= 0 ? write_keylog : NULL,
                                   .keylog_context = carrier};
    struct dtls_context **context = &carrier->contexts[layers_of(carrier->contexts).count];
    *context = layer_order_unpack((struct layer_order *)message->body, options, error);
    OPENSSL_cleanse(message->body, message->size);
    return *context != NULL;
}

void keys_obey(struct carrier *carrier, const struct channel_message *order, usec_t now)
{
    (void)carrier, (void)order, (void)now; /* SCAFFOLD */
}
