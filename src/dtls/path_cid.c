/* Derives the Connection IDs of further paths. */
#include "dtlsvpn/dtls/path_cid.h"

#include "hmac.h"

#include <openssl/sha.h>

bool path_cid_secret_init(struct path_cid_secret *secret, const struct key_source *source)
{
    return key_source_export(source, "EXPERIMENTAL dtlsvpn cid",
                             (struct span){secret->bytes, sizeof secret->bytes});
}

bool path_cids_derive(const struct path_cid_secret *secret, uint8_t index, struct path_cids *cids)
{
    uint8_t mac[SHA256_DIGEST_LENGTH] = {0};
    EVP_MAC_CTX *hmac = hmac_new("SHA256", (struct bytes){secret->bytes, sizeof secret->bytes});
    bool done =
        hmac && hmac_of(hmac, &(struct bytes){&index, 1}, 1, (struct span){mac, sizeof mac});
    EVP_MAC_CTX_free(hmac);
    memcpy(cids->by_sender[SENT_BY_CLIENT], mac, PATH_CID_MAX);
    memcpy(cids->by_sender[SENT_BY_SERVER], mac + sizeof mac / 2, PATH_CID_MAX);
    return done;
}
