/* The kinds of link that the tunnel is measured on: some fixed, and some drawn from a seed. */
#include "../link/prng.h"
#include "scenario.h"

#include <glob.h>

struct bounds {
    double least, most;
};

/* A rate, a round trip in ms, and a buffer in bandwidth-delay products. */
struct path_bounds {
    struct bounds mbit_s, rtt_ms, buffer_bdp;
};

static const struct path_bounds ordinary = {{2, 100}, {10, 150}, {0.5, 8}};

static double draw(uint64_t *random, struct bounds bounds)
{
    return prng_log_uniform(random, bounds.least, bounds.most);
}

/* One draw a call: C leaves open the order in which arguments are evaluated. */
static double draw_setting(struct scenario *scenario, uint64_t *random, const char *name,
                           double least, double most)
{
    double value = prng_log_uniform(random, least, most);
    scenario_shape(scenario, "%s=%.*f", name, value < 1 ? 2 : value < 100 ? 1 : 0, value);
    return value;
}

/* Returns the rate. No buffer is smaller than four packets. */
static double draw_path(struct scenario *scenario, uint64_t *random, struct path_bounds bounds)
{
    double mbit_s = draw_setting(scenario, random, "rate", bounds.mbit_s.least, bounds.mbit_s.most);
    double rtt_ms = 2 * draw_setting(scenario, random, "delay", bounds.rtt_ms.least / 2,
                                     bounds.rtt_ms.most / 2);
    double buffer = draw(random, bounds.buffer_bdp) * mbit_s * 125 * rtt_ms;
    scenario_shape(scenario, "buffer=%.0f", MAX(buffer, 4 * 1500));
    return mbit_s;
}

#define FAMILY(name)                                                                               \
    static void name(struct scenario *scenario, __attribute__((unused)) uint64_t *random,          \
                     __attribute__((unused)) const char *traces)

FAMILY(rival_before)
{
    scenario->rival = RIVAL_BEFORE;
}

FAMILY(rival_after)
{
    scenario->rival = RIVAL_AFTER;
}

FAMILY(call)
{
    scenario->load = LOAD_CALL;
}

static const char first_of_unequal[] = "rate=50 delay=10 buffer=250000";
static const char second_of_unequal[] = "rate=30 delay=40 buffer=400000";

FAMILY(unequal)
{
    snprintf(scenario->others[0], sizeof scenario->others[0], "%s", second_of_unequal);
    scenario->change = "rate=0.5";
    scenario->change_at = 10 * SECOND;
}

FAMILY(cellular)
{
    scenario_shape(scenario, "down-trace=%s/TMobile-LTE-driving.down", traces);
    scenario_shape(scenario, "up-trace=%s/ATT-LTE-driving-2016.up", traces);
}

/* Returns how many there are to choose from. */
static size_t choose_trace(struct scenario *scenario, const char *traces, const char *direction,
                           uint64_t choice)
{
    char pattern[SCENARIO_SETTINGS_MAX];
    snprintf(pattern, sizeof pattern, "%s/*.%s", traces, direction);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        ck_abort_msg("no trace matches %s", pattern);
    size_t count = found.gl_pathc;
    scenario_shape(scenario, "%s-trace=%s", direction, found.gl_pathv[choice % count]);
    globfree(&found);
    return count;
}

FAMILY(recorded)
{
    size_t count = choose_trace(scenario, traces, "down", scenario->seed);
    choose_trace(scenario, traces, "up", scenario->seed + scenario->seed / count);
    draw_setting(scenario, random, "delay", 15, 50);
    draw_setting(scenario, random, "buffer", 150e3, 2e6);
}

FAMILY(steady)
{
    draw_path(scenario, random, (struct path_bounds){{0.5, 200}, {5, 300}, {0.1, 20}});
}

FAMILY(shallow)
{
    draw_path(scenario, random, (struct path_bounds){{5, 200}, {10, 150}, {0.02, 0.25}});
}

FAMILY(policer)
{
    double mbit_s =
        draw_path(scenario, random, (struct path_bounds){{20, 200}, {10, 150}, {0.5, 4}});
    draw_setting(scenario, random, "police", mbit_s / 20, mbit_s / 2);
    draw_setting(scenario, random, "police-burst", 15e3, 1e6);
}

FAMILY(random_loss)
{
    draw_path(scenario, random, ordinary);
    draw_setting(scenario, random, "loss", 0.1, 10);
}

FAMILY(burst_loss)
{
    draw_path(scenario, random, ordinary);
    draw_setting(scenario, random, "burst", 0.3, 5);
    draw_setting(scenario, random, "burst-length", 3, 100);
    draw_setting(scenario, random, "burst-loss", 30, 100);
}

FAMILY(jitter)
{
    draw_path(scenario, random, ordinary);
    draw_setting(scenario, random, "jitter", 2, 60);
}

FAMILY(reordering)
{
    draw_path(scenario, random, ordinary);
    draw_setting(scenario, random, "reorder", 0.1, 10);
    draw_setting(scenario, random, "reorder-delay", 1, 30);
}

FAMILY(fading)
{
    draw_setting(scenario, random, "fade", 5, 150);
    draw_setting(scenario, random, "fade-range", 10, 50);
    draw_setting(scenario, random, "fade-pace", 300, 5000);
    draw_setting(scenario, random, "fade-stall", 200, 2000);
    draw_setting(scenario, random, "delay", 5, 50);
    draw_setting(scenario, random, "buffer", 150e3, 2e6);
}

FAMILY(outages)
{
    draw_path(scenario, random, ordinary);
    bool stalls = scenario->seed % 2;
    draw_setting(scenario, random, stalls ? "stall" : "outage", 100, 2000);
    draw_setting(scenario, random, stalls ? "stall-after" : "outage-after", 2000, 8000);
    draw_setting(scenario, random, stalls ? "stall-every" : "outage-every", 5000, 15000);
}

FAMILY(rival)
{
    draw_path(scenario, random, ordinary);
    scenario->rival = scenario->seed % 2 ? RIVAL_BEFORE : RIVAL_AFTER;
}

FAMILY(geostationary)
{
    draw_path(scenario, random, (struct path_bounds){{2, 50}, {560, 700}, {0.25, 2}});
    scenario->duration = MINUTE;
}

/* The dish changes satellites every 15 s, with a short outage and a new delay. */
FAMILY(low_orbit)
{
    draw_path(scenario, random, (struct path_bounds){{10, 150}, {20, 50}, {1, 8}});
    draw_setting(scenario, random, "step", 5, 25);
    draw_setting(scenario, random, "jitter", 2, 10);
    draw_setting(scenario, random, "loss", 0.02, 0.5);
    draw_setting(scenario, random, "outage", 20, 200);
    scenario_shape(scenario, "outage-after=5000 outage-every=15000");
}

FAMILY(gigabit)
{
    draw_setting(scenario, random, "queue", 25, 200);
    scenario->tcp.receive_window = 32000000;
    scenario->duration = 8 * SECOND;
}

FAMILY(drift)
{
    draw_path(scenario, random, (struct path_bounds){{2, 20}, {10, 150}, {2, 20}});
    scenario->server_clock_ppm =
        (scenario->seed % 2 ? 1 : -1) * draw(random, (struct bounds){20, 500});
    scenario->server_clock_offset = (int64_t)(prng_uniform(random, -0.5, 100) * (double)HOUR);
    scenario->duration = 2 * MINUTE;
}

/* Makes the link so far one of the others in a bond, so that the first can be drawn anew. */
static void bond_link(struct scenario *scenario)
{
    scenario->multipath = MULTIPATH_BOND;
    scenario_shape(scenario, "seed=%u",
                   (uint32_t)scenario->seed + (scenario->others[0][0] ? 2U << 20 : 1U << 20));
    memcpy(scenario->others[1], scenario->others[0], sizeof scenario->link);
    memcpy(scenario->others[0], scenario->link, sizeof scenario->link);
    scenario->link[0] = '\0';
}

FAMILY(bond_unequal)
{
    scenario_shape(scenario, "%s", second_of_unequal);
    bond_link(scenario);
    scenario_shape(scenario, "%s", first_of_unequal);
}

FAMILY(bond_three)
{
    for (int delay = 30; delay >= 20; delay -= 5) {
        scenario_shape(scenario, "rate=5 delay=%d buffer=250000", delay);
        if (delay > 20)
            bond_link(scenario);
    }
}

FAMILY(bond_drive)
{
    scenario_shape(scenario, "delay=20 buffer=1000000 down-trace=%s/Verizon-LTE-short.down",
                   traces);
    scenario_shape(scenario, "up-trace=%s/Verizon-LTE-short.up", traces);
    bond_link(scenario);
    scenario_shape(scenario, "delay=30 buffer=1000000");
    cellular(scenario, random, traces);
}

FAMILY(bond_fading)
{
    fading(scenario, random, traces);
    bond_link(scenario);
    fading(scenario, random, traces);
}

FAMILY(bond_steady)
{
    for (uint64_t others = 1 + scenario->seed % 2; others > 0; others--) {
        draw_path(scenario, random, ordinary);
        bond_link(scenario);
    }
    draw_path(scenario, random, ordinary);
}

/* It is slow, late, lossy or stalling, or the first three at once. */
static void draw_bad_link(struct scenario *scenario, uint64_t *random)
{
    uint64_t flaw = scenario->seed / 2 % 5;
    bool slow = flaw == 0 || flaw == 4, late = flaw == 1 || flaw == 4;
    draw_path(scenario, random,
              (struct path_bounds){slow ? (struct bounds){0.1, 2} : (struct bounds){2, 80},
                                   late ? (struct bounds){200, 700} : (struct bounds){10, 100},
                                   {0.5, 20}});
    if (flaw == 2 || flaw == 4)
        draw_setting(scenario, random, "loss", 3, 30);
    if (flaw == 3) {
        draw_setting(scenario, random, scenario->seed / 10 % 2 ? "outage" : "stall", 200, 1500);
        draw_setting(scenario, random, scenario->seed / 10 % 2 ? "outage-every" : "stall-every",
                     2000, 5000);
    }
}

FAMILY(bond_bad)
{
    scenario->best_link = scenario->seed % 2;
    for (size_t link = 2; link-- > 0;) {
        if (link == scenario->best_link)
            draw_path(scenario, random, (struct path_bounds){{20, 80}, {10, 80}, {1, 8}});
        else
            draw_bad_link(scenario, random);
        if (link > 0)
            bond_link(scenario);
    }
}

FAMILY(bond_shared)
{
    bond_link(scenario);
    scenario->others_share_link = true;
    draw_path(scenario, random, ordinary);
}

FAMILY(bond_shared_rival)
{
    bond_shared(scenario, random, traces);
    scenario->rival = scenario->seed % 2 ? RIVAL_BEFORE : RIVAL_AFTER;
}

static const char bloated[] = "rate=20 delay=20 buffer=1000000";

const struct scenario_family scenario_families[] = {
    {"bloated", "20 Mbit/s, 40 ms, a buffer of 1 MB", bloated, .seeds_max = 1},
    {"rival-before", "that, with a rival that starts first", bloated, rival_before, .seeds_max = 1},
    {"rival-after", "that, with a rival that starts later", bloated, rival_after, .seeds_max = 1},
    {"lossy", "50 Mbit/s, 50 ms, 2% lost", "rate=50 delay=25 buffer=300000 loss=2", .seeds_max = 5},
    {"call", "a call, 8% lost", "rate=20 delay=20 loss=8", call, .seeds_max = 5},
    {"unequal", "50 Mbit/s that fall to 0.5, beside 30", first_of_unequal, unequal, .seeds_max = 1},
    {"cellular", "two recordings of LTE, 60 ms, 1 MB", "delay=30 buffer=1000000", cellular,
     .seeds_max = 1, .needs_traces = true},
    {"recorded", "pairs of traces, *.down and *.up", .complete = recorded, .needs_traces = true},
    {"steady", "0.5 to 200 Mbit/s, 5 to 300 ms, 0.1 to 20 BDP", .complete = steady},
    {"shallow", "buffers of 0.02 to 0.25 BDP", .complete = shallow},
    {"policer", "a token bucket far below the link's rate", .complete = policer},
    {"random-loss", "0.1 to 10% lost", .complete = random_loss},
    {"burst-loss", "bursts of 3 to 100 ms", .complete = burst_loss},
    {"jitter", "2 to 60 ms each way, in order", .complete = jitter},
    {"reordering", "0.1 to 10% are 1 to 30 ms late", .complete = reordering},
    {"fading", "a rate that wanders, fades and stalls", .complete = fading},
    {"outages", "stalls or outages of up to 2 s", .complete = outages},
    {"rival", "a CUBIC flow in the same buffer", .complete = rival},
    {"geostationary", "about 600 ms, for a minute", .complete = geostationary},
    {"low-orbit", "steps in delay, with short outages", .complete = low_orbit},
    {"gigabit", "1 Gbit/s, 100 ms, for 8 s", "rate=1000 delay=50", gigabit, .seeds_max = 2},
    {"drift", "clocks 20 to 500 ppm apart, for two minutes", .complete = drift},
    {"bond-unequal", "50 Mbit/s, 20 ms and 30 Mbit/s, 80 ms", .complete = bond_unequal,
     .seeds_max = 1},
    {"bond-three", "three links of 5 Mbit/s, with deep buffers", .complete = bond_three,
     .seeds_max = 1},
    {"bond-drive", "recordings of two LTE links", .complete = bond_drive, .seeds_max = 1,
     .needs_traces = true},
    {"bond-fading", "two links of the family fading", .complete = bond_fading},
    {"bond-steady", "two or three steady links", .complete = bond_steady},
    {"bond-bad", "a good link beside a slow, late, lossy or stalling one", .complete = bond_bad},
    {"bond-shared", "two links through one bottleneck", .complete = bond_shared},
    {"bond-rival", "that, with a CUBIC flow in the same buffer", .complete = bond_shared_rival},
    {"custom", "only what --link says", .link = NULL},
    {0},
};

const struct scenario_family *scenario_family_named(const char *name)
{
    for (const struct scenario_family *family = scenario_families; family->name; family++)
        if (strcmp(family->name, name) == 0)
            return family;
    return NULL;
}

struct scenario scenario_named(const char *family, uint64_t seed, const char *traces)
{
    const struct scenario_family *found = scenario_family_named(family);
    if (!found || (found->needs_traces && !traces))
        ck_abort_msg("%s: no such family, or it needs traces", family);
    struct scenario scenario = {.seed = seed, .duration = 30 * SECOND, .direction = DOWN};
    uint64_t random = seed;
    for (const char *letter = family; *letter; letter++)
        random = prng_derive(random, (uint8_t)*letter);
    if (found->link)
        scenario_shape(&scenario, "%s", found->link);
    if (found->complete)
        found->complete(&scenario, &random, traces);
    scenario_shape(&scenario, "seed=%u", (uint32_t)seed); /* so that lab-link can take the text */
    return scenario;
}
