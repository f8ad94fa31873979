/* Runs libnftables with its output captured. */
#include "dtlsvpn/host/nftables.h"

#include <nftables/libnftables.h>
#include <stdlib.h>
#include <string.h>

/* Returns the context, which holds the output. */
static struct nft_ctx *run(const char *commands, unsigned output_flags, struct error *error)
{
    struct nft_ctx *nft = nft_ctx_new(NFT_CTX_DEFAULT);
    if (!nft || nft_ctx_buffer_output(nft) != 0 || nft_ctx_buffer_error(nft) != 0) {
        error_set(error, EXIT_FAILURE, "out of memory");
    } else {
        nft_ctx_output_set_flags(nft, output_flags);
        if (nft_run_cmd_from_buffer(nft, commands) == 0)
            return nft;
        const char *text = nft_ctx_get_error_buffer(nft);
        error_set(error, EXIT_FAILURE, "nftables: %.*s", (int)strcspn(text, "\n"), text);
    }
    if (nft)
        nft_ctx_free(nft);
    return NULL;
}

bool nftables_run(const char *commands, struct error *error)
{
    struct nft_ctx *nft = run(commands, 0, error);
    if (!nft)
        return false;
    nft_ctx_free(nft);
    return true;
}

json_t *nftables_list(const char *command, struct error *error)
{
    struct nft_ctx *nft = run(command, NFT_CTX_OUTPUT_JSON, error);
    if (!nft)
        return NULL;
    json_t *document = json_loads(nft_ctx_get_output_buffer(nft), 0, NULL);
    json_t *objects = json_incref(json_object_get(document, "nftables"));
    json_decref(document);
    nft_ctx_free(nft);
    if (!objects)
        error_set(error, EXIT_FAILURE, "nftables: its listing is not JSON");
    return objects;
}
