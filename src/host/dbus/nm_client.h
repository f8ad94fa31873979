/* Calls to NetworkManager on the system bus. Each blocks, for 5 s at most. They return false if
 * NetworkManager or the bus has gone or hangs. */
#pragma once

#include "dtlsvpn/host/dbus/network_manager.h"

#include "dtlsvpn/base/error.h"

#include <sys/types.h>

/* Starts as zeros. */
struct nm_client {
    struct sd_bus *bus;
    char owner[32]; /* NetworkManager's unique name: a call to that starts no service */
    pid_t pid;
};

enum nm_place { NM_ABSENT, NM_HERE, NM_ELSEWHERE, NM_UNKNOWN /* ask again later */ };

/* Loads libsystemd, which is not linked: most hosts never need it. Call this first. */
MUST_CHECK bool nm_client_load(struct error *error);

/* Connects if need be, and looks for NetworkManager. The calls below need NM_HERE. */
enum nm_place nm_client_find(struct nm_client *client);

/* Updates the view's flags, and reads whether the connectivity check is on. Changes neither after a
 * failure. */
MUST_CHECK bool nm_client_read(struct nm_client *client, struct network_manager_view *view,
                               bool *check_is_on);

/* Has it read its settings again. A refusal is only logged: asking again would not help. */
MUST_CHECK bool nm_client_reload(struct nm_client *client);

/* Has it start a check on each link, and forget those that are under way. */
MUST_CHECK bool nm_client_check(struct nm_client *client);

/* Takes the signals that have come, and returns whether there were any. If not, the next one makes
 * `fd` readable; it is -1 without a connection. */
bool nm_client_take_signals(struct nm_client *client, int *fd);

void nm_client_close(struct nm_client *client);
