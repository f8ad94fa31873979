/* Lists the hosts that a client sends to, from its profile and from what its server has told it. */
#include "hosts.h"

/* RFC 6066, 3: no address, and no final dot. */
void hosts_complete_sni(char sni[HOST_NAME_LENGTH_MAX + 1], const struct host_port *endpoints,
                        size_t count)
{
    struct ip_address ip;
    for (size_t i = 0; i < count && sni[0] == '\0'; i++)
        if (!ip_parse(endpoints[i].host, &ip))
            memcpy(sni, endpoints[i].host, sizeof endpoints[i].host);
    size_t size = strlen(sni);
    if (size > 0 && sni[size - 1] == '.')
        sni[size - 1] = '\0';
}

static bool is_listed(const struct config_host *hosts, size_t count, const struct config_host *host)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(hosts[i].name, host->name) == 0 &&
            memcmp(hosts[i].ports, host->ports, sizeof host->ports) == 0)
            return true;
    return false;
}

static size_t add_servers(struct config_host *servers, size_t count,
                          const struct location *location, const struct config_tcp *tcp)
{
    struct config_host host = {.ports[TRANSPORT_TCP] = location->tcp_port ?: tcp->port};
    if (tcp->sni_given)
        memcpy(host.sni, tcp->sni, sizeof host.sni);
    else
        hosts_complete_sni(host.sni, location->endpoints, location->count);
    for (size_t i = 0; i < location->count; i++) {
        memcpy(host.name, location->endpoints[i].host, sizeof host.name);
        host.ports[TRANSPORT_UDP] = location->endpoints[i].port;
        if (!is_listed(servers, count, &host))
            servers[count++] = host;
    }
    return count;
}

size_t config_list_servers(const struct rotation *known, const struct config_tcp *tcp,
                           struct config_host servers[HOSTS_MAX])
{
    size_t count = add_servers(servers, 0, &known->current.location, tcp);
    return add_servers(servers, count, &known->next.location, tcp);
}

size_t config_select_hosts(const struct rotation *known, const struct config_tcp *tcp,
                           unsigned transports, struct config_host hosts[HOSTS_MAX])
{
    size_t count = config_list_servers(known, tcp, hosts);
    bool has_tcp = false;
    for (size_t i = 0; i < count; i++)
        has_tcp |= hosts[i].ports[TRANSPORT_TCP] != 0;
    bool uses_proxy = has_tcp && (transports & USE_TCP) && tcp->proxy.port != 0;
    for (size_t i = 0; i < count; i++) {
        if (!(transports & USE_UDP))
            hosts[i].ports[TRANSPORT_UDP] = 0;
        if (!(transports & USE_TCP) || uses_proxy)
            hosts[i].ports[TRANSPORT_TCP] = 0;
    }
    if (!uses_proxy)
        return count;
    count = transports & USE_UDP ? count : 0;
    hosts[count] = (struct config_host){.ports[TRANSPORT_TCP] = tcp->proxy.port};
    memcpy(hosts[count].name, tcp->proxy.host, sizeof hosts->name);
    return count + 1;
}

size_t config_list_hosts(const struct config *profile, struct config_host hosts[HOSTS_MAX])
{
    return config_select_hosts(&profile->rotation, &profile->tcp, profile->transports, hosts);
}
