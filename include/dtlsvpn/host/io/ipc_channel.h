/* Typed messages between two processes, each with at most one file descriptor. */
#pragma once

#include "dtlsvpn/base/bytes.h"

enum { CHANNEL_BODY_MAX = 48 * 1024 };

struct channel_message {
    uint8_t type;
    int fd; /* -1 if none came; else the receiver's to close */
    size_t size;
    _Alignas(max_align_t) uint8_t body[CHANNEL_BODY_MAX];
};

enum channel_result { CHANNEL_MESSAGE, CHANNEL_EMPTY, CHANNEL_CLOSED };

/* Both ends are close-on-exec. */
MUST_CHECK bool channel_open(int ends[2]);

/* `fd` is -1 or stays the caller's. Waits for room, but fails if the peer is stuck for seconds. */
MUST_CHECK bool channel_send(int channel, uint8_t type, const void *body, size_t size, int fd);

/* Whether the next message has come, and is of that type. */
bool channel_next_is(int channel, uint8_t type);

/* A message that is too long, or has too many descriptors, closes the channel. */
MUST_CHECK enum channel_result channel_receive(int channel, struct channel_message *message,
                                               bool wait);
