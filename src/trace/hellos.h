/* Reads hellos from a capture, and enters what they say in a generation. */
#pragma once

#include "conversation.h"

#include "dtlsvpn/dtls/hello.h"

struct read_hello {
    struct hello hello; /* incomplete if its extensions are cut off or invalid */
    struct extensions extensions;
};

/* False unless the record is that end's hello. */
MUST_CHECK bool hellos_read(const struct captured_record *captured, enum sender sender,
                            struct read_hello *read);

void hellos_take_client(struct conversations *conversations, struct generation *generation,
                        const struct read_hello *read);

/* Only the first ServerHello counts. An inner layer needs no more of it than the suite. */
void hellos_take_suite(struct generation *generation, const struct hello *hello);
void hellos_take_server(struct conversations *conversations, struct generation *generation,
                        const struct read_hello *read);
