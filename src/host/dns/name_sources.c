/* Reads the hosts file through c-ares, and files in the format of resolv.conf(5). */
#include "dtlsvpn/host/dns/name_sources.h"

#include "dtlsvpn/base/address_scope.h"

#include <ares.h>
#include <glob.h>
#include <limits.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BLANKS " \t\r\n"

/* Where the programs that run a stub, or merge such files, keep the servers behind it. */
static const char *const uplink_files[] = {
    _PATH_RESCONF,
    "/run/systemd/resolve/resolv.conf",
    "/run/NetworkManager/no-stub-resolv.conf",
    "/run/connman/resolv.conf",
    "/run/dnsmasq/resolv.conf",
    "/run/resolvconf/interface*/*",
};

/* The last is OpenWrt's. */
static const char *const dnsmasq_files[] = {"/etc/dnsmasq.conf", "/etc/dnsmasq.d/*",
                                            "/var/etc/dnsmasq.conf.*"};

static const struct ip_address default_server = {{127, 0, 0, 1}, 4};

struct found {
    struct ip_address *addresses;
    size_t count;
};

static void on_hosts_entry(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)status, (void)timeouts;
    struct found *found = context;
    if (!answer)
        return;
    for (const struct ares_addrinfo_node *node = answer->nodes; node; node = node->ai_next) {
        struct ip_address ip = endpoint_from_sockaddr(node->ai_addr).ip;
        ip_list_add(found->addresses, &found->count, SERVER_ADDRESSES_MAX, &ip);
    }
    ares_freeaddrinfo(answer);
}

size_t name_sources_read_hosts(const char *host, struct ip_address addresses[SERVER_ADDRESSES_MAX])
{
    char files_only[] = "f";
    struct ares_options options = {.lookups = files_only};
    ares_channel channel;
    if (ares_init_options(&channel, &options, ARES_OPT_LOOKUPS) != ARES_SUCCESS)
        return 0;
    struct ares_addrinfo_hints hints = {.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    struct found found = {addresses, 0};
    ares_getaddrinfo(channel, host, NULL, &hints, on_hosts_entry, &found);
    ares_destroy(channel);
    return found.count;
}

static void add_name(struct search_names *names, const char *host, const char *domain)
{
    int length = snprintf(names->items[names->count], sizeof names->items[0], "%s%s%s", host,
                          domain[0] != '\0' ? "." : "", domain);
    names->count += length <= HOST_NAME_LENGTH_MAX;
}

/* What resolv.conf(5) says about short names. musl's resolver does not tell. */
struct search_rules {
    char domains[LINE_MAX]; /* with blanks between them */
    unsigned long ndots;
};

static void read_search_rules(struct search_rules *rules)
{
    char own_name[HOST_NAME_MAX + 1];
    const char *dot = gethostname(own_name, sizeof own_name) == 0 ? strchr(own_name, '.') : NULL;
    snprintf(rules->domains, sizeof rules->domains, "%s", dot ? dot + 1 : "");
    rules->ndots = 1;
    FILE *file = fopen(_PATH_RESCONF, "re");
    if (!file)
        return;
    for (char line[LINE_MAX]; fgets(line, sizeof line, file);) {
        char *rest;
        const char *keyword = strtok_r(line, BLANKS, &rest);
        const char *value = keyword ? strtok_r(NULL, "#;\n", &rest) : NULL;
        const char *ndots = value ? strstr(value, "ndots:") : NULL;
        if (value && (strcmp(keyword, "search") == 0 || strcmp(keyword, "domain") == 0))
            snprintf(rules->domains, sizeof rules->domains, "%s", value);
        else if (ndots && strcmp(keyword, "options") == 0)
            rules->ndots = strtoul(ndots + strlen("ndots:"), NULL, 10);
    }
    fclose(file);
}

void name_sources_search(const char *host, struct search_names *names)
{
    names->count = 0;
    if (host[strlen(host) - 1] == '.') {
        add_name(names, host, "");
        return;
    }
    size_t dots = 0;
    for (const char *dot = strchr(host, '.'); dot; dot = strchr(dot + 1, '.'))
        dots++;
    struct search_rules rules;
    read_search_rules(&rules);
    if (dots >= rules.ndots)
        add_name(names, host, "");
    char *rest;
    for (const char *domain = strtok_r(rules.domains, BLANKS, &rest);
         domain && names->count < SEARCH_NAMES_MAX - 1; domain = strtok_r(NULL, BLANKS, &rest))
        if (strcmp(domain, ".") != 0)
            add_name(names, host, domain);
    if (dots < rules.ndots)
        add_name(names, host, "");
}

/* A link-local server loses the name of its link, and is then asked on every one. */
void name_sources_read_servers(const char *path, struct name_servers *servers)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (char line[LINE_MAX]; fgets(line, sizeof line, file);) {
        char *rest;
        const char *keyword = strtok_r(line, BLANKS, &rest);
        const char *value = keyword ? strtok_r(NULL, BLANKS "%#;", &rest) : NULL;
        struct ip_address ip;
        if (value && strcmp(keyword, "nameserver") == 0 && ip_parse(value, &ip))
            ip_list_add(servers->items, &servers->count, NAME_SERVERS_MAX, &ip);
    }
    fclose(file);
}

static void read_each(const char *const *patterns, size_t count,
                      void (*read_file)(const char *, struct name_servers *),
                      struct name_servers *servers)
{
    for (size_t i = 0; i < count; i++) {
        glob_t files = {0};
        bool any = glob(patterns[i], 0, NULL, &files) == 0;
        for (size_t j = 0; any && j < files.gl_pathc; j++)
            read_file(files.gl_pathv[j], servers);
        globfree(&files);
    }
}

/* A server for some domains alone, or on another port, is no bare address and so is left out. */
static void read_dnsmasq_file(const char *path, struct name_servers *servers)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (char line[LINE_MAX]; fgets(line, sizeof line, file);) {
        char *rest;
        const char *option = strtok_r(line, BLANKS "=", &rest);
        const char *value = option ? strtok_r(NULL, BLANKS "=%@", &rest) : NULL;
        struct ip_address ip;
        if (value && strcmp(option, "server") == 0 && ip_parse(value, &ip))
            ip_list_add(servers->items, &servers->count, NAME_SERVERS_MAX, &ip);
        else if (value && strcmp(option, "resolv-file") == 0)
            name_sources_read_servers(value, servers);
    }
    fclose(file);
}

void name_sources_read_dnsmasq(struct name_servers *servers)
{
    read_each(dnsmasq_files, COUNT_OF(dnsmasq_files), read_dnsmasq_file, servers);
}

void name_sources_host_servers(struct name_servers *servers)
{
    servers->count = 0;
    name_sources_read_servers(_PATH_RESCONF, servers);
    if (servers->count == 0)
        servers->items[servers->count++] = default_server;
}

void name_sources_uplink_servers(const struct prefix *pushed, size_t pushed_count,
                                 struct name_servers *servers)
{
    struct name_servers all = {.count = 0};
    read_each(uplink_files, COUNT_OF(uplink_files), name_sources_read_servers, &all);
    servers->count = 0;
    for (const struct ip_address *ip = all.items; ip < all.items + all.count; ip++)
        if (ip_scope(ip) != SCOPE_HOST && !prefixes_contain(pushed, pushed_count, ip))
            servers->items[servers->count++] = *ip;
    if (servers->count == 0)
        *servers = all;
    if (servers->count == 0)
        servers->items[servers->count++] = default_server;
}
