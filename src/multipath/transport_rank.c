/* Places each TCP route among the UDP paths. */
#include "dtlsvpn/multipath/transport_rank.h"

/* Before each UDP rank there is room for all TCP ones. */
enum { RANK_STEP = PATHS_MAX + 1 };

/* The rank of the first UDP path that the route goes before. A link that leads only to a proxy has
 * no such rank of its own, and goes by its cost alone. */
static unsigned rank_behind(const struct path_spec *route, const struct path_spec *udp,
                            size_t udp_count)
{
    size_t own = 0;
    while (own < udp_count && strcmp(udp[own].link, route->link) != 0)
        own++;
    for (size_t i = 0; i < udp_count; i++)
        if (udp[i].metered && (own < udp_count ? udp[i].rank > udp[own].rank : !route->metered))
            return udp[i].rank;
    return PATHS_MAX;
}

void transport_rank(struct path_spec *specs, size_t udp_count, size_t count)
{
    for (size_t i = udp_count; i < count; i++)
        specs[i].rank += rank_behind(&specs[i], specs, udp_count) * RANK_STEP;
    for (size_t i = 0; i < udp_count; i++)
        specs[i].rank = specs[i].rank * RANK_STEP + PATHS_MAX;
}
