/* One frame of the live view: the rates, round trip and loss of each link, as graphs. */
#pragma once

#include "history.h"
#include "screen.h"

#include <stdio.h>

/* `status` is the one that `history` got last. If that was NULL, `problem` says why. No line is
 * wider than the screen, unless that is too narrow for the figures alone. What matters least comes
 * last, and may not fit. Fails only for lack of memory. */
MUST_CHECK bool graphs_print(const struct history *history, const json_t *status,
                             const char *problem, const struct screen_format *format, FILE *out);
