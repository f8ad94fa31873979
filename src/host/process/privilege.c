/* Changes user and clears capabilities. */
#include "dtlsvpn/host/process/privilege.h"

#include "dtlsvpn/base/log.h"

#include <cap-ng.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

/* What `nobody` is on a system with no list of users. */
enum { OVERFLOW_ID = 65534 };

/* A user namespace may map only some users, and may forbid setgroups(). */
static bool become(const char *name)
{
    const struct passwd *user = name ? getpwnam(name) : NULL;
    if (name && (!user || user->pw_uid == 0))
        return false;
    uid_t uid = user ? user->pw_uid : OVERFLOW_ID;
    gid_t gid = user ? user->pw_gid : OVERFLOW_ID;
    (void)!setgroups(0, NULL);
    (void)!setresgid(gid, gid, gid);
    return setresuid(uid, uid, uid) == 0;
}

bool privilege_drop(struct error *error)
{
    /* Without CAP_SETPCAP the bounding set stays, which no_new_privs makes harmless. */
    for (unsigned long each = 0; prctl(PR_CAPBSET_DROP, each, 0UL, 0UL, 0UL) == 0; each++)
        continue;
    /* EINVAL means that root is the only user there is. */
    if (geteuid() == 0 && !become("dtlsvpn") && !become("nobody") && !become(NULL) &&
        errno != EINVAL)
        log_line("warning: the network process stays root, with no capability: %m; it takes "
                 "CAP_SETUID and CAP_SETGID to become another user");
    capng_clear(CAPNG_SELECT_CAPS);
    if (capng_apply(CAPNG_SELECT_CAPS) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail(error, "cannot give up privileges: %m");
    return true;
}
