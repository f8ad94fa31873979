/* Sees where a client's DNS queries go. It sends none. */
#include "doctor.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/doctor/dns_findings.h"
#include "dtlsvpn/host/dns/dns_filter.h"
#include "dtlsvpn/host/dns/lookup_routes.h"
#include "dtlsvpn/host/firewall/nftables.h"
#include "dtlsvpn/host/io/socket_options.h"
#include "dtlsvpn/host/io/udp.h"
#include "dtlsvpn/host/mark.h"
#include "dtlsvpn/host/netlink/network_state.h"

#include <arpa/nameser.h>
#include <unistd.h>

static void check_redirection(struct doctor *doctor, unsigned tunnel_index)
{
    struct error error;
    json_t *chains = nftables_list("list chains", &error), *each;
    if (!chains && geteuid() != 0) {
        doctor_report_skip(&doctor->report, "dns", "only root can see if queries are redirected");
        return;
    }
    size_t i;
    bool found = false;
    struct phrase table = phrase(DNS_FILTER_TABLE, tunnel_index);
    json_array_foreach (chains, i, each)
        found |= strcmp(doctor_text(json_object_get(each, "chain"), "table"), table.text) == 0;
    if (!found)
        dns_report_not_redirected(chains ? "the daemon's log says why" : error.message);
    json_decref(chains);
}

/* The link whose address a program's query to `server` would have; 0 if it has no route. */
static unsigned find_source_link(const struct network_state *state, const struct ip_address *server)
{
    int fd = socket(ip_family(server), SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return 0;
    bool routed = udp_connect(fd, &(struct endpoint){*server, NS_DEFAULTPORT});
    struct ip_address source = local_endpoint(fd).ip;
    close(fd);
    for (size_t i = 0; routed && i < state->address_count; i++)
        if (ip_equal(&state->addresses[i].ip, &source))
            return state->addresses[i].index;
    return 0;
}

/* NULL unless the daemon's plan has that link as an uplink. */
static const char *name_uplink(const struct doctor *doctor, unsigned index)
{
    size_t i;
    const json_t *name;
    json_array_foreach (doctor_host(doctor, "uplinks"), i, name)
        if (index != 0 && if_nametoindex(json_string_value(name) ?: "") == index)
            return json_string_value(name);
    return NULL;
}

static bool is_on_local_network(const struct ip_address *server, unsigned tunnel_index)
{
    struct uplink_policy policy = {.tunnel_index = tunnel_index, .mark = MARK_BYPASS};
    struct uplink_list links;
    return ip_scope(server) != SCOPE_GLOBAL && lookup_routes_find(&policy, server, &links) &&
           links.count > 0 && links.items[0].is_neighbour;
}

/* For a full tunnel that brings no name server. */
static void check_own_servers(const struct doctor *doctor, unsigned tunnel_index)
{
    bool accepts = doctor->config->accepted & ACCEPT_DNS;
    struct remedy remedy = {.advice = accepts ? "set 'dns' on the server"
                                              : "add dns to the profile's 'accept', and set 'dns' "
                                                "on the server"};
    struct name_servers servers = {.count = 0};
    struct network_state state;
    struct error ignored;
    size_t out_of_reach = 0;
    name_sources_uplink_servers(NULL, 0, &servers);
    bool known = network_state_read_addresses(&state, &ignored);
    for (size_t i = 0; known && i < servers.count; i++) {
        const struct ip_address *server = &servers.items[i];
        const char *uplink = name_uplink(doctor, find_source_link(&state, server));
        if (uplink)
            finding_report("dns", remedy,
                           "names are looked up at %s on %s, outside the full tunnel",
                           ip_text(server).text, uplink);
        else
            out_of_reach += is_on_local_network(server, tunnel_index);
    }
    network_state_free(&state);
    if (out_of_reach > 0 && out_of_reach == servers.count)
        dns_report_out_of_reach();
}

void doctor_check_dns(struct doctor *doctor)
{
    if (doctor_is_rootless(doctor)) /* its program has no other way */
        return;
    unsigned tunnel_index = if_nametoindex(doctor_text(doctor->status, "interface"));
    if (!doctor_has_settings(doctor))
        doctor_report_skip(&doctor->report, "dns",
                           "only a daemon that has connected knows what the server sets");
    else if (json_is_true(doctor_host(doctor, "redirects_dns")))
        check_redirection(doctor, tunnel_index);
    else if (doctor->config->full_tunnel && json_array_size(doctor_host(doctor, "dns")) == 0)
        check_own_servers(doctor, tunnel_index);
}
