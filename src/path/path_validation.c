/* Claims, challenges and their outcomes. */
#include "dtlsvpn/path/bindings.h"

#include <stdlib.h>
#include <utlist.h>

enum {
    DEFENDER_CHALLENGES = 3,
    UNKNOWN_LINK_MTU = 1500, /* until the client tells its own */
};

#define CHECK_TIME_MIN SECOND /* the new path may be much slower than the old */
#define REFUSAL_FIRST  SECOND
#define REFUSAL_MOST   (30 * SECOND)

/* Unbound addresses go first, so a flood of claims cannot push out a real path. */
static bool is_cheaper(const struct binding *a, const struct binding *b)
{
    bool a_matters = a->bound || (a->check.running && a->check.defending);
    bool b_matters = b->bound || (b->check.running && b->check.defending);
    return a_matters != b_matters ? b_matters : a->path.heard_at < b->path.heard_at;
}

static struct binding *add(struct bindings *bindings, const struct flow *flow, uint16_t path)
{
    size_t count = 0;
    struct binding *binding = NULL;
    for (struct binding *each = bindings->list; each; each = each->next, count++)
        if (each != bindings->active && each != bindings->latest &&
            (!binding || is_cheaper(each, binding)))
            binding = each;
    if (count < BINDINGS_MAX || !binding) {
        binding = calloc(1, sizeof *binding);
        if (!binding)
            return NULL;
        LL_APPEND(bindings->list, binding);
    }
    *binding = (struct binding){.next = binding->next};
    path_init(&binding->path, flow, path, UNKNOWN_LINK_MTU);
    return binding;
}

bool bindings_init(struct bindings *bindings, const struct flow *flow, bool can_verify)
{
    *bindings = (struct bindings){.can_verify = can_verify};
    bindings->active = bindings->latest = add(bindings, flow, 0);
    if (!bindings->active)
        return false;
    bindings->active->bound = bindings->active->path.verified = true;
    return true;
}

void bindings_free(struct bindings *bindings)
{
    for (struct binding *each = bindings->list, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    *bindings = (struct bindings){0};
}

struct binding *bindings_find(const struct bindings *bindings, const struct flow *flow)
{
    if (flow_equal(&bindings->active->path.flow, flow))
        return bindings->active;
    struct binding *each = bindings->list;
    while (each && !flow_equal(&each->path.flow, flow))
        each = each->next;
    return each;
}

struct binding *bindings_bound(const struct bindings *bindings, uint16_t path)
{
    struct binding *each = bindings->list;
    while (each && !(each->bound && each->path.id == path))
        each = each->next;
    return each;
}

static bool is_claiming(const struct binding *binding, uint16_t path)
{
    return binding->check.running && binding->check.path == path;
}

/* While the active address itself claims the chosen path, the data may be where it belongs. */
static void follow_choice(struct bindings *bindings)
{
    struct binding *chosen = bindings_bound(bindings, bindings->wanted);
    if (chosen && !(bindings->active->bound && is_claiming(bindings->active, bindings->wanted)))
        bindings->active = chosen;
    bindings->active->answered = false;
}

static void start_check(struct binding *binding, uint16_t path, usec_t spacing, usec_t now)
{
    if (!is_claiming(binding, path))
        binding->check = (struct check){.running = true,
                                        .path = path,
                                        .defending = binding->bound && binding->path.id == path,
                                        .started_at = now,
                                        .next_at = now,
                                        .spacing = spacing};
}

/* A new socket is most likely on the link of the last, and its data is waiting. */
static usec_t guess_timeout(const struct bindings *bindings, const struct binding *claimant,
                            uint16_t path)
{
    const struct binding *defender = bindings_bound(bindings, path);
    if (claimant->path.rtt.smoothed > 0)
        return rtt_timeout(&claimant->path.rtt);
    if (defender)
        return rtt_timeout(&defender->path.rtt);
    return rtt_timeout(path == bindings->wanted ? &bindings->active->path.rtt
                                                : &claimant->path.rtt);
}

static void contest(struct bindings *bindings, struct binding *claimant, uint16_t path, usec_t now)
{
    if (!bindings->can_verify || is_claiming(claimant, path) || now < claimant->refused_until)
        return;
    struct binding *defender = bindings_bound(bindings, path);
    usec_t spacing = guess_timeout(bindings, claimant, path);
    if (now - claimant->refused_until > REFUSAL_MOST)
        claimant->refusals = 0;
    claimant->claim = ++bindings->claims;
    start_check(claimant, path, spacing, now);
    if (defender)
        start_check(defender, path, spacing, now);
}

static bool is_new_choice(const struct bindings *bindings, const struct note *note)
{
    return note->active &&
           (bindings->wanted == 0 || (int16_t)(note->switches - bindings->switches) > 0);
}

/* A raced copy with a forged source must not take a bound address away from its path, which would
 * then have no defender. For the chosen path a challenge tells the truth. One standby answers like
 * another, so there the named path's own address is asked first, and must stay silent. */
static bool may_rename(struct bindings *bindings, struct binding *binding, uint16_t path,
                       usec_t now)
{
    struct binding *holder = bindings_bound(bindings, path);
    if (!binding->bound || (binding->path.id == 0 && !holder))
        return true;
    if (path == bindings->wanted) {
        contest(bindings, binding, path, now);
        return false;
    }
    if (holder && !holder->check.running)
        start_check(holder, path, rtt_timeout(&holder->path.rtt), now);
    return !holder && binding != bindings->active;
}

static void apply_choice(struct bindings *bindings, const struct note *note, usec_t now)
{
    if (!is_new_choice(bindings, note))
        return;
    bindings->wanted = note->path;
    bindings->switches = note->switches;
    bindings->switched_at = now;
    bindings->forced |= note->forced;

    /* Data now waits for checks that were begun at a standby's leisure. */
    usec_t spacing = rtt_timeout(&bindings->active->path.rtt);
    for (struct binding *each = bindings->list; each; each = each->next) {
        struct check *check = &each->check;
        if (is_claiming(each, note->path) && !check->defending && check->sent < CHALLENGES_MAX) {
            check->spacing = earlier(check->spacing, spacing);
            check->next_at = now;
        }
    }
}

static void apply_name(struct bindings *bindings, struct binding *binding, const struct note *note,
                       usec_t now)
{
    struct path *path = &binding->path;
    if (path->id != note->path) {
        if (!may_rename(bindings, binding, note->path, now))
            return;
        /* The handshake's address only lacked a name. Any other must earn its new one. */
        binding->bound &= path->id == 0;
        binding->check.running = false;
        binding->refused_until = 0;
        path->id = note->path;
    }
    struct mtu_search fresh;
    mtu_search_init(&fresh, path->flow.remote.ip.version, note->link_mtu);
    if (fresh.ceiling != path->mtu.ceiling)
        path->mtu = fresh;
}

struct binding *bindings_claim(struct bindings *bindings, const struct flow *flow,
                               const struct note *note, usec_t now)
{
    struct binding *binding = bindings_find(bindings, flow);
    if (!binding) {
        binding = add(bindings, flow, note ? note->path : bindings->wanted);
        if (!binding)
            return NULL;
        const struct binding *old = bindings_bound(bindings, binding->path.id);
        if (old) /* a NAT has probably only changed the port */
            mtu_search_init(&binding->path.mtu, flow->remote.ip.version, old->path.mtu.ceiling);
        if (old && old->path.mtu.settled)
            binding->path.mtu.guess = old->path.mtu.mtu;
    }
    if (note) {
        apply_choice(bindings, note, now);
        apply_name(bindings, binding, note, now);
    }
    if (!note || note->path == bindings->wanted)
        bindings->latest = binding;
    if (!binding->bound)
        contest(bindings, binding, binding->path.id, now);
    follow_choice(bindings);
    return binding;
}

void bindings_doubt(struct bindings *bindings, usec_t now)
{
    if (now - bindings->doubted_at < CHECK_TIME_MIN)
        return;
    for (struct binding *each = bindings->list; each; each = each->next) {
        bool lost = each->check.path == bindings->wanted && !each->check.running &&
                    each != bindings_bound(bindings, bindings->wanted);
        if (lost && (now < each->refused_until || each == bindings->latest)) {
            bindings->doubted_at = each->refused_until = now;
            contest(bindings, each, bindings->wanted, now);
        }
    }
}

void bindings_watch(struct bindings *bindings, usec_t now)
{
    struct binding *active = bindings->active;
    if (bindings->latest != active && bindings->latest->path.verified &&
        now - active->check.started_at >= CHECK_TIME_MIN)
        start_check(active, active->path.id, rtt_timeout(&active->path.rtt), now);
}

bool bindings_may_answer(const struct bindings *bindings, struct binding *from,
                         const struct note *note)
{
    if (from == bindings->active || !note->active || note->probe_size > 0)
        return true;
    bool first = !from->answered;
    from->answered = true;
    return first;
}

static void refuse(struct binding *binding, usec_t now)
{
    binding->check.running = false;
    binding->refused_until = now + backoff(REFUSAL_FIRST, binding->refusals++, REFUSAL_MOST);
}

static void bind_path(struct bindings *bindings, struct binding *winner, usec_t now)
{
    uint16_t path = winner->check.path;
    for (struct binding *each = bindings->list; each; each = each->next) {
        if (each == winner)
            continue;
        bool holds = each->bound && each->path.id == path;
        if (winner->check.defending && (holds || is_claiming(each, path)))
            refuse(each, now);
        each->bound &= !holds;
    }
    winner->path.id = path;
    winner->bound = true;
}

/* A standby rightly answers that it is not the preferred path, even if it has been chosen since. */
static void settle(struct bindings *bindings, struct binding *binding, bool disowned, usec_t now)
{
    const struct binding *holder = bindings_bound(bindings, binding->check.path);
    binding->check.running = false;
    binding->path.verified = true;
    path_proved(&binding->path, now);
    if (!disowned && (binding->check.defending || !holder || holder->claim < binding->claim))
        bind_path(bindings, binding, now);
    else if (disowned && binding == bindings->active)
        bindings_doubt(bindings, now);
    follow_choice(bindings);
}

bool bindings_answer(struct bindings *bindings, const struct routability *answer, usec_t now)
{
    for (struct binding *each = bindings->list; each; each = each->next) {
        const struct check *check = &each->check;
        for (unsigned i = 0; check->running && i < check->sent; i++) {
            if (check->challenges[i].cookie != answer->cookie)
                continue;
            rtt_add_sample(&each->path.rtt, now - check->challenges[i].sent_at);
            settle(bindings, each, check->challenges[i].chosen && answer->type != PATH_RESPONSE,
                   now);
            return true;
        }
    }
    return false;
}

struct binding *bindings_next_challenge(struct bindings *bindings,
                                        const struct random_source *random, uint64_t *cookie,
                                        usec_t now)
{
    for (struct binding *each = bindings->list; each; each = each->next) {
        struct check *check = &each->check;
        unsigned most = check->defending ? DEFENDER_CHALLENGES : CHALLENGES_MAX;
        if (!check->running || now < check->next_at)
            continue;
        if (check->sent == most) {
            check->running = false;
            follow_choice(bindings);
            /* For as long as the data goes there, an address may defend its path again. */
            each->bound &= each == bindings->active;
            continue;
        }
        if (each == bindings->active && check->sent > 0)
            bindings_doubt(bindings, now);
        random_fill(random, cookie, sizeof *cookie);
        check->challenges[check->sent].cookie = *cookie;
        check->challenges[check->sent].sent_at = now;
        check->challenges[check->sent].chosen = check->path == bindings->wanted;
        check->next_at = now + backoff(check->spacing, check->sent, later(check->spacing, SECOND));
        if (++check->sent == most)
            check->next_at = later(check->next_at, check->started_at + CHECK_TIME_MIN);
        return each;
    }
    return NULL;
}

usec_t bindings_deadline(const struct bindings *bindings)
{
    usec_t deadline = NEVER;
    for (const struct binding *each = bindings->list; each; each = each->next)
        if (each->check.running)
            deadline = earlier(deadline, each->check.next_at);
    return deadline;
}
