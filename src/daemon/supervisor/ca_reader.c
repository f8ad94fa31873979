/* The child polls until it has read something, and ends to deliver it. Then the next one starts.
 *
 * inotify would miss too much: the files are often symbolic links, or lie on a network mount. */
#include "ca_reader.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/seal/secret.h"

#include <assert.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    READ_TIMEOUT_SECONDS = 10,
    PEM_SIZE_MAX = 4 * CONFIG_FILE_MAX, /* two files, which grow if they are DER */
};

/* The child's result for one layer. Only the pages that it writes take memory. */
struct layer_result {
    struct ca_stamps stamps;
    bool was_read;
    bool valid;
    struct error error;
    char pem[PEM_SIZE_MAX];
};

static bool update_stamp(struct file_stamp *stamp, const char *path)
{
    struct stat status = {0};
    if (path)
        stat(path, &status);
    bool changed = stamp->inode != status.st_ino || stamp->size != status.st_size ||
                   stamp->changed.tv_sec != status.st_ctim.tv_sec ||
                   stamp->changed.tv_nsec != status.st_ctim.tv_nsec;
    *stamp = (struct file_stamp){status.st_ino, status.st_size, status.st_ctim};
    return changed;
}

/* Reads the files only once they have not changed for one interval: half a list of CAs could
 * disconnect clients. Returns whether it has read them. */
static bool poll_layer(const struct config *config, size_t layer, struct layer_result *result)
{
    struct ca_stamps *stamps = &result->stamps;
    bool changing = update_stamp(&stamps->ca, config->ca_files[layer]);
    changing |= update_stamp(&stamps->crl, config->crl_files[layer]);
    result->was_read = stamps->unread && !changing;
    stamps->unread = changing;
    if (!result->was_read)
        return false;
    char *pem;
    result->valid = authorities_read(config, layer, &pem, &result->error) &&
                    (memccpy(result->pem, pem, '\0', sizeof result->pem) ||
                     fail(&result->error, "the files are too large"));
    free(pem);
    return true;
}

/* SIGALRM ends it if a file hangs. */
static int poll_files(void *context, void *result)
{
    const struct ca_reader *reader = context;
    const struct config *config = reader->config;
    struct layer_result *layers = result;
    if (reader->sealed) /* a child inherits the memory, but not the lock on it */
        secrets_lock_in_memory();
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);

    for (size_t i = 0; i < config->layer_count; i++)
        layers[i].stamps = reader->stamps[i];
    for (bool any_read = false; !any_read; alarm(0)) {
        poll(NULL, 0, (int)(reader->interval / MILLISECOND));
        alarm(READ_TIMEOUT_SECONDS);
        for (size_t i = 0; i < config->layer_count; i++)
            any_read |= config->layers[i].authorities && poll_layer(config, i, &layers[i]);
    }
    return EXIT_SUCCESS;
}

static void report_failure(struct ca_reader *reader, const char *cause)
{
    if (!reader->failing)
        log_line("warning: keeping the old CA and CRL until their files can be read: %s", cause);
    reader->failing = true;
}

static void on_end(void *context)
{
    struct ca_reader *reader = context;
    struct layer_result *layers = reader->child.result;
    int status = reader->child.status;
    if (status != 0) {
        bool hangs = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
        report_failure(reader,
                       hangs ? "one of them hangs" : "the process that reads them has died");
        memset(reader->stamps, 0, sizeof reader->stamps); /* so that the next child reads them */
        ca_reader_retry(reader);
        return;
    }
    reader->failing = false;
    for (size_t i = 0; i < reader->config->layer_count; i++) {
        struct layer_result *layer = &layers[i];
        reader->stamps[i] = layer->stamps;
        if (layer->was_read)
            reader->on_read(reader->context, i, layer->valid ? layer->pem : NULL, &layer->error);
    }
    ca_reader_retry(reader);
}

static bool names_files(const struct config *config)
{
    for (size_t i = 0; i < config->layer_count; i++)
        if (config->layers[i].authorities && (config->ca_files[i] || config->crl_files[i]))
            return true;
    return false;
}

void ca_reader_retry(struct ca_reader *reader)
{
    if (reader->child.pid != 0 || !names_files(reader->config))
        return;
    assert(reader->interval > 0);
    struct child_job job = {.name = "dtlsvpn-ca",
                            .run = poll_files,
                            .done = on_end,
                            .context = reader,
                            .result_size = LAYERS_MAX * sizeof(struct layer_result)};
    struct error error;
    if (!child_start(&reader->child, reader->loop, &job, &error))
        report_failure(reader, error.message);
}

void ca_reader_start(struct ca_reader *reader, const struct config *config, bool sealed)
{
    ca_reader_stop(reader);
    reader->config = config;
    reader->sealed = sealed;
    /* The files are read once more, in case `config` is older than what was last delivered. */
    memset(reader->stamps, 0, sizeof reader->stamps);
    ca_reader_retry(reader);
}

void ca_reader_stop(struct ca_reader *reader)
{
    child_release(&reader->child);
}
