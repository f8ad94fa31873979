/* Reads each quota's usage file once, and writes it whenever the worker reports. A child does the
 * writing, since it waits for the disk. Deleting a file starts its count anew. */
#include "quota_store.h"

#include "timer.h"
#include "usage_file.h"

#include "daemon/ipc_quota.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/firewall/leak_filter.h"
#include "dtlsvpn/host/io/clock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WRITE_TIMEOUT (30 * SECOND)
#define STOP_TIMEOUT  (5 * SECOND)

static const ev_tstamp retry_seconds = 60;

struct record {
    struct quota quota;
    struct usage usage;
    size_t outcome; /* from 1, its place in the result of the child that is writing it; else 0 */
    uint32_t id;
    enum usage_file_state file; /* as it was when it was last read or written */
    struct error write_error;   /* with an empty message for none */
    bool unsaved;
    bool no_link;
};

/* What the child has made of one record. Zeros mean that it has not got that far. */
struct outcome {
    enum { OUTCOME_UNFINISHED, OUTCOME_WRITTEN, OUTCOME_FAILED, OUTCOME_DELETED } kind;
    struct error error;
};

struct quota_store {
    struct worker_process *worker;
    struct leak_filter_profile profile;
    struct record records[QUOTAS_MAX];
    size_t count;
    uint32_t last_id;
    struct child writer;
    bool write_again; /* once the child has ended */
    ev_timer write_due;
};

static struct usage_path path_of(const struct quota_store *store, const struct record *record)
{
    return usage_file_path(store->profile.name, &record->quota);
}

static void describe_problem(const struct record *record, char *text, size_t size)
{
    if (record->write_error.message[0] != '\0')
        snprintf(text, size, "%.300s; the usage would be lost at a restart",
                 record->write_error.message);
    else if (record->no_link)
        snprintf(text, size, "there is no link %s now; check the name if it is plugged in",
                 record->quota.link);
}

static void log_problem(const struct record *record)
{
    char problem[sizeof((struct ipc_quota *)0)->problem] = "";
    describe_problem(record, problem, sizeof problem);
    log_line("warning: %s: %s", quota_text(&record->quota).text, problem);
}

static void send_quotas(const struct quota_store *store)
{
    struct ipc_quota quotas[QUOTAS_MAX];
    memset(quotas, 0, sizeof quotas); /* or the padding would show the worker our stack */
    for (size_t i = 0; i < store->count; i++) {
        const struct record *record = &store->records[i];
        struct ipc_quota *each = &quotas[i];
        each->id = record->id;
        each->quota = record->quota;
        each->usage = record->usage;
        snprintf(each->file, sizeof each->file, "%.*s", (int)sizeof each->file - 1,
                 path_of(store, record).text);
        describe_problem(record, each->problem, sizeof each->problem);
    }
    if (!store->worker->stopping)
        worker_process_send(store->worker, TO_WORKER_QUOTAS, quotas, store->count * sizeof *quotas,
                            -1);
}

static struct record new_record(struct quota_store *store, const struct quota *quota)
{
    return (struct record){.id = ++store->last_id,
                           .quota = *quota,
                           .usage.time = usage_time_of(clock_calendar()),
                           .file = USAGE_FILE_ABSENT,
                           .unsaved = true};
}

static bool is_deleted(const struct quota_store *store, const struct record *record)
{
    return record->file == USAGE_FILE_READ && access(path_of(store, record).text, F_OK) < 0 &&
           errno == ENOENT;
}

static void start_anew(struct quota_store *store, struct record *record)
{
    log_line("%s starts anew, since %s has been deleted", quota_text(&record->quota).text,
             path_of(store, record).text);
    bool no_link = record->no_link;
    *record = new_record(store, &record->quota);
    record->no_link = no_link;
}

/* Writing */

static int write_files(void *context, void *result)
{
    const struct quota_store *store = context;
    struct outcome *outcomes = result;
    for (const struct record *each = store->records; each < store->records + store->count; each++) {
        if (each->outcome == 0)
            continue;
        struct outcome *outcome = &outcomes[each->outcome - 1];
        if (is_deleted(store, each))
            outcome->kind = OUTCOME_DELETED;
        else if (usage_file_write(path_of(store, each).text, &each->usage,
                                  each->file == USAGE_FILE_DAMAGED, &outcome->error))
            outcome->kind = OUTCOME_WRITTEN;
        else
            outcome->kind = OUTCOME_FAILED;
    }
    return EXIT_SUCCESS;
}

/* These two return whether the worker has to hear of it. */

static bool take_failure(struct quota_store *store, struct record *record,
                         const struct error *error)
{
    bool news = strcmp(record->write_error.message, error->message) != 0;
    record->write_error = *error;
    record->unsaved = true;
    if (news)
        log_problem(record);
    timer_schedule(store->worker->loop, &store->write_due, retry_seconds);
    return news;
}

static bool take_outcome(struct quota_store *store, struct record *record, struct outcome *outcome)
{
    if (outcome->kind == OUTCOME_DELETED) {
        start_anew(store, record);
        store->write_again = true;
        return true;
    }
    if (outcome->kind == OUTCOME_UNFINISHED)
        error_set(&outcome->error, EXIT_FAILURE, "cannot write %s: the disk does not respond",
                  path_of(store, record).text);
    if (outcome->kind != OUTCOME_WRITTEN)
        return take_failure(store, record, &outcome->error);
    bool had_failed = record->write_error.message[0] != '\0';
    record->write_error.message[0] = '\0';
    record->file = USAGE_FILE_READ;
    return had_failed;
}

static void take_outcomes(struct quota_store *store)
{
    struct outcome *outcomes = store->writer.result;
    bool news = false;
    for (struct record *each = store->records; each < store->records + store->count; each++) {
        if (each->outcome != 0)
            news |= take_outcome(store, each, &outcomes[each->outcome - 1]);
        each->outcome = 0;
    }
    child_release(&store->writer);
    if (news)
        send_quotas(store);
}

static void write_unsaved(struct quota_store *store);

static void on_written(void *context)
{
    struct quota_store *store = context;
    take_outcomes(store);
    if (store->write_again)
        write_unsaved(store);
}

static void write_unsaved(struct quota_store *store)
{
    store->write_again = store->writer.pid != 0;
    if (store->write_again)
        return;
    size_t count = 0;
    for (struct record *each = store->records; each < store->records + store->count; each++) {
        each->outcome = each->unsaved ? ++count : 0;
        each->unsaved = false;
    }
    struct child_job job = {.name = "dtlsvpn-usage",
                            .run = write_files,
                            .done = on_written,
                            .context = store,
                            .result_size = count * sizeof(struct outcome),
                            .timeout = WRITE_TIMEOUT};
    struct error error;
    if (count == 0 || child_start(&store->writer, store->worker->loop, &job, &error))
        return;
    for (struct record *each = store->records; each < store->records + store->count; each++) {
        if (each->outcome != 0)
            take_failure(store, each, &error);
        each->outcome = 0;
    }
    send_quotas(store);
}

static void on_write_due(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    write_unsaved(timer->data);
}

bool quota_store_take_usage(struct quota_store *store, struct bytes report)
{
    uint32_t id;
    struct usage usage;
    if (!usage_report_read(report, &id, &usage))
        return false;
    /* An unknown id is that of a quota which has just been removed or started anew. */
    for (struct record *each = store->records; each < store->records + store->count; each++) {
        if (each->id == id) {
            each->usage = usage;
            each->unsaved = true;
            write_unsaved(store);
        }
    }
    return true;
}

/* The profile and the host */

/* Returns whether anything has changed. */
static bool find_links(struct quota_store *store)
{
    struct if_nameindex *links = store->count > 0 ? if_nameindex() : NULL;
    if (!links)
        return false;
    bool changed = false;
    for (struct record *each = store->records; each < store->records + store->count; each++) {
        const struct if_nameindex *link = links;
        while (link->if_name && !quota_covers(&each->quota, link->if_name))
            link++;
        bool no_link = !link->if_name;
        if (no_link == each->no_link)
            continue;
        changed = true;
        each->no_link = no_link;
        if (no_link)
            log_problem(each);
    }
    if_freenameindex(links);
    return changed;
}

void quota_store_check_links(struct quota_store *store)
{
    if (find_links(store))
        send_quotas(store);
}

static struct record read_record(struct quota_store *store, const struct quota *quota)
{
    struct record record = new_record(store, quota);
    struct usage_path path = path_of(store, &record);
    struct error error;
    record.file = usage_file_read(path.text, &record.usage, &error);
    record.unsaved = record.file != USAGE_FILE_READ;
    if (record.file == USAGE_FILE_DAMAGED) {
        record.usage.incomplete = true;
        log_line("warning: the usage file %s is damaged: %s; %s counts from zero, so the link may "
                 "carry more than it allows",
                 path.text, error.message, quota_text(quota).text);
    }
    return record;
}

static struct record record_for(struct quota_store *store, const struct quota *quota)
{
    for (struct record *old = store->records; old < store->records + store->count; old++) {
        if (!quota_is_same(&old->quota, quota))
            continue;
        old->quota = *quota;
        if (is_deleted(store, old))
            start_anew(store, old);
        return *old;
    }
    return read_record(store, quota);
}

void quota_store_set_config(struct quota_store *store, const struct config *config)
{
    struct record records[QUOTAS_MAX];
    for (size_t i = 0; i < config->quota_count; i++)
        records[i] = record_for(store, &config->quotas[i]);
    store->count = config->quota_count;
    memcpy(store->records, records, store->count * sizeof *records);
    find_links(store);
    send_quotas(store);
    write_unsaved(store);
}

struct quota_store *quota_store_new(struct worker_process *worker, const char *profile_file)
{
    struct quota_store *store = calloc(1, sizeof *store);
    if (!store)
        return NULL;
    store->worker = worker;
    store->profile = leak_filter_profile_of(profile_file);
    ev_init(&store->write_due, on_write_due);
    store->write_due.data = store;
    return store;
}

static void await_writer(struct quota_store *store)
{
    child_wait(&store->writer, STOP_TIMEOUT);
    take_outcomes(store);
}

void quota_store_stop(struct quota_store *store)
{
    if (!store)
        return;
    await_writer(store);
    write_unsaved(store);
    await_writer(store);
    ev_timer_stop(store->worker->loop, &store->write_due);
    free(store);
}
