/* The messages of SOCKS5 (RFC 1928), as its server reads and writes them. */
#pragma once

#include "dtlsvpn/base/cursor.h"
#include "dtlsvpn/base/location.h"

enum {
    SOCKS_MESSAGE_MAX = 4 + 1 + UINT8_MAX + 2, /* a request with the longest name */
    SOCKS_REPLY_MAX = 4 + 16 + 2,              /* and a datagram's header as we write it */
};

enum socks_command { SOCKS_CONNECT = 1, SOCKS_UDP_ASSOCIATE = 3 };

enum socks_reply {
    SOCKS_SUCCEEDED = 0,
    SOCKS_FAILED = 1,
    SOCKS_NETWORK_UNREACHABLE = 3,
    SOCKS_HOST_UNREACHABLE = 4,
    SOCKS_CONNECTION_REFUSED = 5,
    SOCKS_COMMAND_NOT_SUPPORTED = 7,
    SOCKS_ADDRESS_NOT_SUPPORTED = 8,
};

/* After SOCKS_WHOLE the reader stands at the message's end. */
enum socks_result {
    SOCKS_WHOLE,
    SOCKS_PARTIAL,
    SOCKS_OTHER_PROTOCOL,
    SOCKS_NEEDS_AUTHENTICATION,
    SOCKS_BAD_COMMAND,
    SOCKS_BAD_ADDRESS,
};

struct socks_request {
    enum socks_command command;
    struct host_port target; /* an address is given as text, and unused bytes are zero */
};

/* Section 3. The only method is that without authentication. */
MUST_CHECK enum socks_result socks_read_greeting(struct reader *reader);
void socks_write_method(struct writer *writer, bool accepted);

/* Sections 4 and 6. An endpoint without an address is written as 0.0.0.0. */
MUST_CHECK enum socks_result socks_read_request(struct reader *reader,
                                                struct socks_request *request);
void socks_write_reply(struct writer *writer, enum socks_reply reply, const struct endpoint *bound);

/* Section 7. Fails on a fragment. */
MUST_CHECK bool socks_read_datagram_header(struct reader *reader, struct host_port *target);
void socks_write_datagram_header(struct writer *writer, const struct endpoint *source);
