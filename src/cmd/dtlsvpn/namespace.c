/* Distributions forbid user namespaces in several ways, and the error number does not tell which.
 */
#include "namespace.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/host/io/sysctl.h"
#include "dtlsvpn/host/netlink/closed_network.h"

#include <errno.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char *remedy_for(int cause)
{
    if (cause == ENOSPC && sysctl_is("/proc/sys/user/max_user_namespaces", "0"))
        return "run `sysctl user.max_user_namespaces=10000`";
    if (cause == ENOSPC)
        return "raise the sysctls user.max_user_namespaces, user.max_net_namespaces and "
               "user.max_mnt_namespaces";
    if (cause == EINVAL)
        return "install a kernel that has CONFIG_USER_NS and CONFIG_NET_NS";
    if (sysctl_is("/proc/sys/kernel/unprivileged_userns_clone", "0"))
        return "run `sysctl kernel.unprivileged_userns_clone=1`";
    if (sysctl_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"))
        return "copy the AppArmor profile " PKGDATADIR
               "/apparmor-profile to /etc/apparmor.d/dtlsvpn, "
               "put this program's path in it unless that is in /usr/bin or /usr/local/bin, and "
               "run "
               "`systemctl reload apparmor`";
    return "allow unshare(2) for it, which a container's seccomp profile, a unit's "
           "RestrictNamespaces= and a chroot forbid";
}

static bool explain(const char *kind, struct error *error)
{
    int cause = errno;
    return fail(error,
                "this host does not let you make a %s namespace (%s); try with sudo, or have an "
                "administrator %s",
                kind, strerror(cause), remedy_for(cause));
}

static bool enter_as_user(struct error *error)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    prctl(PR_SET_DUMPABLE, 1); /* or these files are root's */
    bool done =
        (unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 && sysctl_set("/proc/self/setgroups", "deny") &&
         sysctl_set("/proc/self/uid_map", phrase("%u %u 1", uid, uid).text) &&
         sysctl_set("/proc/self/gid_map", phrase("%u %u 1", gid, gid).text)) ||
        explain("user", error);
    prctl(PR_SET_DUMPABLE, 0);
    /* AppArmor may grant the namespace, and no capability in it. */
    return done &&
           (closed_network_bring_up_loopback(error) || (errno = EPERM, explain("user", error)));
}

static bool enter_as_root(struct error *error)
{
    if (unshare(CLONE_NEWNET) < 0)
        return fail(error,
                    "cannot make a network namespace: %m; root needs CAP_SYS_ADMIN for that");
    return closed_network_bring_up_loopback(error);
}

bool namespace_enter_network(gid_t ping_group, struct error *error)
{
    if (!(geteuid() == 0 ? enter_as_root(error) : enter_as_user(error)))
        return false;
    /* For a ping program that has no privilege of its own. Any other still works without. */
    sysctl_set("/proc/sys/net/ipv4/ping_group_range", phrase("%u %u", ping_group, ping_group).text);
    return true;
}

bool namespace_allow_all_ports(void)
{
    return sysctl_set("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

bool namespace_enter_mounts(struct error *error)
{
    return (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0) ||
           explain("mount", error);
}
