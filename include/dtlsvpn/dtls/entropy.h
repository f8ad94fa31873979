/* libcrypto's random generator. */
#pragma once

#include "dtlsvpn/base/random.h"

/* Ends the process if the generator fails, since nothing is safe without it. */
struct random_source entropy_source(void);
