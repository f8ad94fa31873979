/* The state machine of path validation: claims, challenges and their outcomes. */
#include "dtlsvpn/path/path_validation.h"

#include "dtlsvpn/base/timers.h"

#include <assert.h>
#include <stdlib.h>
#include <utlist.h>

enum { UNKNOWN_LINK_MTU = 1500 }; /* until the client tells its own */

static bool matters(const struct client_address *address)
{
    return !address->closed &&
           (address->bound || (address->check.running && address->check.was_bound));
}

/* Unbound addresses go first, so a flood of claims cannot push out a real path. */
static bool is_evicted_before(const struct client_address *a, const struct client_address *b)
{
    return matters(a) != matters(b) ? matters(b) : a->path.heard_at < b->path.heard_at;
}

static struct client_address *add(struct path_validation *validation, const struct flow *flow,
                                  uint16_t path)
{
    size_t count = 0;
    struct client_address *address = NULL;
    for (struct client_address *each = validation->list; each; each = each->next, count++)
        if (each != validation->active && each != validation->latest &&
            (!address || is_evicted_before(each, address)))
            address = each;
    if (count < CLIENT_ADDRESSES_MAX || !address) {
        address = calloc(1, sizeof *address);
        if (!address)
            return NULL;
        LL_APPEND(validation->list, address);
    }
    *address = (struct client_address){.next = address->next};
    path_init(&address->path, flow, path, UNKNOWN_LINK_MTU);
    return address;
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
    for (struct client_address *each = validation->list, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    *validation = (struct path_validation){0};
}

struct client_address *path_validation_find(const struct path_validation *validation,
                                            const struct flow *flow)
{
    if (flow_equal(&validation->active->path.flow, flow))
        return validation->active;
    struct client_address *each = validation->list;
    while (each && !flow_equal(&each->path.flow, flow))
        each = each->next;
    return each;
}

struct client_address *path_validation_bound(const struct path_validation *validation,
                                             uint16_t path)
{
    struct client_address *each = validation->list;
    while (each && !(each->bound && each->path.id == path))
        each = each->next;
    return each;
}

static bool is_claiming(const struct client_address *address, uint16_t path)
{
    return address->check.running && address->check.path == path;
}

/* Makes the chosen path's address the active one. It waits while the active address itself claims
 * that path, since the data may already be going to the right place. */
static void follow_choice(struct path_validation *validation)
{
    struct client_address *chosen = path_validation_bound(validation, validation->chosen_path);
    if (chosen &&
        !(validation->active->bound && is_claiming(validation->active, validation->chosen_path)))
        validation->active = chosen;
    assert(validation->active->path.verified);
    validation->active->answered = false;
}

static void start_check(struct client_address *address, uint16_t path, usec_t spacing, usec_t now)
{
    if (!is_claiming(address, path))
        address->check = (struct check){.running = true,
                                        .path = path,
                                        .was_bound = address->bound && address->path.id == path,
                                        .started_at = now,
                                        .next_at = now,
                                        .spacing = spacing};
}

/* A new socket is most likely on the link of the last, and its data is waiting. */
static usec_t guess_timeout(const struct path_validation *validation,
                            const struct client_address *new_address, uint16_t path)
{
    const struct client_address *old_address = path_validation_bound(validation, path);
    if (new_address->path.rtt.smoothed > 0)
        return rtt_timeout(&new_address->path.rtt);
    if (old_address)
        return rtt_timeout(&old_address->path.rtt);
    return rtt_timeout(path == validation->chosen_path ? &validation->active->path.rtt
                                                       : &new_address->path.rtt);
}

static void start_validation(struct path_validation *validation, struct client_address *new_address,
                             uint16_t path, usec_t now)
{
    if (!validation->can_verify || is_claiming(new_address, path) ||
        now < new_address->ignored_until)
        return;
    struct client_address *old_address = path_validation_bound(validation, path);
    usec_t spacing = guess_timeout(validation, new_address, path);
    if (now - new_address->ignored_until > CLAIM_BACKOFF_MAX)
        new_address->rejections = 0;
    new_address->claim = ++validation->claims;
    start_check(new_address, path, spacing, now);
    if (old_address)
        start_check(old_address, path, spacing, now);
}

static bool is_new_choice(const struct path_validation *validation,
                          const struct heartbeat_payload *fields)
{
    return fields->active &&
           (validation->chosen_path == 0 || (int16_t)(fields->switches - validation->switches) > 0);
}

/* Whether an address that is heard under another path id may take that id at once.
 *
 * A raced copy with a forged source must not unbind an address, or the next claim to its path would
 * go unopposed. For the chosen path, a challenge settles it. Standbys all answer challenges alike,
 * so for them the address that has the id is challenged first, and must stay silent. */
static bool may_change_id(struct path_validation *validation, struct client_address *address,
                          uint16_t path, usec_t now)
{
    struct client_address *old_address = path_validation_bound(validation, path);
    if (!address->bound || (address->path.id == 0 && !old_address))
        return true;
    if (path == validation->chosen_path) {
        start_validation(validation, address, path, now);
        return false;
    }
    if (old_address && !old_address->check.running)
        start_check(old_address, path, rtt_timeout(&old_address->path.rtt), now);
    return !old_address && address != validation->active;
}

static void apply_choice(struct path_validation *validation, const struct heartbeat_payload *fields,
                         usec_t now)
{
    if (!is_new_choice(validation, fields))
        return;
    validation->chosen_path = fields->path;
    validation->switches = fields->switches;
    validation->switched_at = now;
    validation->forced |= fields->forced;

    /* Data now waits for checks that began at a standby's slower pace, so they are sped up. */
    usec_t spacing = rtt_timeout(&validation->active->path.rtt);
    for (struct client_address *each = validation->list; each; each = each->next) {
        struct check *check = &each->check;
        if (is_claiming(each, fields->path) && !check->was_bound && check->sent < CHALLENGES_MAX) {
            check->spacing = earlier(check->spacing, spacing);
            check->next_at = now;
        }
    }
}

static void apply_path_id(struct path_validation *validation, struct client_address *address,
                          const struct heartbeat_payload *fields, usec_t now)
{
    struct path *path = &address->path;
    if (path->id != fields->path) {
        if (!may_change_id(validation, address, fields->path, now))
            return;
        /* The handshake's address only lacked an id. Any other must be verified under its new
         * one. */
        address->bound &= path->id == 0;
        address->check.running = false;
        address->ignored_until = 0;
        path->id = fields->path;
    }
    struct mtu_search fresh;
    mtu_search_init(&fresh, &path->flow, fields->link_mtu);
    if (fresh.ceiling != path->mtu.ceiling)
        path->mtu = fresh;
}

struct client_address *path_validation_claim(struct path_validation *validation,
                                             const struct flow *flow,
                                             const struct heartbeat_payload *fields, usec_t now)
{
    struct client_address *address = path_validation_find(validation, flow);
    if (!address) {
        address = add(validation, flow, fields ? fields->path : validation->chosen_path);
        if (!address)
            return NULL;
        const struct client_address *old = path_validation_bound(validation, address->path.id);
        if (old && old->path.flow.transport == flow->transport) /* probably just a new NAT port */
            mtu_search_init(&address->path.mtu, flow, old->path.mtu.ceiling);
        if (old && old->path.mtu.settled)
            address->path.mtu.guess = old->path.mtu.mtu;
    }
    if (fields) {
        apply_choice(validation, fields, now);
        apply_path_id(validation, address, fields, now);
    }
    if (!fields || fields->path == validation->chosen_path)
        validation->latest = address;
    if (!address->bound)
        start_validation(validation, address, address->path.id, now);
    follow_choice(validation);
    return address;
}

void path_validation_retry_claims(struct path_validation *validation, uint16_t path, usec_t now)
{
    if (now - validation->retried_at < VALIDATION_TIME_MIN)
        return;
    for (struct client_address *each = validation->list; each; each = each->next) {
        bool lost = each->check.path == path && !each->check.running &&
                    each != path_validation_bound(validation, path);
        if (lost && (now < each->ignored_until || each == validation->latest)) {
            validation->retried_at = each->ignored_until = now;
            start_validation(validation, each, path, now);
        }
    }
}

void path_validation_recheck_active(struct path_validation *validation, usec_t now)
{
    struct client_address *active = validation->active;
    if (validation->latest != active && validation->latest->path.verified &&
        now - active->check.started_at >= VALIDATION_TIME_MIN)
        start_check(active, active->path.id, rtt_timeout(&active->path.rtt), now);
}

bool path_validation_may_answer(const struct path_validation *validation,
                                struct client_address *from, const struct heartbeat_payload *fields)
{
    if (from == validation->active || !fields->active || fields->probe_size > 0)
        return true;
    bool first = !from->answered;
    from->answered = true;
    return first;
}

static void reject_claim(struct client_address *address, usec_t now)
{
    address->check.running = false;
    address->ignored_until =
        now + backoff(CLAIM_BACKOFF_FIRST, address->rejections++, CLAIM_BACKOFF_MAX);
}

static void bind_path(struct path_validation *validation, struct client_address *validated,
                      usec_t now)
{
    uint16_t path = validated->check.path;
    for (struct client_address *each = validation->list; each; each = each->next) {
        if (each == validated)
            continue;
        bool holds = each->bound && each->path.id == path;
        if (validated->check.was_bound && (holds || is_claiming(each, path)))
            reject_claim(each, now);
        each->bound &= !holds;
    }
    validated->path.id = path;
    validated->bound = true;
}

/* The address has answered. `not_preferred` means that it was challenged as the chosen path, and
 * said that it is not. A path that was a standby when it was challenged rightly says so too, so
 * that does not count. */
static void finish_check(struct path_validation *validation, struct client_address *address,
                         bool not_preferred, usec_t now)
{
    const struct client_address *old_address =
        path_validation_bound(validation, address->check.path);
    address->check.running = false;
    address->path.verified = true;
    path_confirm(&address->path, now);
    if (!not_preferred &&
        (address->check.was_bound || !old_address || old_address->claim < address->claim))
        bind_path(validation, address, now);
    else if (not_preferred && address == validation->active)
        path_validation_retry_claims(validation, validation->chosen_path, now);
    follow_choice(validation);
}

bool path_validation_answer(struct path_validation *validation, const struct routability *answer,
                            usec_t now)
{
    for (struct client_address *each = validation->list; each; each = each->next) {
        const struct check *check = &each->check;
        for (unsigned i = 0; check->running && i < check->sent; i++) {
            if (check->challenges[i].cookie != answer->cookie)
                continue;
            rtt_add_sample(&each->path.rtt, now - check->challenges[i].sent_at);
            finish_check(validation, each,
                         check->challenges[i].chosen && answer->type != PATH_RESPONSE, now);
            return true;
        }
    }
    return false;
}

struct client_address *path_validation_next_challenge(struct path_validation *validation,
                                                      const struct random_source *random,
                                                      uint64_t *cookie, usec_t now)
{
    for (struct client_address *each = validation->list; each; each = each->next) {
        struct check *check = &each->check;
        unsigned most = check->was_bound ? CHALLENGES_TO_OLD_ADDRESS : CHALLENGES_MAX;
        if (!check->running || now < check->next_at)
            continue;
        if (check->sent == most) {
            check->running = false;
            follow_choice(validation);
            /* For as long as the data goes there, an address stays bound and may be checked
             * again. */
            each->bound &= each == validation->active;
            continue;
        }
        if (each == validation->active && check->sent > 0)
            path_validation_retry_claims(validation, validation->chosen_path, now);
        assert(check->sent < COUNT_OF(check->challenges));
        random_fill(random, cookie, sizeof *cookie);
        check->challenges[check->sent].cookie = *cookie;
        check->challenges[check->sent].sent_at = now;
        check->challenges[check->sent].chosen = check->path == validation->chosen_path;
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
    for (const struct client_address *each = validation->list; each; each = each->next)
        if (each->check.running)
            deadline = earlier(deadline, each->check.next_at);
    return deadline;
}
