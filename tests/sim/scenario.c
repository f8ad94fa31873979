/* Runs a scenario, and measures it. */
#include "scenario.h"

#include <stdarg.h>

enum {
    TUNNEL_MTU = 1400, /* the daemon's default */
    UDP_SIZE = 1280,
    TICK_MS = 100,
    WARM_UP_SECONDS = 10,
    RIVAL_LEAD_SECONDS = 5,
    DRAIN_SECONDS = 10,
};

struct run {
    const struct scenario *scenario;
    struct world *world;
    struct traffic_route route;
    struct tcp_flow *flows[SCENARIO_FLOWS_MAX], *rival;
    size_t flow_count;
    struct datagram_flow *ping, *datagrams;
};

/* Counts that only grow. */
struct totals {
    double bytes, rival_bytes, capacity, offered, dropped;
    double on_links[LINK_COUNT];
};

void scenario_shape(struct scenario *scenario, const char *format, ...)
{
    char added[SCENARIO_SETTINGS_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(added, sizeof added, format, arguments);
    va_end(arguments);
    size_t used = strlen(scenario->link), room = sizeof scenario->link - used;
    if ((size_t)snprintf(scenario->link + used, room, "%s%s", used > 0 ? " " : "", added) >= room)
        ck_abort_msg("the link's settings are too long");
}

/* The tunnel connects over the links' delays alone. It has nothing to learn before the flows start,
 * and the sizes of signatures, which no seed decides, do not move anything in time. */
static struct world *connect_world(const struct scenario *scenario)
{
    struct world *world =
        world_new((struct world_options){.seed = scenario->seed,
                                         .mtu = TUNNEL_MTU,
                                         .multipath = scenario->multipath,
                                         .server_clock_offset = scenario->server_clock_offset,
                                         .server_clock_ppm = scenario->server_clock_ppm});
    const char *const links[] = {scenario->link, scenario->others[0], scenario->others[1]};
    size_t count = 1;
    while (count < LINK_COUNT && links[count][0] != '\0')
        count++;
    for (size_t i = 0; i < count; i++) {
        world->links[i].present = true;
        world->links[i].metered = false;
        world->links[i].behind_cable = i > 0 && scenario->others_share_link;
        world_shape(world, i, links[i]);
        world_shape(world, i, "rate=0 police=0 loss=0 burst=0 outage=0 stall=0");
    }
    world_run(world, WARM_UP_SECONDS * SECOND);
    if (world_client_view(world).state != PEER_UP)
        ck_abort_msg("seed %ju: the tunnel did not come up", (uintmax_t)scenario->seed);
    for (size_t i = 0; i < count; i++)
        world_shape(world, i, links[i]);
    return world;
}

static void start_load(struct run *run)
{
    const struct scenario *scenario = run->scenario;
    if (scenario->load == LOAD_UDP)
        run->datagrams = udp_flow_start(run->world, run->route, scenario->udp_mbit_s, UDP_SIZE);
    else if (scenario->load == LOAD_CALL || scenario->with_call)
        run->datagrams = call_flow_start(run->world, run->route);
    if (scenario->load == LOAD_TCP)
        run->flow_count = MIN(scenario->tcp_flows ?: 1, (size_t)SCENARIO_FLOWS_MAX);
    for (size_t i = 0; i < run->flow_count; i++)
        run->flows[i] = tcp_flow_start(run->world, run->route, scenario->tcp);
}

static void start_rival(struct run *run)
{
    struct traffic_route route = {.direction = run->route.direction, .outside = true};
    run->rival = tcp_flow_start(run->world, route, (struct tcp_options){0});
}

static void start_flows(struct run *run)
{
    if (run->scenario->rival == RIVAL_BEFORE) {
        start_rival(run);
        world_run(run->world, RIVAL_LEAD_SECONDS * SECOND);
    }
    start_load(run);
    if (run->scenario->rival == RIVAL_AFTER) {
        world_run(run->world, RIVAL_LEAD_SECONDS * SECOND);
        start_rival(run);
    }
    struct traffic_route route = {.direction = UP, .outside = run->route.outside};
    run->ping = ping_flow_start(run->world, route, TICK_MS * MILLISECOND);
}

/* The slowest pings count too, so they get time to come back. */
static void stop_flows(struct run *run)
{
    for (size_t i = 0; i < run->flow_count; i++)
        tcp_flow_stop(run->flows[i]);
    if (run->rival)
        tcp_flow_stop(run->rival);
    if (run->datagrams)
        datagram_flow_stop(run->datagrams);
    datagram_flow_stop(run->ping);
    world_run(run->world, DRAIN_SECONDS * SECOND);
}

static struct totals totals_of(const struct run *run, double capacity)
{
    const struct link_counters *link =
        &run->world->links[CABLE].models[run->route.direction].counters;
    struct totals totals = {.capacity = capacity,
                            .offered = (double)link->packets,
                            .dropped = (double)(link->overflowed + link->policed)};
    for (size_t i = 0; i < LINK_COUNT; i++)
        totals.on_links[i] = (double)run->world->links[i].directions[run->route.direction].bytes;
    for (size_t i = 0; i < run->flow_count; i++)
        totals.bytes += (double)tcp_flow_report(run->flows[i]).bytes;
    if (run->flow_count == 0)
        totals.bytes = (double)datagram_flow_bytes(run->datagrams);
    if (run->rival)
        totals.rival_bytes = (double)tcp_flow_report(run->rival).bytes;
    return totals;
}

/* Runs the world, and returns the bytes that its links could have carried. */
static double tick(const struct run *run, usec_t duration)
{
    struct world *world = run->world;
    double capacity = 0;
    for (const struct link *link = world->links; link < world->links + LINK_COUNT; link++) {
        if (!link->shaped || link->behind_cable)
            continue;
        const struct link_model *model = &link->models[run->route.direction];
        double bytes = link_model_capacity(model, world->now, world->now + duration);
        capacity = run->scenario->multipath == MULTIPATH_FAILOVER ? MAX(capacity, bytes)
                                                                  : capacity + bytes;
    }
    world_run(world, duration);
    return capacity;
}

static double mbit_s(double bytes, usec_t duration)
{
    return 8 * bytes / (double)duration;
}

static void print_tick(const struct run *run, usec_t at, struct totals before, struct totals after)
{
    const usec_t length = TICK_MS * MILLISECOND;
    FILE *file = run->scenario->series;
    struct world *world = run->world;
    struct link_model *model = &world->links[CABLE].models[run->route.direction];
    struct tcp_report tcp = run->flows[0] ? tcp_flow_report(run->flows[0]) : (struct tcp_report){0};
    if (at == 0)
        fprintf(file,
                "# %s\n#    s capacity  goodput    rival queue_kB queue_ms dropped    cwnd "
                "srtt_ms resent ping_ms link  sent on each\n",
                run->route.outside ? "direct" : "tunnel");
    fprintf(file, "%6.1f %8.2f %8.2f %8.2f %8.1f %8.1f %7.0f %7.0f %7.1f %6ju %7.1f %4zu",
            milliseconds(at + length) / 1000, mbit_s(after.capacity - before.capacity, length),
            mbit_s(after.bytes - before.bytes, length),
            mbit_s(after.rival_bytes - before.rival_bytes, length),
            (double)link_model_queued_bytes(model, world->now) / 1000,
            milliseconds(link_model_queue_delay(model, world->now)), after.dropped - before.dropped,
            tcp.cwnd, milliseconds(tcp.smoothed_rtt), (uintmax_t)tcp.retransmissions,
            milliseconds(datagram_flow_last_delay(run->ping)), world_active_link(world));
    for (size_t i = 0; i < LINK_COUNT && world->links[i].present; i++)
        fprintf(file, " %6.2f", mbit_s(after.on_links[i] - before.on_links[i], length));
    fputc('\n', file);
}

static struct scenario_measures measure(const struct run *run)
{
    const struct scenario *scenario = run->scenario;
    const char *change = scenario->change;
    struct totals first = totals_of(run, 0), last = first;
    usec_t at = 0;
    for (; at < scenario->duration; at += TICK_MS * MILLISECOND) {
        if (change && at >= scenario->change_at) {
            world_shape(run->world, CABLE, change);
            change = NULL;
        }
        struct totals before = last;
        last = totals_of(run, before.capacity + tick(run, TICK_MS * MILLISECOND));
        if (scenario->series)
            print_tick(run, at, before, last);
    }
    double bytes = last.bytes - first.bytes, rival_bytes = last.rival_bytes - first.rival_bytes;
    return (struct scenario_measures){.goodput_mbit_s = mbit_s(bytes, at),
                                      .capacity_mbit_s = mbit_s(last.capacity, at),
                                      .rival_share = rival_bytes / MAX(bytes + rival_bytes, 1),
                                      .dropped_share = (last.dropped - first.dropped) /
                                                       MAX(last.offered - first.offered, 1),
                                      .final_link = world_active_link(run->world)};
}

struct scenario_measures scenario_measure(const struct scenario *scenario, bool tunnel)
{
    struct run run = {.scenario = scenario,
                      .world = connect_world(scenario),
                      .route = {.direction = scenario->direction, .outside = !tunnel}};
    start_flows(&run);
    struct scenario_measures measures = measure(&run);
    stop_flows(&run);
    measures.ping = datagram_flow_report(run.ping);
    if (run.flows[0])
        measures.tcp = tcp_flow_report(run.flows[0]);
    if (run.datagrams)
        measures.datagrams = datagram_flow_report(run.datagrams);
    world_free(run.world);
    return measures;
}

struct scenario_result scenario_run(struct scenario scenario)
{
    struct scenario_result result = {.tunnel = scenario_measure(&scenario, true)};
    bool bonded = scenario.multipath != MULTIPATH_FAILOVER;
    if (bonded) {
        if (scenario.best_link > 0)
            memcpy(scenario.link, scenario.others[scenario.best_link - 1], sizeof scenario.link);
        scenario.others[0][0] = '\0';
        scenario.multipath = MULTIPATH_FAILOVER;
    }
    result.direct = scenario_measure(&scenario, bonded);
    return result;
}
