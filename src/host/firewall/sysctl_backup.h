/* Sysctls, and a note of their old values that outlasts a crash and that several daemons share. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <limits.h>

struct sysctl_value {
    char text[64];
};

/* Empty if it cannot be read. */
struct sysctl_value sysctl_get(const char *path);
bool sysctl_is(const char *path, const char *value);
/* Writes only if the value differs. Sets errno on failure. */
bool sysctl_set(const char *path, const char *value);

/* Starts as zeros but for the path. */
struct sysctl_note {
    char path[PATH_MAX];
    bool is_open;
    int fd;
    char *text; /* while it is locked; NULL if the note is empty, or from before a boot */
};

/* Opens the note if need be, as one of its users, waits until nobody else is changing things, and
 * reads it. Sets errno on failure. */
MUST_CHECK bool sysctl_note_lock(struct sysctl_note *note, bool create);
void sysctl_note_unlock(struct sysctl_note *note);

/* The rest are for a locked note. */

/* Records a sysctl's present value. They are put back in the order of these calls. */
MUST_CHECK bool sysctl_note_add(struct sysctl_note *note, const char *path);
/* The recorded value. Empty if there is none. */
struct sysctl_value sysctl_note_find(const struct sysctl_note *note, const char *path);
void sysctl_note_put_back(const struct sysctl_note *note);
void sysctl_note_clear(struct sysctl_note *note);

/* A mark for the user to say that it has made all the changes that it set out to. */
MUST_CHECK bool sysctl_note_mark_complete(struct sysctl_note *note);
bool sysctl_note_is_complete(const struct sysctl_note *note);

/* Whether nobody else has it open. */
bool sysctl_note_is_last_user(const struct sysctl_note *note);
/* The last user's call removes the file. */
void sysctl_note_close(struct sysctl_note *note);
