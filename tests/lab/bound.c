/* lab-bound: the best that any tunnel could do on some links of the model in tests/link. */
#include "../link/link_model.h"
#include "support.h"

#include <math.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-bound [SETTING...] -- LINK...\n"
    "Each LINK is one argument, with the settings of lab-link. Prints JSON:\n"
    "{up, down: {mbit_s, late_percent}}. The first is the IP packets that all the links can carry\n"
    "together, loss aside; null without a limit. The second is the datagrams of a stream that are\n"
    "lost or late although each goes on every link, with no other traffic.\n"
    "\n"
    "  from=S, to=S   the time to judge, since the links were set (0 and 30)\n"
    "  size=BYTES     of the stream's IP packets (188)\n"
    "  rate=N         datagrams a second (50)\n"
    "  deadline=MS    a datagram that takes longer is late (150)\n";

enum { LINKS_MAX = 16 };
enum { UP, DOWN, DIRECTIONS };

struct bound {
    double from, to, size, rate, deadline_ms;
    struct link_model links[LINKS_MAX][DIRECTIONS];
    size_t count;
};

static double capacity_mbit_s(const struct bound *bound, int direction)
{
    usec_t from = from_seconds(bound->from), to = from_seconds(bound->to);
    double bytes = 0;
    for (size_t i = 0; i < bound->count; i++)
        bytes += link_model_capacity(&bound->links[i][direction], from, to);
    return 8 * bytes / (double)(to - from);
}

static double late_percent(struct bound *bound, int direction)
{
    unsigned sent = 0, late = 0;
    for (; bound->from + sent / bound->rate < bound->to; sent++) {
        usec_t now = from_seconds(bound->from + sent / bound->rate), first = NEVER;
        for (size_t i = 0; i < bound->count; i++)
            first = earlier(
                first, link_model_offer(&bound->links[i][direction], (size_t)bound->size, now));
        late += first == NEVER || milliseconds(first - now) > bound->deadline_ms;
    }
    return 100.0 * late / sent;
}

static void direction_print(const char *before, struct bound *bound, int direction)
{
    double mbit_s = capacity_mbit_s(bound, direction);
    printf("%s{\"late_percent\":%.3f,\"mbit_s\":", before, late_percent(bound, direction));
    if (isfinite(mbit_s))
        printf("%.3f}", mbit_s);
    else
        fputs("null}", stdout);
}

static bool bound_parse(struct bound *bound, char *const *words, struct error *error)
{
    const struct setting table[] = {
        {"from", &bound->from, 0, 3600},
        {"to", &bound->to, 0, 3600},
        {"size", &bound->size, 1, UINT16_MAX},
        {"rate", &bound->rate, 1, 1e4},
        {"deadline", &bound->deadline_ms, 0, 86400000},
        {0},
    };
    for (; *words && strcmp(*words, "--") != 0; words++) {
        if (!setting_parse(table, *words, error))
            return false;
    }
    if (from_seconds(bound->to) <= from_seconds(bound->from))
        return fail_usage(error, "to= must be later than from=");
    while (*words && *++words) {
        if (bound->count == LINKS_MAX)
            return fail_usage(error, "more than %d links", LINKS_MAX);
        struct link_model *link = bound->links[bound->count++];
        link_models_init(link, 0);
        if (!link_models_set(link, *words, 0, error))
            return false;
    }
    return bound->count > 0 || fail_usage(error, "name a link after --");
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 2, usage);
    struct bound bound = {.to = 30, .size = 188, .rate = 50, .deadline_ms = 150};
    struct error error;
    bool valid = bound_parse(&bound, argv + 1, &error);
    if (valid) {
        direction_print("{\"up\":", &bound, UP);
        direction_print(",\"down\":", &bound, DOWN);
        puts("}");
    }
    for (size_t i = 0; i < bound.count; i++)
        link_models_free(bound.links[i]);
    return valid ? EXIT_SUCCESS : error_report(&error);
}
