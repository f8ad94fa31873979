/* Runs libnftables with its output captured. */
#include "dtlsvpn/host/nftables.h"

#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <stdlib.h>
#include <unistd.h>

struct nftables {
    struct nft_ctx *nft;
};

struct nftables *nftables_open(struct error *error)
{
    /* libnftables ends the process if it cannot have such a socket. */
    int trial = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (trial < 0) {
        error_set(error, EXIT_FAILURE, "nftables: this kernel lacks it: %m");
        return NULL;
    }
    close(trial);

    struct nftables *session = malloc(sizeof *session);
    if (session)
        session->nft = nft_ctx_new(NFT_CTX_DEFAULT);
    if (session && session->nft && nft_ctx_buffer_output(session->nft) == 0 &&
        nft_ctx_buffer_error(session->nft) == 0)
        return session;
    nftables_close(session);
    error_set(error, EXIT_FAILURE, "out of memory");
    return NULL;
}

void nftables_close(struct nftables *session)
{
    if (session && session->nft)
        nft_ctx_free(session->nft);
    free(session);
}

bool nftables_do(struct nftables *session, const char *commands, struct error *error)
{
    bool done = nft_run_cmd_from_buffer(session->nft, commands) == 0;
    const char *text = nft_ctx_get_error_buffer(session->nft); /* which also empties it */
    return done || fail(error, "nftables: %.*s", (int)strcspn(text, "\n"), text);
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
    if (!session)
        return NULL;
    nft_ctx_output_set_flags(session->nft, NFT_CTX_OUTPUT_JSON);
    json_t *objects = NULL;
    if (nftables_do(session, command, error)) {
        json_t *document = json_loads(nft_ctx_get_output_buffer(session->nft), 0, NULL);
        objects = json_incref(json_object_get(document, "nftables"));
        json_decref(document);
        if (!objects)
            error_set(error, EXIT_FAILURE, "nftables: its listing is not JSON");
    }
    nftables_close(session);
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
