/* Changes user and clears capabilities. */
#include "dtlsvpn/host/privilege.h"

#include <cap-ng.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Failure is no error: in a user namespace or a service with few capabilities, root may be the only
 * user there is. */
static void leave_root(void)
{
    const struct passwd *user = getpwnam("dtlsvpn");
    if (!user)
        user = getpwnam("nobody");
    if (user && setgroups(0, NULL) == 0 && setresgid(user->pw_gid, user->pw_gid, user->pw_gid) == 0)
        (void)!setresuid(user->pw_uid, user->pw_uid, user->pw_uid);
}

bool privilege_drop(struct error *error)
{
    if (geteuid() == 0)
        leave_root();
    capng_clear(CAPNG_SELECT_CAPS);
    if (capng_apply(CAPNG_SELECT_CAPS) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail(error, "cannot give up privileges: %m");
    return true;
}
