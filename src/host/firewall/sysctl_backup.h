/* A backup of sysctls' old values that outlasts a crash and that several daemons share. */
#pragma once

#include "dtlsvpn/base/error.h"
#include "dtlsvpn/host/io/sysctl.h"

#include <limits.h>

/* Starts as zeros but for the path. */
struct sysctl_backup {
    char path[PATH_MAX];
    bool is_open;
    int fd;
    char *text; /* while it is locked; NULL if the backup is empty, or from before a boot */
};

/* Opens the backup if need be, as one of its users, waits until nobody else is changing things, and
 * reads it. Sets errno on failure. */
MUST_CHECK bool sysctl_backup_lock(struct sysctl_backup *backup, bool create);
void sysctl_backup_unlock(struct sysctl_backup *backup);

/* The rest are for a locked backup. */

/* Records a sysctl's present value. They are put back in the order of these calls. */
MUST_CHECK bool sysctl_backup_add(struct sysctl_backup *backup, const char *path);
/* The recorded value. Empty if there is none. */
struct sysctl_value sysctl_backup_find(const struct sysctl_backup *backup, const char *path);
void sysctl_backup_restore(const struct sysctl_backup *backup);
void sysctl_backup_clear(struct sysctl_backup *backup);

/* A mark for the user to say that it has made all the changes that it set out to. */
MUST_CHECK bool sysctl_backup_mark_complete(struct sysctl_backup *backup);
bool sysctl_backup_is_complete(const struct sysctl_backup *backup);

/* Whether nobody else has it open. */
bool sysctl_backup_is_last_user(const struct sysctl_backup *backup);
/* The last user's call removes the file. */
void sysctl_backup_close(struct sysctl_backup *backup);
