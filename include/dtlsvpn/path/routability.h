/* The messages of the Return Routability Check: RFC 9853, 4. */
#pragma once

#include "dtlsvpn/base/cursor.h"

enum routability_type { PATH_CHALLENGE = 0, PATH_RESPONSE = 1, PATH_DROP = 2 };

enum { ROUTABILITY_SIZE = 9 };

struct routability {
    uint8_t type;
    uint64_t cookie;
};

/* Fails for an unknown type too. */
MUST_CHECK static inline bool routability_read(struct bytes content, struct routability *message)
{
    struct reader reader = reader_of(content);
    message->type = read_u8(&reader);
    message->cookie = read_number(&reader, 8);
    return reader_done(&reader) && message->type <= PATH_DROP;
}

static inline void routability_write(struct writer *writer, const struct routability *message)
{
    write_number(writer, message->type, 1);
    write_number(writer, message->cookie, 8);
}
