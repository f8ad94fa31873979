/* A line is a label, the client's random and a master secret. */
#include "keylog.h"

#include <stdio.h>

static char *append_hex(char *end, const uint8_t *bytes, size_t size)
{
    *end++ = ' ';
    for (size_t i = 0; i < size; i++)
        end += sprintf(end, "%02x", bytes[i]);
    return end;
}

void keylog_write(const struct dtls_options *options, const char *label,
                  const struct key_source *source)
{
    if (!options->keylog)
        return;
    char line[sizeof KEYLOG_HANDSHAKE_LABEL + 2 * sizeof *source];
    char *end =
        append_hex(stpcpy(line, label), source->client_random, sizeof source->client_random);
    append_hex(end, source->master_secret, sizeof source->master_secret);
    options->keylog(options->keylog_context, line);
    explicit_bzero(line, sizeof line);
}
