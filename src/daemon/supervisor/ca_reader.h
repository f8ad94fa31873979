/* Polls the CA and CRL files, and reads them when they have changed. A child does that, since they
 * may lie on a network mount that hangs. */
#pragma once

#include "dtlsvpn/config/config.h"
#include "dtlsvpn/host/process/child.h"

#include <sys/stat.h>

/* What changes with a file's content. Zero if there is no such file. */
struct file_stamp {
    ino_t inode;
    off_t size;
    struct timespec changed;
};

struct ca_stamps {
    struct file_stamp ca, crl;
    bool unread; /* since they last changed */
};

/* Starts as zeros but for the first four. */
struct ca_reader {
    struct ev_loop *loop;
    usec_t interval;
    /* Gets the layer's CA certificates and CRLs; or NULL, and then the error. */
    void (*on_read)(void *context, size_t layer, const char *pem, struct error *error);
    void *context;

    const struct config *config;
    bool sealed;
    struct ca_stamps stamps[LAYERS_MAX];
    struct child child;
    bool failing; /* and that has been logged */
};

/* Begins to poll the files that `config` names, in place of any others. `sealed` says that the
 * process holds keys from a sealed file. Logs a failure. */
void ca_reader_start(struct ca_reader *reader, const struct config *config, bool sealed);
/* Tries again, if the child could not be started. */
void ca_reader_retry(struct ca_reader *reader);
void ca_reader_stop(struct ca_reader *reader);
