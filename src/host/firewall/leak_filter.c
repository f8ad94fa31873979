/* Keeps the leak filter's rules in two tables. */
#include "dtlsvpn/host/firewall/leak_filter.h"

#include "dtlsvpn/host/firewall/nftables.h"
#include "dtlsvpn/host/firewall/owned_table.h"
#include "leak_filter_rules.h"
#include "nftables_json.h"

#include <ctype.h>
#include <stdlib.h>

#define LEAK_FILTER "dtlsvpn-fence"
#define KILL_SWITCH "dtlsvpn-kill-switch"

/* Empty chains, whose names say how long the kill switch lasts and whose it is. */
#define AUTO_CHAIN    "until-clean-stop"
#define PROFILE_CHAIN "profile-"

struct leak_filter {
    struct owned_table table;
    unsigned copied_revision; /* of the table, as the kill switch has it */
    json_t *kill_switch;      /* its listing */
};

struct labelled_plan {
    const struct leak_filter_plan *plan;
    const struct kill_switch_label *label;
};

static void write_kill_switch(FILE *out, const void *context)
{
    const struct labelled_plan *labelled = context;
    nftables_begin_table(out, KILL_SWITCH, false);
    if (labelled->label->mode == KILL_SWITCH_AUTO)
        fputs("chain " AUTO_CHAIN " {\n}\n", out);
    fprintf(out, "chain " PROFILE_CHAIN "%s {\n}\n", labelled->label->profile.name);
    leak_filter_write_rules(out, labelled->plan);
    fputs("}\n", out);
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
    leak_filter->table.session = nftables_open(error);
    if (leak_filter->table.session &&
        nftables_do(leak_filter->table.session,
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
                     const struct kill_switch_label *label, struct error *error)
{
    return owned_table_set(&leak_filter->table, LEAK_FILTER, leak_filter_write_rules, plan,
                           error) &&
           (label->mode == KILL_SWITCH_OFF ||
            leak_filter->copied_revision == leak_filter->table.revision ||
            leak_filter_set_kill_switch(leak_filter, plan, label, error));
}

bool leak_filter_set_kill_switch(struct leak_filter *leak_filter,
                                 const struct leak_filter_plan *plan,
                                 const struct kill_switch_label *label, struct error *error)
{
    struct nftables *session = nftables_open(error);
    bool done = session && nftables_compose(session, write_kill_switch,
                                            &(struct labelled_plan){plan, label}, error);
    nftables_close(session);
    if (done && leak_filter) {
        leak_filter->copied_revision = leak_filter->table.revision;
        json_decref(leak_filter->kill_switch);
        leak_filter->kill_switch = list_kill_switch();
    }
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
    owned_table_remove(&leak_filter->table);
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
