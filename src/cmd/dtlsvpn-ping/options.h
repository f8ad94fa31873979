/* dtlsvpn-ping's command line. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/dtls/context.h"

enum action { ACTION_PING, ACTION_HELP, ACTION_VERSION };

struct options {
    enum action action;
    uint64_t count; /* 0 for no end */
    usec_t interval;
    usec_t timeout;
    uint16_t size;         /* 0 for the least */
    uint16_t ip_version;   /* 0 for either */
    const char *interface; /* NULL for the best */
    bool quiet;
    bool pmtu;
    bool json;

    enum trust trust;
    const char *profile;         /* with TRUST_LAYER */
    const char *passphrase_file; /* these two are for that profile */
    const char *tcti;
    const char *authorities; /* with TRUST_AUTHORITY; NULL for the system's */
    struct pin fingerprint;
    struct config_endpoint server; /* with an empty host, the profile says */
};

extern const char options_help[];

MUST_CHECK bool options_parse(int argc, char **argv, struct options *options, struct error *error);
