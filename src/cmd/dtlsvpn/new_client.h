/* What `dtlsvpn add` puts together. */
#pragma once

#include "files.h"

#include "dtlsvpn/config/enrolment.h"

struct new_client {
    const char *name;
    const char *output; /* NULL for standard output */
    bool full_tunnel;
    const char *request_file; /* NULL if the keys are made here */
    struct enrolment_requests requests;
    struct ini *record;          /* what the server keeps */
    struct config_client client; /* the same, applied */
    struct ini profile;          /* what the client gets */
    struct config *config;       /* the profile, applied, with the client's keys */

    const struct config_client *old; /* whom it replaces, or NULL */
    int64_t replaced_at;
};

/* A file that the site's authority, not this command, provides. */
static inline struct path supplied_file(const struct new_client *new_client, size_t layer,
                                        const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s-layer%zu.%s", new_client->name, layer + 1, suffix);
    return path;
}
