/* Words the one table. The interface's name is ours, and holds nothing that nft would interpret. */
#include "dtlsvpn/host/masquerade.h"

#include "dtlsvpn/host/nftables.h"
#include "listing.h"

#include <net/if.h>
#include <stdio.h>

#define PREFIX "dtlsvpn-nat-"
#define TABLE  "inet " PREFIX "%1$s"

enum { COMMANDS_MAX = 1024 };

bool masquerade_is_set(const char *interface)
{
    char command[COMMANDS_MAX];
    struct error ignored;
    snprintf(command, sizeof command, "list chain " TABLE " postrouting", interface);
    return nftables_run(command, &ignored);
}

bool masquerade_set(const char *interface, bool one_way, struct error *error)
{
    char commands[COMMANDS_MAX];
    int size = snprintf(commands, sizeof commands,
                        "add table " TABLE "\n"
                        "delete table " TABLE "\n"
                        "table " TABLE " { chain postrouting {\n"
                        "    type nat hook postrouting priority srcnat\n"
                        "    iifname \"%1$s\" oifname != \"%1$s\" masquerade\n"
                        "}; }\n",
                        interface);
    if (one_way)
        snprintf(commands + size, sizeof commands - (size_t)size,
                 "table " TABLE " { chain forward {\n"
                 "    type filter hook forward priority filter\n"
                 "    ct state established,related accept\n"
                 "    ct status dnat accept\n"
                 "    oifname \"%1$s\" iifname != \"%1$s\" counter drop\n"
                 "}; }\n",
                 interface);
    if (nftables_run(commands, error))
        return true;
    error_prefix(error, "cannot set up NAT, which takes a kernel with nft_masq");
    return false;
}

void masquerade_remove(const char *interface)
{
    char command[COMMANDS_MAX];
    struct error ignored;
    snprintf(command, sizeof command, "delete table " TABLE, interface);
    (void)!nftables_run(command, &ignored);
}

void masquerade_sweep(void)
{
    struct error ignored;
    json_t *chains = nftables_list("list chains inet", &ignored);
    for (size_t i = 0; i < json_array_size(chains); i++) {
        const char *table =
            listing_text(json_object_get(json_array_get(chains, i), "chain"), "table");
        if (strncmp(table, PREFIX, strlen(PREFIX)) == 0 && listing_is_plain(table) &&
            if_nametoindex(table + strlen(PREFIX)) == 0)
            masquerade_remove(table + strlen(PREFIX));
    }
    json_decref(chains);
}
