/* Lists tables one by one, and listens to the kernel's announcements of changes. */
#include "dtlsvpn/host/firewall/ruleset_monitor.h"

#include "nftables_json.h"

#include "dtlsvpn/host/firewall/nftables.h"

#include <errno.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { DRAIN_MAX = 4096, DATAGRAM_MAX = 16384 };

static bool is_foreign_filter(const json_t *chain)
{
    const char *table = listing_text(chain, "table");
    return (listing_equals(chain, "hook", "input") || listing_equals(chain, "hook", "forward")) &&
           strncmp(table, "dtlsvpn", strlen("dtlsvpn")) != 0 && listing_is_plain(table);
}

/* Not `list ruleset`: libnftables 1.0.6 uses freed memory to list an owned table, as ours are. */
json_t *ruleset_list_filters(struct error *error)
{
    json_t *chains = nftables_list("list chains", error);
    json_t *all = chains ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(chains); i++) {
        const json_t *chain = json_object_get(json_array_get(chains, i), "chain");
        if (!is_foreign_filter(chain) ||
            listing_find(all, "chain", listing_text(chain, "name"), chain))
            continue;
        char command[NFT_TABLE_MAXNAMELEN + 32];
        snprintf(command, sizeof command, "list table %s %s", listing_text(chain, "family"),
                 listing_text(chain, "table"));
        json_t *table = nftables_list(command, error); /* it may have gone meanwhile */
        json_array_extend(all, table);
        json_decref(table);
    }
    json_decref(chains);
    return all;
}

int ruleset_watch(void)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_NETFILTER);
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = 1U << (NFNLGRP_NFTABLES - 1)};
    if (fd < 0 || bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0)
        return fd;
    close(fd);
    return -1;
}

/* A blocklist's elements come and go all day. */
static bool tells_of_rules(const uint8_t *datagram, size_t size)
{
    struct nlmsghdr header;
    for (size_t at = 0; at + sizeof header <= size;
         at += NLMSG_ALIGN(MAX(header.nlmsg_len, sizeof header))) {
        memcpy(&header, datagram + at, sizeof header);
        if (NFNL_MSG_TYPE(header.nlmsg_type) <= NFT_MSG_DELRULE)
            return true;
    }
    return false;
}

bool ruleset_has_changed(int watch)
{
    bool changed = false;
    for (int count = 0; count < DRAIN_MAX; count++) {
        uint8_t datagram[DATAGRAM_MAX];
        ssize_t size = recv(watch, datagram, sizeof datagram, 0);
        if (size < 0 && errno != ENOBUFS)
            break;
        changed |= size < 0 || tells_of_rules(datagram, (size_t)size);
    }
    return changed;
}
