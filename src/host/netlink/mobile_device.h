/* Recognises tethered phones and modems. */
#pragma once

#include <stdbool.h>

bool link_is_mobile_device(const char *name, unsigned index);
