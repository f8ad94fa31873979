/* Makes folders, and names those where daemons keep their state. */
#pragma once

#include "dtlsvpn/base/error.h"

#include <sys/types.h>

#define FOLDER_RUN_STATE RUNSTATEDIR "/dtlsvpn"

/* For what must outlast a reboot: $STATE_DIRECTORY, or /var/lib/dtlsvpn. It need not exist. */
const char *folder_state(void);

/* For the names of files there: network namespaces may share the folder. 0 without /proc. */
unsigned long long folder_network_namespace(void);

/* Like `mkdir -p -m MODE`: a folder that exists is left as it is. */
MUST_CHECK bool folder_make(const char *path, mode_t mode, struct error *error);

/* Makes a change to the folder's names outlast a power cut, where the file system can. */
void folder_sync(const char *path);
