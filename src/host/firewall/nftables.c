/* Sessions with the firewall, and pieces of its language. */
#include "dtlsvpn/host/firewall/nftables.h"

#include "nftables_child.h"

#include <limits.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <unistd.h>

struct nftables {
    int netlink; /* to the kernel, this socket is the owner */
};

struct nftables *nftables_open(struct error *error)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0) {
        error_set(error, EXIT_FAILURE, "nftables: this kernel lacks it: %m");
        return NULL;
    }
    /* A transaction is one message, and in a user namespace the library cannot make room for it. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){INT_MAX}, sizeof(int));
    struct nftables *session = malloc(sizeof *session);
    if (session) {
        session->netlink = fd;
    } else {
        close(fd);
        error_set(error, EXIT_FAILURE, "out of memory");
    }
    return session;
}

void nftables_close(struct nftables *session)
{
    if (session)
        close(session->netlink);
    free(session);
}

bool nftables_do(struct nftables *session, const char *commands, struct error *error)
{
    char *output = nftables_in_child(session->netlink, commands, false, error);
    bool done = output != NULL;
    free(output);
    return done;
}

bool nftables_compose(struct nftables *session, void (*write)(FILE *out, const void *context),
                      const void *context, struct error *error)
{
    char *commands = NULL;
    size_t size;
    FILE *out = open_memstream(&commands, &size);
    if (!out)
        return fail(error, "out of memory");
    write(out, context);
    bool whole = !ferror(out);
    bool done = fclose(out) == 0 && whole ? nftables_do(session, commands, error)
                                          : fail(error, "out of memory");
    free(commands);
    return done;
}

bool nftables_run(const char *commands, struct error *error)
{
    struct nftables *session = nftables_open(error);
    bool done = session && nftables_do(session, commands, error);
    nftables_close(session);
    return done;
}

json_t *nftables_list(const char *command, struct error *error)
{
    struct nftables *session = nftables_open(error);
    char *output = session ? nftables_in_child(session->netlink, command, true, error) : NULL;
    nftables_close(session);
    if (!output)
        return NULL;
    json_t *document = json_loads(output, 0, NULL);
    json_t *objects = json_incref(json_object_get(document, "nftables"));
    json_decref(document);
    free(output);
    if (!objects)
        error_set(error, EXIT_FAILURE, "nftables: its listing is not JSON");
    return objects;
}

void nftables_begin_table(FILE *out, const char *name, bool owned)
{
    const char *flags = owned ? "flags owner;" : "";
    fprintf(out, "table inet %s { %s }\ndelete table inet %s\ntable inet %s { %s\n", name, flags,
            name, name, flags);
}

void nftables_write_destination(FILE *out, const struct prefix *network)
{
    fprintf(out, "%s daddr %s ", network->ip.version == 6 ? "ip6" : "ip",
            prefix_text(network).text);
}

void nftables_write_mss_clamp(FILE *out, unsigned tunnel_index)
{
    fprintf(out,
            "chain clamp { type filter hook forward priority mangle\n"
            "iif != %1$u oif != %1$u accept\n"
            "tcp flags & (syn | rst) == syn tcp option maxseg size set rt mtu\n}\n",
            tunnel_index);
}
