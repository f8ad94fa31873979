/* Writes the leak filter's rules, in either of two tables. */
#include "dtlsvpn/host/firewall/leak_filter.h"

#include "dtlsvpn/host/firewall/nftables.h"
#include "nftables_json.h"

#include <ctype.h>
#include <stdlib.h>

#define LEAK_FILTER "dtlsvpn-fence"
#define KILL_SWITCH "dtlsvpn-kill-switch"

/* Empty chains, whose names say how long the kill switch lasts and whose it is. */
#define AUTO_CHAIN    "until-clean-stop"
#define PROFILE_CHAIN "profile-"

struct leak_filter {
    struct nftables *session;
    json_t *kill_switch; /* its listing */
};

/* What a link needs to keep its addresses and find its neighbours: DHCP, DHCPv6, neighbour
 * discovery, and the multicast reports without which a switch withholds that. ARP is not IP. */
static const char link_rules[] =
    "meta nfproto ipv4 udp sport 68 udp dport 67 accept\n"
    "ip6 saddr fe80::/10 udp sport 546 udp dport 547 accept\n"
    "ip6 hoplimit 255 icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } "
    "accept\n"
    "ip6 daddr ff02::/16 icmpv6 type { mld-listener-report, mld-listener-done, "
    "mld2-listener-report } accept\n";

/* Beside its own addresses, a local network may be sent what no router passes on to the world. */
static const char local_rules[] =
    "ip daddr { 169.254.0.0/16, 224.0.0.0/24, 239.0.0.0/8, 255.255.255.255 } accept\n"
    "ip6 daddr { fe80::/10, ff02::/16, ff05::/16 } accept\n";

/* The first two chains tell the sender at once. The last checks again, after any NAT or
 * firewall mark has sent a packet another way. */
static const char hooks[] =
    "chain refuse { meta l4proto tcp reject with tcp reset\n"
    "reject with icmpx admin-prohibited\n}\n"
    "chain output { type filter hook output priority filter; policy drop\n"
    "jump own\njump anyone\ngoto refuse\n}\n"
    "chain forward { type filter hook forward priority filter; policy drop\n"
    "jump anyone\ngoto refuse\n}\n"
    "chain leaving { type filter hook postrouting priority 300; policy drop\n"
    "jump own\njump anyone\n}\n";

static void write_chains(FILE *out, const struct leak_filter_plan *plan)
{
    fprintf(out, "chain local {\n%s}\n", local_rules);
    fprintf(out, "chain own {\nmeta mark %d accept\noif lo accept\n%s}\n", LEAK_FILTER_MARK,
            link_rules);
    fputs("chain anyone {\n", out);
    if (plan->tunnel_index != 0)
        fprintf(out, "oif %u accept\n", plan->tunnel_index);
    for (size_t i = 0; i < plan->local_networks->network_count; i++) {
        const struct local_network *local = &plan->local_networks->networks[i];
        fprintf(out, "oif %u ", local->index);
        nftables_write_destination(out, &local->network);
        fprintf(out, "accept\noif %u jump local\n", local->index);
    }
    fprintf(out, "}\n%s}\n", hooks);
}

static void write_leak_filter(FILE *out, const void *plan)
{
    nftables_begin_table(out, LEAK_FILTER, true);
    write_chains(out, plan);
}

static void write_kill_switch(FILE *out, const void *context)
{
    const struct leak_filter_plan *plan = context;
    nftables_begin_table(out, KILL_SWITCH, false);
    if (plan->kill_switch == KILL_SWITCH_AUTO)
        fputs("chain " AUTO_CHAIN " {\n}\n", out);
    fprintf(out, "chain " PROFILE_CHAIN "%s {\n}\n", plan->profile.name);
    write_chains(out, plan);
}

static json_t *list_kill_switch(void)
{
    struct error ignored;
    return nftables_list("list table inet " KILL_SWITCH, &ignored);
}

struct leak_filter_profile leak_filter_profile_of(const char *file)
{
    const char *slash = strrchr(file, '/');
    const char *name = slash ? slash + 1 : file;
    const char *suffix = strrchr(name, '.');
    size_t size = suffix && strcmp(suffix, ".conf") == 0 ? (size_t)(suffix - name) : strlen(name);
    struct leak_filter_profile profile = {""};
    for (size_t i = 0; i < MIN(size, sizeof profile.name - 1); i++)
        profile.name[i] = isalnum((unsigned char)name[i]) || name[i] == '-' ? name[i] : '_';
    return profile;
}

struct leak_filter *leak_filter_claim(struct error *error)
{
    struct leak_filter *leak_filter = calloc(1, sizeof *leak_filter);
    if (!leak_filter) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    leak_filter->session = nftables_open(error);
    if (leak_filter->session && nftables_do(leak_filter->session,
                                            "create table inet " LEAK_FILTER " { flags owner; }\n"
                                            "add chain inet " LEAK_FILTER " own",
                                            error))
        return leak_filter;
    leak_filter_release(leak_filter);
    struct leak_filter_state state;
    struct error ignored;
    if (leak_filter_inspect(&state, &ignored) && state.claimed)
        error_set(error, EXIT_FAILURE,
                  "another daemon has a full tunnel or a kill switch on this host; stop it first");
    else
        error_prefix(error, "a full tunnel or a kill switch needs the nftables of Linux 5.13");
    return NULL;
}

bool leak_filter_set(struct leak_filter *leak_filter, const struct leak_filter_plan *plan,
                     struct error *error)
{
    return nftables_compose(leak_filter->session, write_leak_filter, plan, error);
}

bool leak_filter_set_kill_switch(struct leak_filter *leak_filter,
                                 const struct leak_filter_plan *plan, struct error *error)
{
    if (!nftables_compose(leak_filter->session, write_kill_switch, plan, error))
        return false;
    json_decref(leak_filter->kill_switch);
    leak_filter->kill_switch = list_kill_switch();
    return true;
}

bool leak_filter_set_kill_switch_alone(const struct leak_filter_plan *plan, struct error *error)
{
    struct nftables *session = nftables_open(error);
    bool done = session && nftables_compose(session, write_kill_switch, plan, error);
    nftables_close(session);
    return done;
}

bool leak_filter_kill_switch_is_intact(const struct leak_filter *leak_filter)
{
    json_t *listing = list_kill_switch();
    bool intact = json_equal(listing, leak_filter->kill_switch);
    json_decref(listing);
    return intact;
}

void leak_filter_release(struct leak_filter *leak_filter)
{
    if (!leak_filter)
        return;
    nftables_close(leak_filter->session);
    json_decref(leak_filter->kill_switch);
    free(leak_filter);
}

static void inspect_kill_switch(struct leak_filter_state *state, const char *chain)
{
    if (strcmp(chain, AUTO_CHAIN) == 0)
        state->kill_switch = KILL_SWITCH_AUTO;
    else if (state->kill_switch == KILL_SWITCH_OFF)
        state->kill_switch = KILL_SWITCH_ON;
    if (strncmp(chain, PROFILE_CHAIN, strlen(PROFILE_CHAIN)) == 0)
        state->profile = leak_filter_profile_of(chain + strlen(PROFILE_CHAIN));
}

/* By their chains: libnftables 1.0.6 uses freed memory to list an owned table. */
bool leak_filter_inspect(struct leak_filter_state *state, struct error *error)
{
    *state = (struct leak_filter_state){0};
    json_t *chains = nftables_list("list chains inet", error);
    if (!chains)
        return false;
    for (size_t i = 0; i < json_array_size(chains); i++) {
        const json_t *chain = json_object_get(json_array_get(chains, i), "chain");
        state->claimed |= listing_equals(chain, "table", LEAK_FILTER);
        if (listing_equals(chain, "table", KILL_SWITCH))
            inspect_kill_switch(state, listing_text(chain, "name"));
    }
    json_decref(chains);
    return true;
}

bool leak_filter_lift_kill_switch(struct error *error)
{
    if (nftables_run("table inet " KILL_SWITCH "; delete table inet " KILL_SWITCH, error))
        return true;
    error_prefix(error, "cannot lift the kill switch");
    return false;
}
