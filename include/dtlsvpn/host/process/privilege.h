/* Gives up privilege for good. */
#pragma once

#include "dtlsvpn/base/error.h"

/* Root becomes the user `dtlsvpn`, or else `nobody`, where the user namespace has one. Anyone loses
 * all capabilities and the means to gain any. Call it before starting a thread. */
MUST_CHECK bool privilege_drop(struct error *error);
