/* Writes SVG to standard output, in the one style of the lab's plots. */
#pragma once

#include "dtlsvpn/base/error.h"

/* Opens the picture, with its title at the top, `left` pixels in. */
void svg_begin(int width, int height, int left, const char *title);

/* `text` is escaped; `attributes` is not. */
void svg_text(double x, double y, const char *attributes, const char *text);

void svg_box(double x, double y, double width, double height, const char *colour);

/* Closes the picture. Fails if any of it could not be written. */
MUST_CHECK bool svg_end(struct error *error);
