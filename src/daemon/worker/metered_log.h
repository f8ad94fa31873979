/* Says in the log when a link becomes metered and why, and when that ends. */
#pragma once

#include "path_offers.h"

void metered_log_changes(const struct path_offers *old, const struct path_spec *fresh,
                         size_t count);
