/* Derives the Connection IDs of further paths. */
#include "dtlsvpn/dtls/path_cid.h"

#include "hmac.h"

bool path_cid_secret_init(struct path_cid_secret *secret, const struct key_source *source)
{
    *secret = (struct path_cid_secret){.library = source->suite->library};
    return key_source_export(source, "EXPERIMENTAL dtlsvpn cid",
                             (struct span){secret->bytes, sizeof secret->bytes});
}

bool path_cids_derive(const struct path_cid_secret *secret, uint8_t index, struct path_cids *cids)
{
    uint8_t mac[SHA256_SIZE] = {0};
    bool done = hmac_sha256(secret->library, (struct bytes){secret->bytes, sizeof secret->bytes},
                            (struct bytes){&index, 1}, mac);
    memcpy(cids->by_sender[SENT_BY_CLIENT], mac, PATH_CID_MAX);
    cids->by_sender[SENT_BY_CLIENT][0] = secret->prefix.node;
    cids->by_sender[SENT_BY_CLIENT][1] = secret->prefix.thread;
    memcpy(cids->by_sender[SENT_BY_SERVER], mac + sizeof mac / 2, PATH_CID_MAX);
    return done;
}
