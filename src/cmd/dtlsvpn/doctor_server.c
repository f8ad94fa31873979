/* Runs a server's own checks of its host, from outside the daemon. */
#include "doctor.h"

#include "dtlsvpn/doctor/firewall_survey.h"
#include "dtlsvpn/doctor/gateway_checks.h"
#include "dtlsvpn/host/firewall/forwarding.h"
#include "dtlsvpn/host/netlink/network_state.h"
#include "dtlsvpn/host/netlink/uplinks.h"

#include <unistd.h>

/* The device with the server's address, since its daemon may be one that we cannot ask. Else the
 * one that it would make, with the index 0. */
static struct local_link find_device(const struct config *config)
{
    struct local_link device = {.name = "dtlsvpn0"};
    if (config->interface[0] != '\0')
        memcpy(device.name, config->interface, sizeof device.name);
    struct network_state state;
    struct error ignored;
    bool known = network_state_read(&state, &ignored);
    for (size_t i = 0; known && i < state.address_count; i++) {
        const struct local_link *link = network_state_find_link(&state, state.addresses[i].index);
        if (link && link->kind == LINK_TUN &&
            ip_equal(&state.addresses[i].ip, &config->addresses.items[0].ip))
            device = *link;
    }
    network_state_free(&state);
    return device;
}

/* With `nat`, the daemon turns forwarding on and keeps it so. */
static bool forwards(const struct config *config, uint16_t version)
{
    return (config->nat && prefix_list_has_version(&config->addresses, version)) ||
           forwarding_is_on_for_host(version);
}

void doctor_check_forwarding(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    gateway_check_forwarding(config, forwards(config, 4), forwards(config, 6), false);
    gateway_check_subnets(config, false);
}

void doctor_check_firewall(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    struct local_link device = find_device(config);
    struct firewall_survey survey = {config, device.name, config->listen_port, config->tcp_listen};
    unsigned kinds = 0;
    struct error error;
    if (!firewall_survey_run(&survey, &kinds, &error))
        doctor_report_skip(&doctor->report, "firewall", "%s",
                           geteuid() != 0 ? "only root can read it" : error.message);
}

void doctor_check_server_networks(struct doctor *doctor)
{
    gateway_check_clashes(doctor->config, find_device(doctor->config).index);
}

void doctor_check_server_mtu(struct doctor *doctor)
{
    const struct config *config = doctor->config;
    struct uplink_list links;
    uplinks_find_default(&(struct uplink_policy){.tunnel_index = find_device(config).index},
                         &links);
    if (links.count == 0) {
        doctor_report_skip(&doctor->report, "mtu", "no link has a default route");
        return;
    }
    const struct uplink *link = &links.items[0];
    doctor_judge_mtu(config, config->mtu, link->name, link->mtu, link->remote.ip.version);
}
