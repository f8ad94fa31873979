/* Every handover, with each of its datagrams, and each pair of them, lost, duplicated or late.
 *
 * The process forks at each datagram, once for each fault, and so does each child until its run has
 * had enough of them. SIM_FAULTS=N sets how many that is: 3 takes hours. */
#include "world.h"

#include <sys/wait.h>
#include <unistd.h>

#define INTERVAL (40 * MILLISECOND)

/* A sanitizer makes forking slow, so it sees every single fault but only a sample of the pairs. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { PAIR_STRIDE = 16 };
#else
enum { PAIR_STRIDE = 1 };
#endif

enum load { UPLOAD = UP, DOWNLOAD = DOWN, BOTH_WAYS, TRAFFIC_COUNT };

/* This process's run. */
static struct {
    const struct scenario *scenario;
    unsigned faults;
    unsigned faults_most;
    unsigned datagrams;
    unsigned branches;
    usec_t agreed_since; /* NEVER while the ends differ */
    bool faults_off;
    bool forked;
    char description[256];
} run;

static void unplug_cable(struct world *world)
{
    world->links[CABLE].carrier = false;
    world_update_paths(world);
}

static void cut_cable(struct world *world)
{
    world_cut(world, CABLE, true);
}

static void cut_cable_upward(struct world *world)
{
    world->links[CABLE].directions[UP].dead = true;
}

static void cut_cable_downward(struct world *world)
{
    world->links[CABLE].directions[DOWN].dead = true;
}

static void rebind_cable(struct world *world)
{
    world_rebind(world, CABLE);
}

static void readdress_cable(struct world *world)
{
    world_readdress(world, CABLE);
}

static void reconnect_router(struct world *world)
{
    world_cut(world, CABLE, true);
    world_run(world, 500 * MILLISECOND);
    world_rebind(world, CABLE);
    world_cut(world, CABLE, false);
}

static void join_wifi_instead(struct world *world)
{
    world->links[CABLE].present = false;
    world->links[WIFI].present = true;
    world_update_paths(world);
}

static void prefer_wifi(struct world *world)
{
    world->links[CABLE].rank = WIFI;
    world->links[WIFI].rank = CABLE;
    run.faults_off = true;
    world_update_paths(world);
    world_run(world, 1590 * MILLISECOND); /* all but the last heartbeat of its evaluation */
    run.faults_off = false;
    world_run(world, 40 * MILLISECOND);
}

static void unplug_cable_then_wifi(struct world *world)
{
    unplug_cable(world);
    world_run(world, 15 * MILLISECOND);
    world->links[WIFI].carrier = false;
    world_update_paths(world);
}

/* The client leaves, and is back before the server has followed. */
static void replug_cable_and_lose_wifi(struct world *world)
{
    unplug_cable(world);
    world_run(world, 15 * MILLISECOND);
    world->links[CABLE].carrier = true;
    world->links[WIFI].carrier = false;
    world_update_paths(world);
}

/* The server is still checking the standby's new address when the client moves there. */
static void unplug_cable_as_wifi_joins(struct world *world)
{
    world->links[WIFI].present = true;
    world_update_paths(world);
    world_run(world, 25 * MILLISECOND);
    unplug_cable(world);
}

static void hand_the_cables_port_to_its_next_socket(struct world *world)
{
    world->links[CABLE].socket = ++world->last_number;
    world_update_paths(world);
}

static const struct scenario {
    const char *name;
    void (*event)(struct world *world);
    unsigned standbys; /* a bit for each link */
    bool forgotten;    /* by their NATs */
    size_t ends_on;
    usec_t gap; /* the longest with no fault, in ms */
} scenarios[] = {
    {"no carrier", unplug_cable, 1 << WIFI, false, WIFI, 100},
    {"no carrier, forgotten Wi-Fi", unplug_cable, 1 << WIFI, true, WIFI, 100},
    {"no carrier, forgotten 3G", unplug_cable, 1 << CELL, true, CELL, 250},
    {"silence", cut_cable, 1 << WIFI, false, WIFI, 300},
    {"silence, forgotten Wi-Fi", cut_cable, 1 << WIFI, true, WIFI, 300},
    {"silence, forgotten 3G", cut_cable, 1 << CELL, true, CELL, 500},
    {"silence upward", cut_cable_upward, 1 << WIFI, true, WIFI, 300},
    {"silence downward", cut_cable_downward, 1 << WIFI, true, WIFI, 300},
    {"the NAT rebinds", rebind_cable, 0, false, CABLE, 200},
    {"the router reconnects", reconnect_router, 0, false, CABLE, 600},
    {"a new address", readdress_cable, 0, false, CABLE, 80},
    {"a new socket on the old port", hand_the_cables_port_to_its_next_socket, 0, false, CABLE, 80},
    {"another link", join_wifi_instead, 0, false, WIFI, 100},
    {"a better link", prefer_wifi, 1 << WIFI, true, WIFI, 100},
    {"two links in turn", unplug_cable_then_wifi, 1 << WIFI | 1 << CELL, true, CELL, 250},
    {"there and back", replug_cable_and_lose_wifi, 1 << WIFI, true, CABLE, 100},
    {"a standby that is being checked", unplug_cable_as_wifi_joins, 0, false, WIFI, 100},
};

static usec_t round_trip(const struct world *world)
{
    return 2 * world->links[run.scenario->ends_on].delay;
}

static bool ends_agree(const struct world *world)
{
    struct peer_view server = world_server_view(world);
    size_t index = world_active_link(world);
    if (index == LINK_COUNT || server.state != PEER_UP || world_client_view(world).state != PEER_UP)
        return false;
    const struct link *link = &world->links[index];
    for (const struct path_view *path = server.paths; path < server.paths + server.path_count;
         path++)
        if (path->state == PATH_ACTIVE && path->flow.remote.port == link->mapping)
            return !link->directions[UP].dead && !link->directions[DOWN].dead;
    return false;
}

static enum fault branch(struct world *world, size_t link, enum direction direction,
                         struct bytes datagram)
{
    static const char *const names[] = {"", "lost", "duplicated", "late"};
    run.datagrams++;
    bool over = run.agreed_since != NEVER && world->now > run.agreed_since + round_trip(world);
    if (over || run.faults_off || run.faults == run.faults_most)
        return DATAGRAM_DELIVERED;
    for (enum fault fault = DATAGRAM_LOST; fault < DATAGRAM_FAULT_COUNT; fault++) {
        if (run.branches++ % PAIR_STRIDE != 0 && run.faults > 0)
            continue;
        pid_t child = fork();
        if (child == 0) {
            size_t used = strlen(run.description);
            snprintf(run.description + used, sizeof run.description - used,
                     "; #%u (%zu bytes %s link %zu) %s", run.datagrams, datagram.size,
                     direction == UP ? "up" : "down", link, names[fault]);
            run.forked = true;
            run.faults++;
            return fault;
        }
        int status;
        if (child < 0 || waitpid(child, &status, 0) != child)
            ck_abort_msg("cannot fork");
        if (status != 0)
            _exit(EXIT_FAILURE); /* the child has said why */
    }
    return DATAGRAM_DELIVERED;
}

/* A fault may cost one timeout, and a second one a doubled timeout. */
static usec_t longest_gap_allowed(const struct world *world)
{
    usec_t timeout = 2 * round_trip(world) + 20 * MILLISECOND;
    return run.scenario->gap * MILLISECOND + ((1U << run.faults) - 1) * timeout;
}

/* While a download still arrives, only the next routine heartbeat finds the way out dead. */
static usec_t time_to_agree(const struct world *world)
{
    const struct link_direction *cable = world->links[CABLE].directions;
    bool hidden = cable[UP].dead && !cable[DOWN].dead && world->streams[UP].interval == 0;
    return longest_gap_allowed(world) + 2 * INTERVAL + (hidden ? 1500 * MILLISECOND : 0);
}

static void require(bool holds, const char *otherwise, const struct world *world)
{
    if (holds)
        return;
    fprintf(stderr, "%s: %s, with a gap of %.0f ms\n", run.description, otherwise,
            milliseconds(world_longest_gap(world)));
    _exit(EXIT_FAILURE);
}

static void watch_handover(struct world *world)
{
    const usec_t tick = 5 * MILLISECOND;
    usec_t began = world->now;
    usec_t tail = 3 * round_trip(world) + 3 * INTERVAL;
    while (run.agreed_since == NEVER || world->now < run.agreed_since + tail) {
        world_run(world, tick);
        bool agree = ends_agree(world);
        require(agree || world->now < began + time_to_agree(world), "the ends do not agree", world);
        run.agreed_since = agree ? earlier(run.agreed_since, world->now) : NEVER;
    }
    for (const struct stream *each = world->streams; each <= &world->streams[DOWN]; each++)
        require(each->interval == 0 || world->now - each->delivered_at <= 2 * INTERVAL,
                "nothing arrives", world);
    require(world_longest_gap(world) <= longest_gap_allowed(world), "too slow", world);
    require(world_client_view(world).counts.handshakes == 1, "it took a handshake", world);
}

START_TEST(both_ends_soon_agree_on_a_working_path_whatever_happens_to_any_two_datagrams)
{
    const struct scenario *scenario = run.scenario = &scenarios[_i / TRAFFIC_COUNT];
    enum load traffic = _i % TRAFFIC_COUNT;
    const char *most = getenv("SIM_FAULTS");
    run.faults_most = most ? (unsigned)strtoul(most, NULL, 10) : traffic == BOTH_WAYS ? 1 : 2;
    run.agreed_since = NEVER;
    snprintf(run.description, sizeof run.description, "%s, %s", scenario->name,
             (const char *[]){"upload", "download", "both ways"}[traffic]);

    struct world *world = world_new((struct world_options){0});
    for (size_t i = WIFI; i < LINK_COUNT; i++)
        world->links[i].present = scenario->standbys >> i & 1;
    ck_assert(world_await_up(world, SECOND));
    world_stream(world, INTERVAL, 188);
    if (traffic != BOTH_WAYS)
        world->streams[traffic == UPLOAD ? DOWN : UP].interval = 0;
    world_run(world, 3 * SECOND);
    for (size_t i = WIFI; i < LINK_COUNT && scenario->forgotten; i++)
        world_rebind(world, i);

    world->fault = branch;
    scenario->event(world);
    watch_handover(world);
    if (run.forked)
        _exit(EXIT_SUCCESS);
    ck_assert_uint_eq(world_active_link(world), scenario->ends_on);
    world->fault = NULL;
    ck_assert_uint_eq(world_drain(world), 0);
    world_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(
        tests, both_ends_soon_agree_on_a_working_path_whatever_happens_to_any_two_datagrams, 0,
        TRAFFIC_COUNT * COUNT_OF(scenarios));
}
