/* What one -L, -R or -D of `dtlsvpn forward` asks for. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/base/location.h"

/* Each is its option's letter. */
enum forward_kind { FORWARD_LOCAL = 'L', FORWARD_REMOTE = 'R', FORWARD_SOCKS = 'D' };

enum forward_protocol { FORWARD_TCP, FORWARD_UDP, FORWARD_SCTP, FORWARD_PROTOCOLS };

#define FORWARD_ANY_ADDRESS "*"

struct forward_spec {
    enum forward_kind kind;
    enum forward_protocol protocol;
    struct host_port listen; /* its host is empty for the default, or may be FORWARD_ANY_ADDRESS */
    struct host_port target; /* but for SOCKS */
};

/* Reads `[tcp/|udp/|sctp/][ADDRESS:]PORT:HOST:PORT`, or for SOCKS `[ADDRESS:]PORT`. The error gives
 * the cause alone. */
MUST_CHECK bool forward_spec_parse(enum forward_kind kind, const char *text,
                                   struct forward_spec *spec, struct error *error);
