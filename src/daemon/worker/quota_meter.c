/* The data path only adds to a count and compares it. Everything else happens in a review, which
 * runs at a threshold and every few seconds. */
#include "quota_meter.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/clock.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

/* Each report is a write to the disk, which may be flash. One is due after a share of the quota, or
 * after a pause that starts short, so that a daemon which keeps crashing still counts. */
#define REPORT_PAUSE_FIRST SECOND
#define REPORT_PAUSE_MAX   (10 * MINUTE)
enum { REPORTS_PER_QUOTA = 100, WARNING_PERCENT = 80 };

/* How long it may take to notice that the calendar has jumped. */
#define REVIEW_INTERVAL (10 * SECOND)

_Static_assert(QUOTAS_MAX <= 8 * sizeof(quota_set), "each quota has its bit");
_Static_assert(QUOTAS_MAX * sizeof(struct ipc_quota) <= CHANNEL_BODY_MAX, "they fit the channel");

enum level { LEVEL_NORMAL, LEVEL_WARNING, LEVEL_SPENT };

struct account {
    struct ipc_quota given; /* its usage is the live count */
    uint64_t review_at_bytes;
    uint64_t reported_bytes;
    enum level level; /* as events have told it */
    /* The calendar has been earlier than the stored period ever since that was read, as on a router
     * that has just booted. Until it gets there, time runs on from the stored one. */
    bool clock_behind;
    int64_t time_at_boot;
};

struct quota_meter {
    struct runtime *runtime;
    struct quota_meter_callbacks callbacks;
    struct account accounts[QUOTAS_MAX];
    size_t count;
    ev_timer review;
    usec_t report_at;
    unsigned pauses;
};

static uint64_t warning_bytes(const struct quota *quota)
{
    return howmany(quota->limit_bytes * WARNING_PERCENT, 100);
}

static enum level level_of(const struct ipc_quota *given)
{
    if (given->usage.bytes >= given->quota.limit_bytes)
        return LEVEL_SPENT;
    return given->usage.bytes >= warning_bytes(&given->quota) ? LEVEL_WARNING : LEVEL_NORMAL;
}

/* Describing */

static void add_problem(struct quota_view *view, const char *problem)
{
    size_t size = strlen(view->problem);
    snprintf(view->problem + size, sizeof view->problem - size, "%s%s", size > 0 ? "; " : "",
             problem);
}

static const char clock_problem[] = "the clock is earlier than the period that was counted last; "
                                    "set it, or if it is right, delete the usage file";

static void describe(const struct account *account, struct quota_view *view)
{
    const struct ipc_quota *given = &account->given;
    enum quota_period period = given->quota.period;
    *view = (struct quota_view){.link = given->quota.link,
                                .period = quota_period_name(period),
                                .limit_bytes = given->quota.limit_bytes,
                                .used_bytes = given->usage.bytes,
                                .spent = account->level == LEVEL_SPENT,
                                .file = given->file};
    if (period != QUOTA_TOTAL && !account->clock_behind)
        view->resets_at = usage_period_end(period, given->usage.time);
    if (given->usage.incomplete)
        snprintf(view->problem, sizeof view->problem,
                 "the usage file was damaged, so earlier usage is not counted; see "
                 "%s" USAGE_DAMAGED_SUFFIX,
                 given->file);
    if (account->clock_behind)
        add_problem(view, clock_problem);
    if (given->problem[0] != '\0')
        add_problem(view, given->problem);
    if (view->spent)
        snprintf(view->remedy, sizeof view->remedy,
                 "raise or remove `quota` in the profile, or delete %s to count from zero, and "
                 "then run `dtlsvpn reload`",
                 given->file);
}

bool quota_meter_describe(const struct quota_meter *meter, size_t index, struct quota_view *view)
{
    if (index < meter->count)
        describe(&meter->accounts[index], view);
    return index < meter->count;
}

static void notify(const struct quota_meter *meter, const struct account *account,
                   enum event_kind kind)
{
    struct quota_view view;
    describe(account, &view);
    char reason[sizeof(struct quota_text) + 32];
    struct quota_text name = quota_text(&account->given.quota);
    if (kind == EVENT_QUOTA_WARNING)
        snprintf(reason, sizeof reason, "%s has reached %d%%", name.text, WARNING_PERCENT);
    else
        snprintf(reason, sizeof reason, "%s %s", name.text,
                 kind == EVENT_QUOTA_SPENT ? "is spent" : "is available again");
    meter->callbacks.notify(
        meter->callbacks.context,
        &(struct event){.kind = kind, .peer = SERVER_PEER_NAME, .reason = reason, .quota = &view});
}

/* Reviewing */

static void report(struct quota_meter *meter, struct account *account)
{
    uint8_t memory[USAGE_REPORT_SIZE];
    struct writer writer = writer_of(memory, sizeof memory);
    usage_report_write(&writer, account->given.id, &account->given.usage);
    runtime_send(meter->runtime, TO_SUPERVISOR_USAGE, writer_bytes(&writer));
    account->reported_bytes = account->given.usage.bytes;
}

/* Without a calendar, the time that has passed is worth keeping too. */
static bool has_news(const struct account *account)
{
    return account->given.usage.bytes != account->reported_bytes || account->clock_behind;
}

static bool is_before_period(const struct ipc_quota *given, int64_t time)
{
    return given->quota.period != QUOTA_TOTAL &&
           time < usage_period_start(given->quota.period, given->usage.time);
}

/* Returns whether the period has changed. */
static bool follow_calendar(struct account *account, usec_t now)
{
    struct ipc_quota *given = &account->given;
    int64_t time = usage_time_of(clock_calendar());
    account->clock_behind &= is_before_period(given, time);
    if (account->clock_behind)
        time = MIN(account->time_at_boot + (int64_t)(now / SECOND), USAGE_TIME_MAX);
    return usage_set_time(&given->usage, given->quota.period, time);
}

static uint64_t next_threshold(const struct account *account)
{
    const struct quota *quota = &account->given.quota;
    if (account->level == LEVEL_SPENT)
        return UINT64_MAX;
    return MIN(account->reported_bytes + howmany(quota->limit_bytes, REPORTS_PER_QUOTA),
               account->level == LEVEL_NORMAL ? warning_bytes(quota) : quota->limit_bytes);
}

/* Returns whether it has become spent or available. */
static bool review_account(struct quota_meter *meter, struct account *account, usec_t now)
{
    bool new_period = follow_calendar(account, now);
    enum level old = account->level, level = level_of(&account->given);
    bool due = now >= meter->report_at || account->given.usage.bytes >= account->review_at_bytes;
    if (new_period || (due && has_news(account)))
        report(meter, account);
    account->level = level;
    account->review_at_bytes = next_threshold(account);

    if (old == LEVEL_NORMAL && level != LEVEL_NORMAL)
        notify(meter, account, EVENT_QUOTA_WARNING);
    if ((old == LEVEL_SPENT) == (level == LEVEL_SPENT))
        return false;
    notify(meter, account, level == LEVEL_SPENT ? EVENT_QUOTA_SPENT : EVENT_QUOTA_AVAILABLE);
    return true;
}

static usec_t time_to_reset(const struct ipc_quota *given)
{
    if (given->quota.period == QUOTA_TOTAL)
        return NEVER;
    int64_t time = given->usage.time;
    return (usec_t)MAX(usage_period_end(given->quota.period, time) - time, 1) * SECOND;
}

static bool review_all(struct quota_meter *meter)
{
    usec_t now = clock_now();
    usec_t pause = REVIEW_INTERVAL;
    bool changed = false;
    for (size_t i = 0; i < meter->count; i++) {
        changed |= review_account(meter, &meter->accounts[i], now);
        pause = earlier(pause, time_to_reset(&meter->accounts[i].given));
    }
    if (now >= meter->report_at)
        meter->report_at = now + backoff(REPORT_PAUSE_FIRST, meter->pauses++, REPORT_PAUSE_MAX);
    ev_timer_stop(meter->runtime->loop, &meter->review);
    ev_timer_set(&meter->review, (double)earlier(pause, meter->report_at - now) / SECOND, 0);
    if (meter->count > 0)
        ev_timer_start(meter->runtime->loop, &meter->review);
    return changed;
}

void quota_meter_review(struct quota_meter *meter)
{
    if (review_all(meter))
        meter->callbacks.on_change(meter->callbacks.context);
}

static void on_review(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    quota_meter_review(timer->data);
}

/* Counting */

quota_set quota_meter_match(const struct quota_meter *meter, const char *link)
{
    quota_set quotas = 0;
    for (size_t i = 0; i < meter->count; i++)
        if (quota_covers(&meter->accounts[i].given.quota, link))
            quotas |= (quota_set)1 << i;
    return quotas;
}

void quota_meter_add(struct quota_meter *meter, quota_set quotas, uint64_t bytes)
{
    for (struct account *account = meter->accounts; quotas != 0; account++, quotas >>= 1) {
        if (!(quotas & 1))
            continue;
        struct usage *usage = &account->given.usage;
        usage->bytes = MIN(usage->bytes + bytes, USAGE_BYTES_MAX);
        if (usage->bytes >= account->review_at_bytes)
            ev_feed_event(meter->runtime->loop, &meter->review, EV_TIMER);
    }
}

const struct quota *quota_meter_find_spent(const struct quota_meter *meter, const char *link)
{
    for (const struct account *each = meter->accounts; each < meter->accounts + meter->count;
         each++)
        if (each->level == LEVEL_SPENT && quota_covers(&each->given.quota, link))
            return &each->given.quota;
    return NULL;
}

/* The supervisor's list */

static struct account new_account(const struct ipc_quota *given)
{
    struct account account = {
        .given = *given,
        .reported_bytes = given->usage.bytes,
        .clock_behind = is_before_period(given, usage_time_of(clock_calendar())),
        .time_at_boot = given->usage.time - (int64_t)(clock_now() / SECOND),
    };
    if (account.clock_behind)
        log_line("warning: %s: %s", quota_text(&given->quota).text, clock_problem);
    return account;
}

static struct account account_for(const struct quota_meter *meter, const struct ipc_quota *given)
{
    const struct account *old = meter->accounts, *end = meter->accounts + meter->count;
    while (old < end && !quota_is_same(&old->given.quota, &given->quota))
        old++;
    if (old < end && old->given.id == given->id) {
        struct account account = *old;
        account.given = *given;
        account.given.usage = old->given.usage;
        account.review_at_bytes = 0; /* a lower limit may have spent it */
        return account;
    }
    struct account account = new_account(given);
    account.level = old < end ? old->level : LEVEL_NORMAL;
    return account;
}

static void release_if_removed(const struct quota_meter *meter, struct account *account,
                               const struct ipc_quota *quotas, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (quota_is_same(&quotas[i].quota, &account->given.quota))
            return;
    if (account->level != LEVEL_SPENT)
        return;
    account->level = LEVEL_NORMAL;
    notify(meter, account, EVENT_QUOTA_AVAILABLE);
}

void quota_meter_set(struct quota_meter *meter, const struct ipc_quota *quotas, size_t count)
{
    assert(count <= QUOTAS_MAX);
    if (count == 0 && meter->count == 0)
        return;
    for (size_t i = 0; i < meter->count; i++)
        release_if_removed(meter, &meter->accounts[i], quotas, count);
    struct account accounts[QUOTAS_MAX];
    for (size_t i = 0; i < count; i++)
        accounts[i] = account_for(meter, &quotas[i]);
    memcpy(meter->accounts, accounts, count * sizeof *accounts);
    meter->count = count;
    review_all(meter);
    meter->callbacks.on_change(meter->callbacks.context);
}

struct quota_meter *quota_meter_new(struct runtime *runtime, struct quota_meter_callbacks callbacks)
{
    struct quota_meter *meter = calloc(1, sizeof *meter);
    if (!meter)
        return NULL;
    meter->runtime = runtime;
    meter->callbacks = callbacks;
    ev_init(&meter->review, on_review);
    meter->review.data = meter;
    ev_set_priority(&meter->review, EV_MAXPRI); /* before the next batch of packets */
    return meter;
}

void quota_meter_free(struct quota_meter *meter)
{
    if (!meter)
        return;
    for (size_t i = 0; i < meter->count; i++)
        if (has_news(&meter->accounts[i]))
            report(meter, &meter->accounts[i]);
    ev_timer_stop(meter->runtime->loop, &meter->review);
    free(meter);
}
