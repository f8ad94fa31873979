/* For a build without D-Bus. */
#include "dtlsvpn/host/dbus/network_manager.h"

bool network_manager_is_supported(void)
{
    return false;
}

void network_manager_follow(int socket_fd)
{
    (void)socket_fd;
}

void network_manager_restore(void)
{
}
