/* Says whether the tunnel's packets fit a link or a path. */
#include "doctor.h"

#include "dtlsvpn/config/layers.h"

#include <sys/ioctl.h>
#include <unistd.h>

unsigned doctor_tunnel_mtu(const struct doctor *doctor)
{
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s",
             doctor_text(doctor->status, "interface"));
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool known = fd >= 0 && doctor_has_settings(doctor) && ioctl(fd, SIOCGIFMTU, &request) == 0;
    if (fd >= 0)
        close(fd);
    return known ? (unsigned)request.ifr_mtu : 0;
}

void doctor_judge_mtu(const struct config *config, unsigned tunnel_mtu, const char *what,
                      unsigned outer_mtu, uint16_t ip_version)
{
    size_t overhead = udp_header_size(ip_version) + layers_total_overhead(config);
    /* Many layers leave no MTU that would fit Ethernet, and that has been chosen. */
    bool is_least = tunnel_mtu <= TUNNEL_MTU_MIN;
    if (tunnel_mtu + overhead <= outer_mtu || is_least)
        return;
    struct phrase advice =
        phrase("set mtu = %zu in server.conf, and reload the server", outer_mtu - overhead);
    if (outer_mtu < TUNNEL_MTU_MIN + overhead)
        advice = phrase("raise the MTU there if you can, since not even mtu = %d in server.conf "
                        "would fit",
                        TUNNEL_MTU_MIN);
    finding_report("mtu", (struct remedy){.advice = advice.text},
                   "%s carries %u bytes, but the tunnel's MTU of %u takes %zu, so large packets "
                   "other than TCP go in two pieces",
                   what, outer_mtu, tunnel_mtu, tunnel_mtu + overhead);
}
