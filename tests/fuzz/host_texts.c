/* Targets for what the host's other software has written. */
#include "fuzz.h"

#include "dtlsvpn/host/dns/name_sources.h"
#include "dtlsvpn/host/firewall/firewall_check.h"

#include <unistd.h>

static bool finds_drop(const json_t *ruleset, const struct traffic *traffic)
{
    const json_t *chain = firewall_check_find_drop(ruleset, traffic);
    if (!chain)
        return false;
    char *remedy;
    size_t size;
    FILE *out = open_memstream(&remedy, &size);
    firewall_check_write_remedy(ruleset, chain, traffic, out);
    fclose(out);
    ck_assert(size > 0 && strlen(remedy) == size);
    free(remedy);
    return true;
}

/* A listing of nftables, in JSON. It counts as accepted if it drops any of our traffic. */
bool fuzz_firewall(struct reader *input)
{
    static const struct prefix networks[] = {{{{10, 77}, 4}, 16}, {{{0xfd, 0x77}, 6}, 64}};
    struct bytes text = take_rest(input);
    json_t *ruleset = json_loadb((const char *)text.data, text.size, 0, NULL);
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(networks); i++) {
        struct traffic traffic = {TRAFFIC_INPUT, networks[i].ip.version,
                                  4433,          "dtlsvpn0",
                                  networks[i],   i == 0 ? TRANSPORT_UDP : TRANSPORT_TCP,
                                  NULL};
        for (; traffic.direction <= TRAFFIC_REPLY; traffic.direction++)
            found |= finds_drop(ruleset, &traffic);
    }
    json_decref(ruleset);
    return found;
}

/* A resolv.conf, whose lines may come from a network's DHCP server. */
bool fuzz_name_servers(struct reader *input)
{
    struct memory_file file = memory_file_of(take_rest(input));
    struct name_servers servers = {.count = 0};
    name_sources_read_servers(file.path, &servers);
    close(file.fd);
    ck_assert(servers.count <= NAME_SERVERS_MAX);
    for (size_t i = 0; i < servers.count; i++)
        ck_assert(servers.items[i].version == 4 || servers.items[i].version == 6);
    return servers.count > 0;
}
