/* dtlsvpn-ping's command line. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/dtls/context.h"

enum action { ACTION_PING, ACTION_HELP, ACTION_VERSION };

enum transport_choice {
    CHOICE_DEFAULT, /* the profile's, or else CHOICE_AUTO */
    CHOICE_AUTO,
    CHOICE_UDP,
    CHOICE_TCP,
    CHOICE_BOTH,
};

/* The heartbeats that show whether a transport works, and by which the MTU search is timed. */
enum { BRIEF_COUNT = 3 };
#define BRIEF_INTERVAL (10 * MILLISECOND)

struct options {
    enum action action;
    uint64_t count; /* 0 for no end */
    usec_t interval;
    usec_t timeout;
    uint16_t size;         /* 0 for the least */
    uint16_t ip_version;   /* 0 for either */
    const char *interface; /* NULL for the best */
    enum transport_choice transport;
    uint16_t tcp_port; /* 0 for the profile's */
    bool quiet;
    bool pmtu;
    bool json;

    enum trust trust;
    const char *profile;         /* with TRUST_LAYER */
    const char *passphrase_file; /* these two are for that profile */
    const char *tcti;
    const char *authorities; /* with TRUST_AUTHORITY; NULL for the system's */
    struct pin fingerprint;
    struct host_port server; /* with an empty host, the profile says */
};

/* Sizes mean nothing in a stream. */
static inline bool options_need_udp(const struct options *options)
{
    return options->pmtu || options->size > 0;
}

extern const char options_help[];

MUST_CHECK bool options_parse(int argc, char **argv, struct options *options, struct error *error);
