/* What a config's layers cost and what they are made of. */
#pragma once

#include "dtlsvpn/config/config.h"

#include <stdio.h>

/* Whether the two ends prove themselves by a pre-shared key, and so have no certificates. */
static inline bool layer_has_psk(const struct layer *layer)
{
    return layer->suite && layer->suite->authentication == AUTHENTICATION_PSK;
}

/* The layer's suite or, where the ends choose, the one of the two that takes more room. */
static inline const struct suite *layer_suite(const struct layer *layer)
{
    return layer->suite ? layer->suite : suite_named(SUITE_DEFAULT);
}

/* The most bytes that the tunnel adds to a packet, beside the outer IP and UDP headers. */
size_t layers_total_overhead(const struct config *config);

/* The tunnel's MTU unless a setting gives it. */
uint16_t layers_default_mtu(const struct config *config);

struct layers_option {
    char text[256];
};

/* " --suites A,B" for a command that makes keys for these layers, or empty if it needs none. */
struct layers_option layers_option(const struct config *config);

/* Prints a table of the layers and a note on each weakness, and warns of what will expire. It
 * prints no secret. */
MUST_CHECK bool layers_print(const struct config *config, FILE *out, struct error *error);
