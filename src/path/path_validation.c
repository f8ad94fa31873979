/* Claims, challenges and their outcomes. */
#include "dtlsvpn/path/path_validation.h"

#include "dtlsvpn/base/timers.h"

#include <stdlib.h>
#include <utlist.h>

enum { UNKNOWN_LINK_MTU = 1500 }; /* until the client tells its own */

/* Unbound addresses go first, so a flood of claims cannot push out a real path. */
static bool is_cheaper(const struct binding *a, const struct binding *b)
{
    bool a_matters = a->bound || (a->check.running && a->check.defending);
    bool b_matters = b->bound || (b->check.running && b->check.defending);
    return a_matters != b_matters ? b_matters : a->path.heard_at < b->path.heard_at;
}

static struct binding *add(struct path_validation *validation, const struct flow *flow,
                           uint16_t path)
{
    size_t count = 0;
    struct binding *binding = NULL;
    for (struct binding *each = validation->list; each; each = each->next, count++)
        if (each != validation->active && each != validation->latest &&
            (!binding || is_cheaper(each, binding)))
            binding = each;
    if (count < BINDINGS_MAX || !binding) {
        binding = calloc(1, sizeof *binding);
        if (!binding)
            return NULL;
        LL_APPEND(validation->list, binding);
    }
    *binding = (struct binding){.next = binding->next};
    path_init(&binding->path, flow, path, UNKNOWN_LINK_MTU);
    return binding;
}

bool path_validation_init(struct path_validation *validation, const struct flow *flow,
                          bool can_verify)
{
    *validation = (struct path_validation){.can_verify = can_verify};
    validation->active = validation->latest = add(validation, flow, 0);
    if (!validation->active)
        return false;
    validation->active->bound = validation->active->path.verified = true;
    return true;
}

void path_validation_free(struct path_validation *validation)
{
    for (struct binding *each = validation->list, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    *validation = (struct path_validation){0};
}

struct binding *path_validation_find(const struct path_validation *validation,
                                     const struct flow *flow)
{
    if (flow_equal(&validation->active->path.flow, flow))
        return validation->active;
    struct binding *each = validation->list;
    while (each && !flow_equal(&each->path.flow, flow))
        each = each->next;
    return each;
}

struct binding *path_validation_bound(const struct path_validation *validation, uint16_t path)
{
    struct binding *each = validation->list;
    while (each && !(each->bound && each->path.id == path))
        each = each->next;
    return each;
}

static bool is_claiming(const struct binding *binding, uint16_t path)
{
    return binding->check.running && binding->check.path == path;
}

/* While the active address itself claims the chosen path, the data may be where it belongs. */
static void follow_choice(struct path_validation *validation)
{
    struct binding *chosen = path_validation_bound(validation, validation->wanted);
    if (chosen &&
        !(validation->active->bound && is_claiming(validation->active, validation->wanted)))
        validation->active = chosen;
    validation->active->answered = false;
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
static usec_t guess_timeout(const struct path_validation *validation,
                            const struct binding *claimant, uint16_t path)
{
    const struct binding *defender = path_validation_bound(validation, path);
    if (claimant->path.rtt.smoothed > 0)
        return rtt_timeout(&claimant->path.rtt);
    if (defender)
        return rtt_timeout(&defender->path.rtt);
    return rtt_timeout(path == validation->wanted ? &validation->active->path.rtt
                                                  : &claimant->path.rtt);
}

static void contest(struct path_validation *validation, struct binding *claimant, uint16_t path,
                    usec_t now)
{
    if (!validation->can_verify || is_claiming(claimant, path) || now < claimant->refused_until)
        return;
    struct binding *defender = path_validation_bound(validation, path);
    usec_t spacing = guess_timeout(validation, claimant, path);
    if (now - claimant->refused_until > CLAIM_BACKOFF_MAX)
        claimant->refusals = 0;
    claimant->claim = ++validation->claims;
    start_check(claimant, path, spacing, now);
    if (defender)
        start_check(defender, path, spacing, now);
}

static bool is_new_choice(const struct path_validation *validation,
                          const struct heartbeat_payload *fields)
{
    return fields->active &&
           (validation->wanted == 0 || (int16_t)(fields->switches - validation->switches) > 0);
}

/* A raced copy with a forged source must not take a bound address away from its path, which would
 * then have no defender. For the chosen path a challenge tells the truth. One standby answers like
 * another, so there the named path's own address is asked first, and must stay silent. */
static bool may_rename(struct path_validation *validation, struct binding *binding, uint16_t path,
                       usec_t now)
{
    struct binding *holder = path_validation_bound(validation, path);
    if (!binding->bound || (binding->path.id == 0 && !holder))
        return true;
    if (path == validation->wanted) {
        contest(validation, binding, path, now);
        return false;
    }
    if (holder && !holder->check.running)
        start_check(holder, path, rtt_timeout(&holder->path.rtt), now);
    return !holder && binding != validation->active;
}

static void apply_choice(struct path_validation *validation, const struct heartbeat_payload *fields,
                         usec_t now)
{
    if (!is_new_choice(validation, fields))
        return;
    validation->wanted = fields->path;
    validation->switches = fields->switches;
    validation->switched_at = now;
    validation->forced |= fields->forced;

    /* Data now waits for checks that were begun at a standby's leisure. */
    usec_t spacing = rtt_timeout(&validation->active->path.rtt);
    for (struct binding *each = validation->list; each; each = each->next) {
        struct check *check = &each->check;
        if (is_claiming(each, fields->path) && !check->defending && check->sent < CHALLENGES_MAX) {
            check->spacing = earlier(check->spacing, spacing);
            check->next_at = now;
        }
    }
}

static void apply_name(struct path_validation *validation, struct binding *binding,
                       const struct heartbeat_payload *fields, usec_t now)
{
    struct path *path = &binding->path;
    if (path->id != fields->path) {
        if (!may_rename(validation, binding, fields->path, now))
            return;
        /* The handshake's address only lacked a name. Any other must earn its new one. */
        binding->bound &= path->id == 0;
        binding->check.running = false;
        binding->refused_until = 0;
        path->id = fields->path;
    }
    struct mtu_search fresh;
    mtu_search_init(&fresh, path->flow.remote.ip.version, fields->link_mtu);
    if (fresh.ceiling != path->mtu.ceiling)
        path->mtu = fresh;
}

struct binding *path_validation_claim(struct path_validation *validation, const struct flow *flow,
                                      const struct heartbeat_payload *fields, usec_t now)
{
    struct binding *binding = path_validation_find(validation, flow);
    if (!binding) {
        binding = add(validation, flow, fields ? fields->path : validation->wanted);
        if (!binding)
            return NULL;
        const struct binding *old = path_validation_bound(validation, binding->path.id);
        if (old) /* a NAT has probably only changed the port */
            mtu_search_init(&binding->path.mtu, flow->remote.ip.version, old->path.mtu.ceiling);
        if (old && old->path.mtu.settled)
            binding->path.mtu.guess = old->path.mtu.mtu;
    }
    if (fields) {
        apply_choice(validation, fields, now);
        apply_name(validation, binding, fields, now);
    }
    if (!fields || fields->path == validation->wanted)
        validation->latest = binding;
    if (!binding->bound)
        contest(validation, binding, binding->path.id, now);
    follow_choice(validation);
    return binding;
}

void path_validation_doubt(struct path_validation *validation, usec_t now)
{
    if (now - validation->doubted_at < VALIDATION_TIME_MIN)
        return;
    for (struct binding *each = validation->list; each; each = each->next) {
        bool lost = each->check.path == validation->wanted && !each->check.running &&
                    each != path_validation_bound(validation, validation->wanted);
        if (lost && (now < each->refused_until || each == validation->latest)) {
            validation->doubted_at = each->refused_until = now;
            contest(validation, each, validation->wanted, now);
        }
    }
}

void path_validation_watch(struct path_validation *validation, usec_t now)
{
    struct binding *active = validation->active;
    if (validation->latest != active && validation->latest->path.verified &&
        now - active->check.started_at >= VALIDATION_TIME_MIN)
        start_check(active, active->path.id, rtt_timeout(&active->path.rtt), now);
}

bool path_validation_may_answer(const struct path_validation *validation, struct binding *from,
                                const struct heartbeat_payload *fields)
{
    if (from == validation->active || !fields->active || fields->probe_size > 0)
        return true;
    bool first = !from->answered;
    from->answered = true;
    return first;
}

static void refuse(struct binding *binding, usec_t now)
{
    binding->check.running = false;
    binding->refused_until =
        now + backoff(CLAIM_BACKOFF_FIRST, binding->refusals++, CLAIM_BACKOFF_MAX);
}

static void bind_path(struct path_validation *validation, struct binding *winner, usec_t now)
{
    uint16_t path = winner->check.path;
    for (struct binding *each = validation->list; each; each = each->next) {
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
static void settle(struct path_validation *validation, struct binding *binding, bool disowned,
                   usec_t now)
{
    const struct binding *holder = path_validation_bound(validation, binding->check.path);
    binding->check.running = false;
    binding->path.verified = true;
    path_proved(&binding->path, now);
    if (!disowned && (binding->check.defending || !holder || holder->claim < binding->claim))
        bind_path(validation, binding, now);
    else if (disowned && binding == validation->active)
        path_validation_doubt(validation, now);
    follow_choice(validation);
}

bool path_validation_answer(struct path_validation *validation, const struct routability *answer,
                            usec_t now)
{
    for (struct binding *each = validation->list; each; each = each->next) {
        const struct check *check = &each->check;
        for (unsigned i = 0; check->running && i < check->sent; i++) {
            if (check->challenges[i].cookie != answer->cookie)
                continue;
            rtt_add_sample(&each->path.rtt, now - check->challenges[i].sent_at);
            settle(validation, each, check->challenges[i].chosen && answer->type != PATH_RESPONSE,
                   now);
            return true;
        }
    }
    return false;
}

struct binding *path_validation_next_challenge(struct path_validation *validation,
                                               const struct random_source *random, uint64_t *cookie,
                                               usec_t now)
{
    for (struct binding *each = validation->list; each; each = each->next) {
        struct check *check = &each->check;
        unsigned most = check->defending ? CHALLENGES_TO_OLD_ADDRESS : CHALLENGES_MAX;
        if (!check->running || now < check->next_at)
            continue;
        if (check->sent == most) {
            check->running = false;
            follow_choice(validation);
            /* For as long as the data goes there, an address may defend its path again. */
            each->bound &= each == validation->active;
            continue;
        }
        if (each == validation->active && check->sent > 0)
            path_validation_doubt(validation, now);
        random_fill(random, cookie, sizeof *cookie);
        check->challenges[check->sent].cookie = *cookie;
        check->challenges[check->sent].sent_at = now;
        check->challenges[check->sent].chosen = check->path == validation->wanted;
        check->next_at = now + backoff(check->spacing, check->sent,
                                       later(check->spacing, CHALLENGE_INTERVAL_MAX));
        if (++check->sent == most)
            check->next_at = later(check->next_at, check->started_at + VALIDATION_TIME_MIN);
        return each;
    }
    return NULL;
}

usec_t path_validation_deadline(const struct path_validation *validation)
{
    usec_t deadline = NEVER;
    for (const struct binding *each = validation->list; each; each = each->next)
        if (each->check.running)
            deadline = earlier(deadline, each->check.next_at);
    return deadline;
}
