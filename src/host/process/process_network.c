/* Compares a file in /proc/PID/net, which has another inode in each namespace. /proc/PID/ns/net
 * needs the right to trace the process, and the unit does not give that. */
#include "dtlsvpn/host/process/process_network.h"

#include <stdio.h>
#include <sys/stat.h>

enum process_network process_network(pid_t pid)
{
    char path[sizeof "/proc/-2147483648/net/dev"];
    snprintf(path, sizeof path, "/proc/%d/net/dev", pid);
    struct stat ours, theirs;
    if (stat("/proc/self/net/dev", &ours) < 0 || stat(path, &theirs) < 0)
        return NETWORK_UNKNOWN;
    return ours.st_ino == theirs.st_ino ? NETWORK_SAME : NETWORK_OTHER;
}
