/* Looks at NetworkManager anew after each signal, and makes its check match the tunnel.
 *
 * The property ConnectivityCheckEnabled would be simpler than a drop-in, but NetworkManager stores
 * it on disk, where it would outlast a crash and a reboot. Nor would a default route on the
 * tunnel's device help: NetworkManager judges by the routes that it has set itself. */
#include "dtlsvpn/host/dbus/network_manager.h"

#include "drop_in.h"
#include "dtlsvpn/base/log.h"
#include "nm_client.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A change of one link comes as many signals. */
enum { SETTLE_MS = 20, RETRY_MS = 2000 };

#define DROP_IN_HEADING                                                                            \
    "# dtlsvpnd keeps this file while its tunnel is up. The check cannot pass its leak filter.\n"  \
    "[connectivity]\n"

/* Tried in turn, since a file in /etc overrules ours. `enabled` comes last: when that changes,
 * NetworkManager forgets a stored ConnectivityCheckEnabled. */
static const char *const drop_ins[] = {DROP_IN_HEADING "interval=0\n",
                                       DROP_IN_HEADING "enabled=false\n"};

struct follower {
    int socket_fd;
    struct nm_client client;
    enum nm_place place;
    enum tunnel_cover cover;
    struct network_manager_view view;
    struct network_manager_view reported;
    struct drop_in drop_in;
    size_t attempts; /* to turn the check off, since the tunnel came up */
    bool announced;  /* that it is off */
    bool owes_reload;
    bool owes_check;
};

bool network_manager_is_supported(void)
{
    return true;
}

static void find(struct follower *follower)
{
    enum nm_place place = nm_client_find(&follower->client);
    if (place == NM_ELSEWHERE && follower->place != NM_ELSEWHERE)
        log_line("ignoring NetworkManager, which serves another network namespace");
    follower->place = place;
    if (place == NM_HERE || place == NM_ABSENT)
        follower->owes_reload |= drop_in_sweep();
}

/* A check that began before the reload could fail after it, and that result would stand. */
static bool settle_debts(struct follower *follower)
{
    if (follower->owes_reload && !nm_client_reload(&follower->client))
        return false;
    follower->owes_check |= follower->owes_reload;
    follower->owes_reload = false;
    if (follower->owes_check && !nm_client_check(&follower->client))
        return false;
    follower->owes_check = false;
    return true;
}

static void give_check_back(struct follower *follower)
{
    follower->owes_reload |= drop_in_remove(&follower->drop_in);
    if (follower->announced)
        log_line("NetworkManager gets its connectivity check back");
    follower->attempts = 0;
    follower->announced = false;
}

/* Returns whether it has written a drop-in. */
static bool try_next_drop_in(struct follower *follower)
{
    if (follower->attempts > COUNT_OF(drop_ins))
        return false;
    struct error error;
    if (follower->attempts == COUNT_OF(drop_ins)) {
        error_set(&error, 0,
                  "a file in " DROP_IN_FOLDER
                  " has no effect; see [connectivity] in /etc/NetworkManager");
    } else if (drop_in_write(&follower->drop_in, drop_ins[follower->attempts], &error)) {
        follower->attempts++;
        follower->owes_reload = true;
        return true;
    }
    follower->attempts = COUNT_OF(drop_ins) + 1;
    log_line("warning: programs may believe that this host is offline, since NetworkManager's "
             "connectivity check is blocked and cannot be turned off: %s",
             error.message);
    return false;
}

static void report(struct follower *follower)
{
    follower->view.check_is_blocked = follower->cover != COVER_NONE;
    if (memcmp(&follower->view, &follower->reported, sizeof follower->view) != 0)
        send(follower->socket_fd, &follower->view, sizeof follower->view, MSG_NOSIGNAL);
    follower->reported = follower->view;
}

/* False if it should be repeated later. */
static bool review(struct follower *follower)
{
    bool tunnel_is_up = follower->cover == COVER_TUNNEL_UP;
    if (!tunnel_is_up)
        give_check_back(follower);
    find(follower);
    if (follower->place != NM_HERE)
        return follower->place != NM_UNKNOWN;
    bool check_is_on;
    do {
        if (!settle_debts(follower) ||
            !nm_client_read(&follower->client, &follower->view, &check_is_on))
            return false;
        report(follower);
    } while (tunnel_is_up && check_is_on && try_next_drop_in(follower));
    if (!check_is_on && follower->drop_in.path[0] != '\0' && !follower->announced) {
        log_line("NetworkManager's connectivity check is off while the tunnel is up, since it "
                 "cannot pass the leak filter");
        follower->announced = true;
    }
    return true;
}

/* False if the socket has been closed. */
static bool take_covers(struct follower *follower)
{
    enum tunnel_cover cover;
    ssize_t size;
    while ((size = recv(follower->socket_fd, &cover, sizeof cover, MSG_DONTWAIT)) == sizeof cover) {
        follower->owes_check |= cover == COVER_NONE && follower->cover != COVER_NONE;
        follower->cover = cover;
    }
    return size < 0 && errno == EAGAIN;
}

static void await_change(struct follower *follower, int timeout_ms)
{
    struct pollfd fds[] = {{follower->socket_fd, POLLIN, 0}, {-1, POLLIN, 0}};
    if (!nm_client_take_signals(&follower->client, &fds[1].fd))
        poll(fds, COUNT_OF(fds), timeout_ms);
    poll(fds, 1, SETTLE_MS);
    nm_client_take_signals(&follower->client, &fds[1].fd);
}

/* A check that has long failed is repeated only every few minutes, unless somebody asks. */
static void leave(struct follower *follower, bool was_blocked)
{
    give_check_back(follower);
    follower->owes_check |= was_blocked;
    if (follower->place != NM_ELSEWHERE && (follower->owes_check || follower->owes_reload))
        find(follower);
    if (follower->place == NM_HERE && !settle_debts(follower) && follower->owes_reload)
        kill(follower->client.pid, SIGHUP); /* it reloads when it wakes; a call would be refused */
    nm_client_close(&follower->client);
}

void network_manager_follow(int socket_fd)
{
    struct error error;
    if (!nm_client_load(&error)) {
        log_line("warning: cannot follow NetworkManager without libsystemd: %s", error.message);
        return;
    }
    /* The first view is reported even if it is empty: it replaces an earlier child's. */
    struct follower follower = {.socket_fd = socket_fd, .reported.flag_count = UINT_MAX};
    while (take_covers(&follower))
        await_change(&follower, review(&follower) ? -1 : RETRY_MS);
    leave(&follower, follower.cover != COVER_NONE);
}

void network_manager_restore(void)
{
    struct error ignored;
    if (access(NETWORK_MANAGER_FOLDER, F_OK) == 0 && nm_client_load(&ignored))
        leave(&(struct follower){.socket_fd = -1}, true);
}
