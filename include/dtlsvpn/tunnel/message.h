/* The tunnel's own messages, which travel as application data: doc/protocol.md. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/multipath/bond.h"
#include "dtlsvpn/multipath/capacity_probe.h"
#include "dtlsvpn/packet/reassembly.h"
#include "dtlsvpn/path/ack.h"
#include "dtlsvpn/path/quality.h"

/* The high four bits of application data's first byte, unless it is a numbered packet. */
enum data_kind { DATA_MESSAGE = 0, DATA_INNER_LAYER = 1, DATA_IPV4 = 4, DATA_IPV6 = 6 };

enum message_type {
    MESSAGE_LEAVE = 0,
    MESSAGE_SETTINGS_WANTED = 1,
    MESSAGE_SETTINGS = 2,
    MESSAGE_FRAGMENT = 4,
    MESSAGE_CRL_WANTED = 5,
    MESSAGE_CRL = 6,
    MESSAGE_REPLACED = 7,
    MESSAGE_ACK = 8,
    MESSAGE_RATE_REPORT = 9,
    MESSAGE_CAPACITY_PROBE = 10,
    MESSAGE_CAPACITY_ANSWER = 11,
    MESSAGE_BOND = 12,
    MESSAGE_BOND_ACK = 13,
    MESSAGE_SPACES = 14,
    MESSAGE_SPACES_ACK = 15,
};

enum {
    FIELD_OVERHEAD = 3,
    MESSAGE_OVERHEAD_MAX = 32, /* of any message, beside the data that it carries */
    FRAGMENT_OVERHEAD = 1 + 2 * FIELD_OVERHEAD + 8,
    CAPACITY_PROBE_OVERHEAD = 1 + 2 * FIELD_OVERHEAD + 8,
    SETTINGS_CHUNK_MAX = 1000,
    MESSAGE_SIZE_MAX = MESSAGE_OVERHEAD_MAX + SETTINGS_CHUNK_MAX, /* but for a fragment */
};

/* A stretch of one generation of settings, or of the CRL with that id. In a request, `offset` is
 * how much the client has. */
struct chunk {
    uint32_t generation;
    uint32_t offset;
    uint32_t total;
    struct bytes data;
    /* With settings, during a rotation: the id of the one that the client says it has stored */
    bool rotating;
    uint32_t stored_rotation;
};

struct message {
    uint8_t type;
    union {
        struct chunk chunk;
        struct ack ack;
        struct fragment fragment;
        struct rate_report report;
        struct capacity_probe probe;
        struct bond_list bond;
        uint8_t highest_space; /* under the keys of the record that carries it */
    };
};

/* Fails for an unknown type too. */
MUST_CHECK bool message_read(struct bytes content, struct message *message);
void message_write(struct writer *writer, const struct message *message);

/* A field is a tag, a length and a value. A reader skips tags that it does not know, and the end of
 * a value that is longer than it expects. */
MUST_CHECK bool field_read(struct reader *reader, uint8_t *tag, struct reader *value);
void field_write(struct writer *writer, uint8_t tag, struct bytes value);
