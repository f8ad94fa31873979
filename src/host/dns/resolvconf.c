/* Each record has a lock file of the same name in the run-state folder, which its process holds. */
#include "resolvconf.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/folder.h"
#include "dtlsvpn/host/process/program.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* Both programs put a record that begins like this before those of ordinary links. */
#define LOCK_PREFIX FOLDER_RUN_STATE "/tun0.dtlsvpn-"

struct resolvconf_record {
    char path[sizeof LOCK_PREFIX "XXXXXX"];
    int lock;
};

static void withdraw(const char *path)
{
    struct error error;
    if (program_run((const char *[]){"resolvconf", "-d", base_name(path), "-f", NULL}, "", &error))
        unlink(path);
    else
        log_at(LOG_ERR, "cannot withdraw the tunnel's name servers: %s", error.message);
}

struct resolvconf_record *resolvconf_open(struct error *error)
{
    if (!folder_make(FOLDER_RUN_STATE, 0755, error))
        return NULL;
    struct resolvconf_record *record = malloc(sizeof *record);
    if (!record) {
        error_set(error, EXIT_FAILURE, "out of memory");
        return NULL;
    }
    *record = (struct resolvconf_record){.path = LOCK_PREFIX "XXXXXX"};
    record->lock = mkostemp(record->path, O_CLOEXEC);
    if (record->lock >= 0 && flock(record->lock, LOCK_EX) == 0)
        return record;
    error_set(error, EXIT_FAILURE, "cannot make a lock file in %s: %m", FOLDER_RUN_STATE);
    if (record->lock >= 0) {
        unlink(record->path);
        close(record->lock);
    }
    free(record);
    return NULL;
}

bool resolvconf_set(const struct resolvconf_record *record, const struct prefix *servers,
                    size_t count, struct error *error)
{
    assert(count <= DNS_SERVERS_MAX);
    char text[DNS_SERVERS_MAX * (sizeof "nameserver \n" + sizeof(struct address_text))] = "";
    for (size_t i = 0, size = 0; i < count; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "nameserver %s\n",
                                 ip_text(&servers[i].ip).text);
    return program_run((const char *[]){"resolvconf", "-a", base_name(record->path), NULL}, text,
                       error);
}

void resolvconf_close(struct resolvconf_record *record)
{
    if (!record)
        return;
    withdraw(record->path);
    close(record->lock);
    free(record);
}

void resolvconf_sweep(void)
{
    glob_t paths = {0};
    bool any = glob(LOCK_PREFIX "*", 0, NULL, &paths) == 0;
    for (size_t i = 0; any && i < paths.gl_pathc; i++) {
        int lock = open(paths.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (lock < 0)
            continue;
        if (flock(lock, LOCK_EX | LOCK_NB) == 0)
            withdraw(paths.gl_pathv[i]);
        close(lock);
    }
    globfree(&paths);
}
