/* The folder of the daemons' default control sockets, RUNSTATEDIR/dtlsvpn, and who is who in it.
 *
 * A daemon is known by its profile's name: that of its file without `.conf`, as in dtlsvpnd@NAME.
 * Anyone may learn the names. A daemon with a socket of its own choosing is not listed.
 *
 * The daemons of `dtlsvpn run` and `dtlsvpn forward` use a folder that only their user sees. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <limits.h>

struct profile_name {
    char text[NAME_MAX + 1];
};

struct profile_name profile_name_of(const char *config_file);

enum { PROFILE_STEM_LENGTH_MAX = 24 };

/* STEM-HASH, for the names of files: short, plain, and different for each configuration file. */
struct profile_tag {
    char text[PROFILE_STEM_LENGTH_MAX + sizeof "-01234567"];
};

struct profile_tag profile_tag_of(const char *config_file);

struct control_path {
    char text[PATH_MAX];
};

/* A daemon's own path, which differs for each file and each network namespace. Makes the folder if
 * need be. */
MUST_CHECK bool control_default_path(const char *config_file, bool rootless,
                                     struct control_path *path, struct error *error);
/* Notes beside that socket which file its daemon runs. */
MUST_CHECK bool control_folder_register(const char *socket, const char *config_file,
                                        struct error *error);
void control_folder_unregister(const char *socket);

struct control_entry {
    struct control_path socket;
    struct control_path file; /* empty if unknown */
    struct profile_name name;
};

/* Sorted by name. */
struct control_list {
    struct control_entry *items;
    size_t count;
};

enum control_scope {
    CONTROL_HERE,     /* in this network namespace */
    CONTROL_NEAREST,  /* here, or if there is none, in any */
    CONTROL_ANYWHERE, /* in any */
    CONTROL_KILLED,   /* those here that have ended and left their socket */
};

/* Lists the daemons of a `profile`, which is a name or else a file, or all with NULL. Fails only if
 * it cannot look. Free the list in any case. */
MUST_CHECK bool control_folder_list(const char *profile, enum control_scope scope,
                                    struct control_list *list, struct error *error);
/* The same, but fails if there is none. The error then names those that run. */
MUST_CHECK bool control_folder_find(const char *profile, enum control_scope scope,
                                    struct control_list *list, struct error *error);
/* For a list of several: fails, and says how to ask for each. */
MUST_CHECK bool control_list_is_single(const struct control_list *list, struct error *error);
void control_list_free(struct control_list *list);
