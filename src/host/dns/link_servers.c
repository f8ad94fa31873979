/* Reads what the network managers keep for each link under /run. None of them promises its format,
 * hence the guess. */
#include "dtlsvpn/host/dns/link_servers.h"

#include "dtlsvpn/base/address_scope.h"
#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/host/mark.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

/* In each folder a file is named for a link's index. The key's line lists addresses. */
static const struct {
    const char *folder;
    const char *key;
} state_files[] = {
    {"/run/NetworkManager/devices", "dhcp4.domain_name_servers="},
    {"/run/NetworkManager/devices", "dhcp6.dhcp6_name_servers="},
    {"/run/systemd/netif/links", "DNS="},
    {"/run/systemd/resolve/netif", "SERVERS="},
};

static void add_server(struct name_servers *servers, const struct ip_address *ip)
{
    if (ip->version != 0 && ip_scope(ip) != SCOPE_HOST)
        ip_list_add(servers->items, &servers->count, NAME_SERVERS_MAX, ip);
}

/* systemd may follow an address with `%LINK` or `#NAME`. */
static void read_state_file(const char *path, const char *key, struct name_servers *servers)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (char line[LINE_MAX]; fgets(line, sizeof line, file);) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        for (char *rest = line + strlen(key), *word; (word = strsep(&rest, " \n"));) {
            struct ip_address ip;
            if (ip_parse(strsep(&word, "%#"), &ip))
                add_server(servers, &ip);
        }
    }
    fclose(file);
}

void link_servers_read_all(struct name_servers *servers)
{
    for (size_t i = 0; i < COUNT_OF(state_files); i++) {
        char pattern[PATH_MAX];
        snprintf(pattern, sizeof pattern, "%s/*", state_files[i].folder);
        glob_t files = {0};
        bool any = glob(pattern, 0, NULL, &files) == 0;
        for (size_t j = 0; any && j < files.gl_pathc; j++)
            read_state_file(files.gl_pathv[j], state_files[i].key, servers);
        globfree(&files);
    }
}

/* resolvconf names a record LINK or LINK.PROGRAM. */
static void read_records(const char *link, struct name_servers *servers)
{
    glob_t files = {0};
    struct name_servers all = {.count = 0};
    bool any = glob("/run/resolvconf/interface*/*", 0, NULL, &files) == 0;
    for (size_t i = 0; any && i < files.gl_pathc; i++) {
        const char *name = base_name(files.gl_pathv[i]);
        const char *dot = strrchr(name, '.') ?: name;
        if (strcmp(name, link) == 0 ||
            (name + strlen(link) == dot && strncmp(name, link, strlen(link)) == 0))
            name_sources_read_servers(files.gl_pathv[i], &all);
    }
    globfree(&files);
    for (size_t i = 0; i < all.count; i++)
        add_server(servers, &all.items[i]);
}

enum place { ON_THIS_LINK, ON_ANOTHER_LINK, BEYOND_GATEWAYS };

static enum place place_of(const struct ip_address *server, unsigned index)
{
    struct uplink_list list;
    struct error ignored;
    enum place place = BEYOND_GATEWAYS;
    if (!uplinks_find(&(struct uplink_policy){.mark = MARK_BYPASS},
                      &(struct endpoint){.ip = *server}, 1, &list, &ignored))
        return place;
    for (const struct uplink *each = list.items; each < list.items + list.count; each++)
        if (each->is_neighbour && place != ON_THIS_LINK)
            place = each->index == index ? ON_THIS_LINK : ON_ANOTHER_LINK;
    return place;
}

static void guess(const struct uplink *link, const struct prefix *pushed, size_t pushed_count,
                  struct name_servers *servers)
{
    struct name_servers all, distant = {.count = 0};
    name_sources_uplink_servers(pushed, pushed_count, &all);
    for (const struct ip_address *ip = all.items; ip < all.items + all.count; ip++) {
        enum place place = place_of(ip, link->index);
        if (place != ON_ANOTHER_LINK && !prefixes_contain(pushed, pushed_count, ip))
            add_server(place == ON_THIS_LINK ? servers : &distant, ip);
    }
    add_server(servers, &link->gateway);
    for (size_t i = 0; i < distant.count; i++)
        add_server(servers, &distant.items[i]);
}

void link_servers_find(const struct uplink *link, const struct prefix *pushed, size_t pushed_count,
                       struct name_servers *servers)
{
    servers->count = 0;
    for (size_t i = 0; i < COUNT_OF(state_files); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%u", state_files[i].folder, link->index);
        read_state_file(path, state_files[i].key, servers);
    }
    read_records(link->name, servers);
    if (servers->count == 0)
        guess(link, pushed, pushed_count, servers);
}
