/* Decides, for each IP version, whose forwarding it is, and changes the sysctls.
 *
 * Programs such as Docker read a sysctl to learn whether the host forwards, and protect it only if
 * they are the ones to turn that on. We leave that sysctl at 0, so a 1 there is somebody else's.
 * IPv4 forwards by each link's own switch, and ip_forward stays 0. IPv6 forwards only by the switch
 * of "all", but that of "default" can go back to 0, and any later write to the first sets it. */
#include "dtlsvpn/host/firewall/forwarding.h"

#include "forward_filter.h"
#include "sysctl_backup.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/folder.h"

#include <assert.h>
#include <errno.h>
#include <glob.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdlib.h>
#include <unistd.h>

#define SYSCTL "/proc/sys/net/"

struct version {
    uint16_t number;
    const char *untouched;   /* the "link" whose switch we leave at 0 */
    const char *link_switch; /* which has a link forward while "all" does not */
    const char *bridged;     /* whether the firewall sees bridged frames */
};

static const struct version versions[] = {
    {4, "all", "forwarding", SYSCTL "bridge/bridge-nf-call-iptables"},
    {6, "default", "force_forwarding", SYSCTL "bridge/bridge-nf-call-ip6tables"},
};

/* The forwarding of one IP version. */
struct state {
    const struct version *version;
    struct sysctl_backup backup;
    struct owned_table filter;
    bool is_on;
    bool was_on; /* for this daemon; until the log has said that it no longer is */
};

struct forwarding {
    struct state states[COUNT_OF(versions)];
};

struct sysctl_path {
    char text[96];
};

static struct sysctl_path conf(const struct state *state, const char *link, const char *name)
{
    struct sysctl_path path;
    snprintf(path.text, sizeof path.text, SYSCTL "ipv%u/conf/%.15s/%s", state->version->number,
             link, name);
    return path;
}

typedef bool link_visitor(struct state *state, const char *link, void *context);

/* Visits the real links, until a visit fails. One that has gone meanwhile is no failure. */
static bool each_link(struct state *state, link_visitor *visit, void *context)
{
    char pattern[sizeof SYSCTL "ipv65535/conf/*"];
    snprintf(pattern, sizeof pattern, SYSCTL "ipv%u/conf/*", state->version->number);
    glob_t found = {0};
    bool done = true;
    size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; done && i < count; i++) {
        const char *link = strrchr(found.gl_pathv[i], '/') + 1;
        if (strcmp(link, "all") != 0 && strcmp(link, "default") != 0)
            done = visit(state, link, context) || errno == ENOENT;
    }
    int cause = errno;
    globfree(&found);
    errno = cause;
    return done;
}

/* As it was before us. A link that has come since would have had the default. */
static struct sysctl_value old_value(const struct state *state, const char *link, const char *name)
{
    struct sysctl_value value = sysctl_backup_find(&state->backup, conf(state, link, name).text);
    return value.text[0] != '\0'
               ? value
               : sysctl_backup_find(&state->backup, conf(state, "default", name).text);
}

static bool restore_link(struct state *state, const char *link, void *context)
{
    (void)context;
    sysctl_set(conf(state, link, "forwarding").text, old_value(state, link, "forwarding").text);
    return true;
}

static void discard_backup(struct state *state)
{
    forward_filter_remove_shared(state->version->number);
    sysctl_backup_clear(&state->backup);
}

static void restore(struct state *state)
{
    sysctl_backup_restore(&state->backup);
    each_link(state, restore_link, NULL);
    discard_backup(state);
}

/* Also for an IP version that the host lacks, which leaves nothing to do. */
static bool is_all_on(const struct state *state)
{
    return !sysctl_is(conf(state, "all", "forwarding").text, "0");
}

static bool is_taken_over(const struct state *state)
{
    return sysctl_backup_is_complete(&state->backup) && is_all_on(state) &&
           !sysctl_is(conf(state, state->version->untouched, "forwarding").text, "0");
}

/* Leaves the backup empty unless it tells of forwarding that is on, and ours alone. */
static void reconcile_backup(struct state *state)
{
    if (is_taken_over(state)) {
        log_line("another program has turned on IPv%u forwarding for the whole host; leaving it on",
                 state->version->number);
        discard_backup(state);
    } else if (state->backup.text && !sysctl_backup_is_complete(&state->backup)) {
        restore(state);
    }
}

static bool back_up_link(struct state *state, const char *link, void *context)
{
    (void)context;
    const char *link_switch = state->version->link_switch;
    return sysctl_backup_add(&state->backup, conf(state, link, "forwarding").text) &&
           (strcmp(link_switch, "forwarding") == 0 ||
            sysctl_backup_add(&state->backup, conf(state, link, link_switch).text));
}

/* "all" comes first, since the kernel resets the others with it. */
static bool back_up_sysctls(struct state *state)
{
    return sysctl_backup_add(&state->backup, conf(state, "all", "forwarding").text) &&
           back_up_link(state, "default", NULL) && each_link(state, back_up_link, NULL);
}

static bool used_to_forward(const struct state *state, const char *link)
{
    return strcmp(old_value(state, link, state->version->link_switch).text, "1") == 0;
}

static bool describe_link(struct state *state, const char *link, void *context)
{
    struct forward_filter *filter = context;
    if (used_to_forward(state, link) == filter->links_forward)
        return true;
    if (filter->other_link_count == FORWARD_FILTER_LINKS_MAX) {
        errno = E2BIG;
        return false;
    }
    unsigned index = if_nametoindex(link);
    if (index != 0)
        filter->other_links[filter->other_link_count++] = index;
    return true;
}

static bool set_filter(struct state *state, const struct forwarding_plan *plan, bool host_forwards,
                       struct error *error)
{
    struct forward_filter filter = {.version = state->version->number,
                                    .plan = plan,
                                    .host_forwards = host_forwards,
                                    .links_forward = used_to_forward(state, "default"),
                                    .sees_bridged = sysctl_is(state->version->bridged, "1")};
    if (!host_forwards && !each_link(state, describe_link, &filter))
        return fail(error, "too many links have a forwarding switch of their own");
    if (forward_filter_set(&state->filter, &filter, error))
        return true;
    error_prefix(error, "cannot filter IPv%u forwarding, which takes the nftables of Linux 5.13",
                 filter.version);
    return false;
}

/* With accept_ra at 1, a link that starts to forward loses the routes that routers advertised. */
static bool keep_advertisements(struct state *state, const char *link, void *context)
{
    (void)context;
    struct sysctl_path path = conf(state, link, "accept_ra");
    return !sysctl_is(path.text, "1") || !sysctl_is(conf(state, link, "forwarding").text, "0") ||
           (sysctl_backup_add(&state->backup, path.text) && sysctl_set(path.text, "2"));
}

static bool turn_link_on(struct state *state, const char *link, void *context)
{
    (void)context;
    struct sysctl_path path = conf(state, link, "forwarding");
    if (sysctl_is(path.text, "1"))
        return true;
    /* In IPv6 each new link comes with its switch off. */
    if (state->was_on && sysctl_is(path.text, "0") &&
        (state->version->number == 4 || strcmp(link, "all") == 0)) {
        log_line("another program has turned off IPv%u forwarding; turning it on again for the "
                 "tunnel",
                 state->version->number);
        state->was_on = false;
    }
    return sysctl_set(path.text, "1");
}

static bool turn_on(struct state *state)
{
    struct sysctl_path new_links = conf(state, "default", "forwarding");
    bool done = state->version->number == 4
                    ? sysctl_set(new_links.text, "1")
                    : each_link(state, keep_advertisements, NULL) &&
                          (is_all_on(state) ||
                           (turn_link_on(state, "all", NULL) && sysctl_set(new_links.text, "0")));
    return done && each_link(state, turn_link_on, NULL) &&
           sysctl_backup_mark_complete(&state->backup);
}

static bool cannot_turn_on(const struct state *state, struct error *error)
{
    return fail(error, "cannot turn on IPv%u forwarding: %m; set %s to 1 before the daemon starts",
                state->version->number, conf(state, "all", "forwarding").text);
}

/* Each value is in the backup, and the filter in place, before anything changes. */
static bool acquire_locked(struct state *state, const struct forwarding_plan *plan,
                           struct error *error)
{
    reconcile_backup(state);
    if (!state->backup.text && is_all_on(state))
        return set_filter(state, plan, true, error);
    bool done = (state->backup.text || back_up_sysctls(state) || cannot_turn_on(state, error)) &&
                set_filter(state, plan, false, error) &&
                (turn_on(state) || cannot_turn_on(state, error));
    if (!done)
        reconcile_backup(state);
    return done;
}

static bool acquire(struct state *state, const struct forwarding_plan *plan, struct error *error)
{
    bool locked = folder_make(FOLDER_RUN_STATE, 0755, error) &&
                  (sysctl_backup_lock(&state->backup, true) ||
                   fail(error, "cannot write %s: %m", state->backup.path));
    /* Where the host forwards already, we can do without a backup. */
    if (!locked)
        return !state->backup.is_open && is_all_on(state) && set_filter(state, plan, true, error);
    bool done = acquire_locked(state, plan, error);
    sysctl_backup_unlock(&state->backup);
    return done;
}

/* Where the host forwards by its own choice, its other links' switches are its own affair. */
static bool keep_on(struct state *state, const struct forwarding_plan *plan, struct error *error)
{
    if (!acquire(state, plan, error))
        return false;
    char tunnel[IFNAMSIZ];
    if (state->version->number == 4 && if_indextoname(plan->tunnel_index, tunnel) &&
        is_all_on(state))
        turn_link_on(state, tunnel, NULL); /* needs no backup: it goes with the device */
    return true;
}

static void release(struct state *state)
{
    bool is_ours = false;
    if (sysctl_backup_lock(&state->backup, false)) {
        reconcile_backup(state);
        if (state->backup.text && sysctl_backup_is_last_user(&state->backup))
            restore(state);
        is_ours = state->backup.text != NULL;
        sysctl_backup_close(&state->backup);
    }
    owned_table_remove(&state->filter);
    state->is_on = !is_ours && is_all_on(state);
}

struct forwarding *forwarding_new(void)
{
    struct forwarding *forwarding = calloc(1, sizeof *forwarding);
    for (size_t i = 0; forwarding && i < COUNT_OF(versions); i++) {
        struct state *state = &forwarding->states[i];
        state->version = &versions[i];
        snprintf(state->backup.path, sizeof state->backup.path,
                 FOLDER_RUN_STATE "/forwarding-IPv%u-%llu", versions[i].number,
                 folder_network_namespace());
    }
    return forwarding;
}

bool forwarding_set(struct forwarding *forwarding, const struct forwarding_plan *plan,
                    struct error *error)
{
    const bool wanted[COUNT_OF(versions)] = {plan->ipv4, plan->ipv6};
    bool done = plan->ipv4 || plan->ipv6 || forward_filter_exclude(plan->tunnel_index, error);
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        struct state *state = &forwarding->states[i];
        if (!wanted[i])
            release(state);
        else if (done)
            done = state->is_on = keep_on(state, plan, error);
        state->was_on = wanted[i] && state->is_on;
    }
    return done;
}

bool forwarding_is_on(const struct forwarding *forwarding, uint16_t version)
{
    assert(version == 4 || version == 6);
    return forwarding->states[version == 6].is_on;
}

bool forwarding_is_on_for_host(uint16_t version)
{
    return is_all_on(&(struct state){.version = &versions[version == 6]});
}

void forwarding_free(struct forwarding *forwarding)
{
    for (size_t i = 0; forwarding && i < COUNT_OF(versions); i++)
        release(&forwarding->states[i]);
    free(forwarding);
}

void forwarding_sweep(void)
{
    forwarding_free(forwarding_new());
}

static int watch(unsigned ipv4_group, unsigned ipv6_group)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = 1U << (ipv4_group - 1) | 1U << (ipv6_group - 1)};
    if (fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0)
        return fd;
    close(fd);
    return -1;
}

int forwarding_watch_sysctls(void)
{
    return watch(RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_NETCONF);
}

int forwarding_watch_routes(void)
{
    return watch(RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE);
}
