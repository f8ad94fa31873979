/* What the status text, the graphs and the metrics all read from a status. */
#include "status_fields.h"

#include "dtlsvpn/base/bytes.h"

#include <math.h>
#include <string.h>
#include <time.h>

const char *field_text(const json_t *object, const char *field, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, field));
    return text ? text : otherwise;
}

bool field_is(const json_t *object, const char *field, const char *text)
{
    return strcmp(field_text(object, field, ""), text) == 0;
}

double field_number(const json_t *object, const char *field)
{
    const json_t *number = json_object_get(object, field);
    return json_is_number(number) ? json_number_value(number) : NAN;
}

struct figure field_time(const json_t *object, const char *field)
{
    struct figure out = {"-"};
    time_t seconds = (time_t)json_integer_value(json_object_get(object, field));
    struct tm date;
    if (seconds > 0 && gmtime_r(&seconds, &date))
        strftime(out.text, sizeof out.text, "%F %R", &date);
    return out;
}

size_t count_in_state(const json_t *array, const char *state)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(array); i++)
        count += field_is(json_array_get(array, i), "state", state);
    return count;
}

bool peer_is_multipath(const json_t *peer)
{
    return strcmp(field_text(peer, "multipath", "failover"), "failover") != 0;
}

bool peer_is_connected(const json_t *peer)
{
    return field_is(peer, "state", "up") || field_is(peer, "state", "stalled");
}

double peer_active_number(const json_t *peer, const char *field, double (*combine)(double, double))
{
    const json_t *paths = json_object_get(peer, "paths");
    double number = NAN;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        if (field_is(json_array_get(paths, i), "state", "active"))
            number = combine(number, field_number(json_array_get(paths, i), field));
    }
    return number;
}

double sum_of_known(double a, double b)
{
    return isnan(a) ? b : isnan(b) ? a : a + b;
}

static size_t rank(const json_t *path)
{
    static const char *const states[] = {"active", "standby", "probing"};
    size_t i = 0;
    while (i < COUNT_OF(states) && !field_is(path, "state", states[i]))
        i++;
    return i;
}

bool path_outranks(const json_t *path, const json_t *other)
{
    return !other || rank(path) < rank(other);
}
