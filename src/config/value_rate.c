/* Reads and writes a client's `rate`. */
#include "value.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* Below the least, one of the largest packets would take over a second. */
static const double bits_per_second_min = 100e3, bits_per_second_max = 1e12;

/* 0 for none that is known. `MB` and tc's `mbps` are bytes, and `Mbps` is bits to most people, so
 * only what says "bit" is taken. */
static double unit_bits(const char *unit)
{
    static const char *const prefixes[] = {"k", "m", "g"};
    double bits = 1;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        bits *= 1000;
        if (strncasecmp(unit, prefixes[i], 1) == 0 &&
            (strcasecmp(unit + 1, "bit") == 0 || strcasecmp(unit + 1, "bit/s") == 0))
            return bits;
    }
    return 0;
}

bool value_rate(const struct value *value, struct error *error)
{
    const char *text = value->text;
    uint64_t *rate = value->field;
    *rate = 0;
    if (strcasecmp(text, "unlimited") == 0)
        return true;
    char *end;
    double count = strtod(text, &end);
    double unit = unit_bits(end + strspn(end, " \t"));
    if (end == text || end != text + strspn(text, "0123456789.") || unit == 0)
        return fail_usage(error, "must be a number with kbit, Mbit or Gbit, as in 20Mbit; or "
                                 "unlimited");
    if (count * unit < bits_per_second_min || count * unit > bits_per_second_max)
        return fail_usage(error, "must be from 100kbit to 1000Gbit");
    *rate = (uint64_t)(count * unit / 8 + 0.5);
    return true;
}

struct rate_text rate_text(uint64_t bytes_per_second)
{
    struct rate_text out = {"unlimited"};
    if (bytes_per_second > 0)
        snprintf(out.text, sizeof out.text, "%.10gMbit", (double)bytes_per_second * 8 / 1e6);
    return out;
}
