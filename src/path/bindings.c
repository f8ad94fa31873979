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
        if (each != bindings->active && (!binding || is_cheaper(each, binding)))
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
    bindings->active = add(bindings, flow, 0);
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

static void follow_choice(struct bindings *bindings)
{
    struct binding *chosen = bindings_bound(bindings, bindings->wanted);
    if (chosen)
        bindings->active = chosen;
}

static void start_check(struct binding *binding, usec_t spacing, usec_t now)
{
    if (!binding->check.running)
        binding->check = (struct check){.running = true,
                                        .defending = binding->bound,
                                        .started_at = now,
                                        .next_at = now,
                                        .spacing = spacing};
}

static void contest(struct bindings *bindings, struct binding *claimant, usec_t now)
{
    if (!bindings->can_verify || claimant->check.running || now < claimant->refused_until)
        return;
    struct binding *defender = bindings_bound(bindings, claimant->path.id);
    usec_t spacing = rtt_timeout(defender ? &defender->path.rtt : &claimant->path.rtt);
    if (now - claimant->refused_until > REFUSAL_MOST)
        claimant->refusals = 0;
    claimant->claim = ++bindings->claims;
    start_check(claimant, spacing, now);
    if (defender)
        start_check(defender, spacing, now);
}

static bool is_new_choice(const struct bindings *bindings, const struct note *note)
{
    return note->active &&
           (bindings->wanted == 0 || (int16_t)(note->switches - bindings->switches) > 0);
}

/* A NAT can give one path the address that another had. But a raced copy with a forged source looks
 * the same, and must not take a bound address away from its path, which would then have no
 * defender. So the named path's own address is asked first, and loses its place if it stays silent.
 */
static bool may_rename(struct bindings *bindings, const struct binding *binding,
                       const struct note *note, usec_t now)
{
    struct binding *holder = bindings_bound(bindings, note->path);
    if (!binding->bound || binding->path.id == 0)
        return true;
    if (holder)
        start_check(holder, rtt_timeout(&holder->path.rtt), now);
    return !holder && (binding != bindings->active || note->active);
}

static void apply_choice(struct bindings *bindings, const struct note *note, usec_t now)
{
    if (!is_new_choice(bindings, note))
        return;
    bindings->wanted = note->path;
    bindings->switches = note->switches;
    bindings->switched_at = now;
    bindings->forced |= note->forced;
}

static void apply_name(struct bindings *bindings, struct binding *binding, const struct note *note,
                       usec_t now)
{
    struct path *path = &binding->path;
    if (path->id != note->path) {
        if (!may_rename(bindings, binding, note, now))
            return;
        /* The handshake's address only lacked a name. Any other must earn its new one. */
        binding->bound &= path->id == 0 && !bindings_bound(bindings, note->path);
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
        apply_name(bindings, binding, note, now);
        apply_choice(bindings, note, now);
    }
    if (!binding->bound)
        contest(bindings, binding, now);
    follow_choice(bindings);
    return binding;
}

void bindings_doubt(struct bindings *bindings, usec_t now)
{
    if (now - bindings->doubted_at < CHECK_TIME_MIN)
        return;
    for (struct binding *each = bindings->list; each; each = each->next) {
        if (each->path.id == bindings->wanted && now < each->refused_until) {
            bindings->doubted_at = each->refused_until = now;
            contest(bindings, each, now);
        }
    }
}

static void bind_path(struct bindings *bindings, struct binding *winner, usec_t now)
{
    for (struct binding *each = bindings->list; each; each = each->next) {
        if (each == winner || each->path.id != winner->path.id)
            continue;
        if (winner->check.defending && (each->bound || each->check.running)) {
            each->check.running = false;
            each->refused_until = now + backoff(REFUSAL_FIRST, each->refusals++, REFUSAL_MOST);
        }
        each->bound = false;
    }
    winner->bound = true;
    follow_choice(bindings);
}

static void settle(struct bindings *bindings, struct binding *binding, uint8_t answer, usec_t now)
{
    binding->check.running = false;
    binding->path.verified = true;
    path_proved(&binding->path, now);

    /* A standby rightly answers that it is not the preferred path. */
    if (answer != PATH_RESPONSE && binding->path.id == bindings->wanted)
        return;
    const struct binding *holder = bindings_bound(bindings, binding->path.id);
    if (binding->check.defending || !holder || holder->claim < binding->claim)
        bind_path(bindings, binding, now);
}

bool bindings_answer(struct bindings *bindings, const struct routability *answer, usec_t now)
{
    for (struct binding *each = bindings->list; each; each = each->next) {
        const struct check *check = &each->check;
        for (unsigned i = 0; check->running && i < check->sent; i++) {
            if (check->challenges[i].cookie != answer->cookie)
                continue;
            rtt_add_sample(&each->path.rtt, now - check->challenges[i].sent_at);
            settle(bindings, each, answer->type, now);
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
            check->running = each->bound = false;
            continue;
        }
        random_fill(random, cookie, sizeof *cookie);
        check->challenges[check->sent].cookie = *cookie;
        check->challenges[check->sent].sent_at = now;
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
