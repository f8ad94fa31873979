/* Writes the fence's rules, in either of two tables. */
#include "dtlsvpn/host/fence.h"

#include "dtlsvpn/host/nftables.h"
#include "listing.h"

#include <ctype.h>
#include <stdlib.h>

#define FENCE       "dtlsvpn-fence"
#define KILL_SWITCH "dtlsvpn-kill-switch"

/* Empty chains, whose names say how long the kill switch lasts and whose it is. */
#define AUTO_CHAIN    "until-clean-stop"
#define PROFILE_CHAIN "profile-"

struct fence {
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

/* Beside its own addresses, a nearby network may be sent what no router passes on to the world. */
static const char local_rules[] =
    "ip daddr { 169.254.0.0/16, 224.0.0.0/24, 239.0.0.0/8, 255.255.255.255 } accept\n"
    "ip6 daddr { fe80::/10, ff02::/16, ff05::/16 } accept\n";

/* The first two chains tell the sender at once. The last has the final word, after any NAT or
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

static void write_chains(FILE *out, const struct fence_plan *plan)
{
    fprintf(out, "chain local {\n%s}\n", local_rules);
    fprintf(out, "chain own {\nmeta mark %d accept\noif lo accept\n%s}\n", FENCE_MARK, link_rules);
    fputs("chain anyone {\n", out);
    if (plan->tunnel_index != 0)
        fprintf(out, "oif %u accept\n", plan->tunnel_index);
    for (size_t i = 0; i < plan->nearby->network_count; i++) {
        const struct nearby_network *near = &plan->nearby->networks[i];
        fprintf(out, "oif %u ", near->index);
        nftables_write_destination(out, &near->network);
        fprintf(out, "accept\noif %u jump local\n", near->index);
    }
    fprintf(out, "}\n%s}\n", hooks);
}

static void write_fence(FILE *out, const void *plan)
{
    nftables_begin_table(out, FENCE, true);
    write_chains(out, plan);
}

static void write_kill_switch(FILE *out, const void *context)
{
    const struct fence_plan *plan = context;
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

struct fence_profile fence_profile_of(const char *file)
{
    const char *slash = strrchr(file, '/');
    const char *name = slash ? slash + 1 : file;
    const char *suffix = strrchr(name, '.');
    size_t size = suffix && strcmp(suffix, ".conf") == 0 ? (size_t)(suffix - name) : strlen(name);
    struct fence_profile profile = {""};
    for (size_t i = 0; i < MIN(size, sizeof profile.name - 1); i++)
        profile.name[i] = isalnum((unsigned char)name[i]) || name[i] == '-' ? name[i] : '_';
    return profile;
}

struct fence *fence_claim(struct error *error)
{
    struct fence *fence = calloc(1, sizeof *fence);
    if (!fence) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    fence->session = nftables_open(error);
    if (fence->session && nftables_do(fence->session,
                                      "create table inet " FENCE " { flags owner; }\n"
                                      "add chain inet " FENCE " own",
                                      error))
        return fence;
    fence_release(fence);
    struct fence_state state;
    struct error ignored;
    if (fence_inspect(&state, &ignored) && state.claimed)
        error_set(error, EXIT_FAILURE,
                  "another daemon has a full tunnel or a kill switch on this host; stop it first");
    else
        error_prefix(error, "a full tunnel or a kill switch needs the nftables of Linux 5.13");
    return NULL;
}

bool fence_set(struct fence *fence, const struct fence_plan *plan, struct error *error)
{
    return nftables_compose(fence->session, write_fence, plan, error);
}

bool fence_set_kill_switch(struct fence *fence, const struct fence_plan *plan, struct error *error)
{
    if (!nftables_compose(fence->session, write_kill_switch, plan, error))
        return false;
    json_decref(fence->kill_switch);
    fence->kill_switch = list_kill_switch();
    return true;
}

bool fence_set_kill_switch_alone(const struct fence_plan *plan, struct error *error)
{
    struct nftables *session = nftables_open(error);
    bool done = session && nftables_compose(session, write_kill_switch, plan, error);
    nftables_close(session);
    return done;
}

bool fence_kill_switch_is_intact(const struct fence *fence)
{
    json_t *listing = list_kill_switch();
    bool intact = json_equal(listing, fence->kill_switch);
    json_decref(listing);
    return intact;
}

void fence_release(struct fence *fence)
{
    if (!fence)
        return;
    nftables_close(fence->session);
    json_decref(fence->kill_switch);
    free(fence);
}

static void inspect_kill_switch(struct fence_state *state, const char *chain)
{
    if (strcmp(chain, AUTO_CHAIN) == 0)
        state->kill_switch = KILL_SWITCH_AUTO;
    else if (state->kill_switch == KILL_SWITCH_OFF)
        state->kill_switch = KILL_SWITCH_ON;
    if (strncmp(chain, PROFILE_CHAIN, strlen(PROFILE_CHAIN)) == 0)
        state->profile = fence_profile_of(chain + strlen(PROFILE_CHAIN));
}

/* By their chains: libnftables 1.0.6 uses freed memory to list an owned table. */
bool fence_inspect(struct fence_state *state, struct error *error)
{
    *state = (struct fence_state){0};
    json_t *chains = nftables_list("list chains inet", error);
    if (!chains)
        return false;
    for (size_t i = 0; i < json_array_size(chains); i++) {
        const json_t *chain = json_object_get(json_array_get(chains, i), "chain");
        state->claimed |= listing_says(chain, "table", FENCE);
        if (listing_says(chain, "table", KILL_SWITCH))
            inspect_kill_switch(state, listing_text(chain, "name"));
    }
    json_decref(chains);
    return true;
}

bool fence_lift_kill_switch(struct error *error)
{
    if (nftables_run("table inet " KILL_SWITCH "; delete table inet " KILL_SWITCH, error))
        return true;
    error_prefix(error, "cannot lift the kill switch");
    return false;
}
