/* Each record has a note of the same name in the run-state folder, which its process keeps locked.
 */
#include "resolvconf.h"

#include "dtlsvpn/base/limits.h"
#include "dtlsvpn/base/log.h"
#include "dtlsvpn/host/io/folder.h"
#include "dtlsvpn/host/process/program.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* Both programs put a record that begins like this before those of ordinary links. */
#define NOTE_PREFIX FOLDER_RUN_STATE "/tun0.dtlsvpn-"

struct resolvconf_record {
    char note[sizeof NOTE_PREFIX "XXXXXX"];
    int lock;
};

static void withdraw(const char *note)
{
    struct error error;
    if (program_run((const char *[]){"resolvconf", "-d", basename(note), "-f", NULL}, "", &error))
        unlink(note);
    else
        log_line("cannot withdraw the tunnel's name servers: %s", error.message);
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
    *record = (struct resolvconf_record){.note = NOTE_PREFIX "XXXXXX"};
    record->lock = mkostemp(record->note, O_CLOEXEC);
    if (record->lock >= 0 && flock(record->lock, LOCK_EX) == 0)
        return record;
    error_set(error, EXIT_FAILURE, "cannot keep a note in %s: %m", FOLDER_RUN_STATE);
    if (record->lock >= 0) {
        unlink(record->note);
        close(record->lock);
    }
    free(record);
    return NULL;
}

bool resolvconf_set(const struct resolvconf_record *record, const struct prefix *servers,
                    size_t count, struct error *error)
{
    char text[DNS_SERVERS_MAX * (sizeof "nameserver \n" + sizeof(struct address_text))] = "";
    for (size_t i = 0, size = 0; i < count; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "nameserver %s\n",
                                 ip_text(&servers[i].ip).text);
    return program_run((const char *[]){"resolvconf", "-a", basename(record->note), NULL}, text,
                       error);
}

void resolvconf_close(struct resolvconf_record *record)
{
    if (!record)
        return;
    withdraw(record->note);
    close(record->lock);
    free(record);
}

void resolvconf_sweep(void)
{
    glob_t notes = {0};
    bool any = glob(NOTE_PREFIX "*", 0, NULL, &notes) == 0;
    for (size_t i = 0; any && i < notes.gl_pathc; i++) {
        int lock = open(notes.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (lock < 0)
            continue;
        if (flock(lock, LOCK_EX | LOCK_NB) == 0)
            withdraw(notes.gl_pathv[i]);
        close(lock);
    }
    globfree(&notes);
}
