/* The state machine of the MTU search. */
#include "dtlsvpn/path/mtu_search.h"

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/timers.h"

#include <assert.h>

enum { BASE_IPV4 = 576, BASE_IPV6 = 1280 };

static void start_from_base(struct mtu_search *search)
{
    *search = (struct mtu_search){.base = search->base,
                                  .ceiling = search->ceiling,
                                  .guess = search->guess,
                                  .mtu = search->base,
                                  .too_big = (uint16_t)(search->ceiling + 1),
                                  .confirm_by = NEVER};
}

void mtu_search_init(struct mtu_search *search, const struct flow *flow, uint16_t ceiling)
{
    uint16_t base = flow->transport == TRANSPORT_TCP ? PATH_MTU_MAX
                    : flow->remote.ip.version == 6   ? BASE_IPV6
                                                     : BASE_IPV4;
    *search = (struct mtu_search){.base = base,
                                  .ceiling = MAX(base, MIN(ceiling, (uint16_t)PATH_MTU_MAX))};
    start_from_base(search);
}

static bool is_complete(const struct mtu_search *search)
{
    return !search->checking &&
           (search->mtu == search->ceiling || search->losses_above >= MTU_LOSSES_TO_SETTLE);
}

static uint16_t next_size(const struct mtu_search *search)
{
    assert(search->base <= search->mtu && search->mtu <= search->ceiling);
    if (search->checking)
        return search->mtu;
    if (search->guess > search->mtu && search->guess < search->too_big)
        return search->guess;
    if (search->guess == search->mtu || search->too_big == search->mtu + 1)
        return (uint16_t)(search->mtu + 1);
    if (search->too_big > search->ceiling)
        return search->ceiling;
    return (uint16_t)((search->mtu + search->too_big) / 2);
}

/* Plans the next step: at once while searching, and upward again much later. */
static void plan_next(struct mtu_search *search, usec_t now)
{
    search->in_flight = 0;
    search->due = now;
    if (!is_complete(search))
        return;
    if (!search->settled) {
        search->settled = true;
        search->used = false;
    }
    search->due = search->mtu == search->ceiling
                      ? NEVER
                      : now + backoff(MTU_RAISE_FIRST, search->raises, MTU_RAISE_MAX);
}

static void probe_lost(struct mtu_search *search, usec_t timeout, usec_t now)
{
    uint16_t size = search->in_flight;
    search->just_lost = size == search->mtu + 1;
    if (size > search->mtu) {
        search->too_big = MIN(search->too_big, size);
        search->checking |= search->just_lost;
    } else if (++search->losses_at_mtu >= MTU_LOSSES_TO_RESTART && search->mtu > search->base) {
        start_from_base(search);
    }
    plan_next(search, now);
    if (search->losses_at_mtu >= MTU_LOSSES_TO_RESTART) /* even the base size is lost: an outage */
        search->due = now + backoff(timeout, search->losses_at_mtu - MTU_LOSSES_TO_RESTART,
                                    MTU_PROBE_INTERVAL_MAX);
}

usec_t mtu_search_deadline(const struct mtu_search *search)
{
    if (search->base == PATH_MTU_MAX)
        return NEVER;
    if (search->in_flight != 0)
        return search->due;
    /* An idle path is not searched again. */
    return earlier(search->settled && !search->used && !search->checking ? NEVER : search->due,
                   search->confirm_by);
}

uint16_t mtu_search_advance(struct mtu_search *search, usec_t timeout, usec_t now)
{
    if (search->in_flight != 0 && now >= search->due)
        probe_lost(search, timeout, now);
    if (now < mtu_search_deadline(search))
        return 0;

    if (now >= search->confirm_by) {
        search->checking = true;
        search->confirm_by = NEVER;
    } else if (search->mtu == search->ceiling && !search->checking) {
        plan_next(search, now);
        return 0;
    } else if (is_complete(search)) {
        search->settled = false;
        search->losses_above--;
        search->raises++;
    }
    search->in_flight = next_size(search);
    search->due = now + timeout;
    return search->in_flight;
}

void mtu_search_answered(struct mtu_search *search, uint16_t size, usec_t now)
{
    if (size < search->mtu || size > search->ceiling)
        return;
    if (size > search->mtu) {
        if (size >= search->too_big)
            search->too_big = (uint16_t)(search->ceiling + 1);
        search->mtu = size;
        search->losses_above = search->raises = 0;
        search->settled = false;
    } else if (search->just_lost) {
        search->losses_above++;
    }
    search->checking = search->just_lost = false;
    search->losses_at_mtu = 0;
    search->confirm_by = NEVER;
    if (search->in_flight <= size)
        plan_next(search, now);
}

void mtu_search_used(struct mtu_search *search, usec_t confirm_by)
{
    search->used = true;
    search->confirm_by = earlier(search->confirm_by, confirm_by);
}

void mtu_search_confirmed(struct mtu_search *search)
{
    search->confirm_by = NEVER;
}

void mtu_search_hint(struct mtu_search *search, uint16_t size, usec_t now)
{
    if (size >= search->base && size <= search->ceiling)
        search->guess = size;
    if (size < search->mtu)
        search->confirm_by = earlier(search->confirm_by, now + MTU_HINT_DELAY);
}
