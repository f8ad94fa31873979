/* A file of ours among NetworkManager's settings under /run, which no reboot leaves behind. */
#pragma once

#include "dtlsvpn/host/dbus/network_manager.h"

#include "dtlsvpn/base/error.h"

#define DROP_IN_FOLDER NETWORK_MANAGER_FOLDER "/conf.d"
#define DROP_IN_PREFIX DROP_IN_FOLDER "/dtlsvpn-"

/* Starts as zeros. */
struct drop_in {
    char path[sizeof DROP_IN_PREFIX "XXXXXX.conf"]; /* empty if there is no file */
    int lock;
};

/* Replaces any earlier file of this struct's. */
MUST_CHECK bool drop_in_write(struct drop_in *drop_in, const char *text, struct error *error);

/* Both return whether they have removed a file. */
bool drop_in_remove(struct drop_in *drop_in);
/* Removes the files of processes that have been killed. */
bool drop_in_sweep(void);
