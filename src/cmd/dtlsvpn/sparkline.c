/* Draws bars in eighths of a character, or with the ASCII characters that come nearest. */
#include "sparkline.h"

#include "dtlsvpn/base/bytes.h"

#include <math.h>

enum { LEVELS = 8 };

static const char *const unicode_bars[LEVELS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
static const char *const ascii_bars[LEVELS + 1] = {" ", "_", ".", ".", ":", ":", "=", "=", "#"};

double sparkline_scale(const float *samples, size_t count, double least)
{
    static const double factors[] = {2, 2.5, 2};
    double scale = least;
    for (size_t i = 0, steps = 0; i < count; i++)
        while (samples[i] > (float)scale)
            scale *= factors[steps++ % COUNT_OF(factors)];
    return scale;
}

void sparkline_print_row(const struct sparkline *sparkline, size_t row, FILE *out)
{
    const char *const *bars = sparkline->unicode ? unicode_bars : ascii_bars;
    double top = (double)(sparkline->height * LEVELS);
    double below = (double)((sparkline->height - 1 - row) * LEVELS);
    for (size_t age = sparkline->width; age-- > 0;) {
        double sample = sparkline->samples[age];
        double level = isnan(sample) ? 0 : 1 + round(sample / sparkline->scale * (top - 1));
        fputs(bars[(size_t)fmin(fmax(level - below, 0), LEVELS)], out);
    }
}
