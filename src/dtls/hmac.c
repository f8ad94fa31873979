/* Hands an HMAC's work to its library. */
#include "hmac.h"

#include "library_ops.h"

struct hmac *hmac_new(enum library library, const char *digest, struct bytes key)
{
    return library_primitives(library)->hmac_new(digest, key);
}

void hmac_free(struct hmac *hmac)
{
    if (hmac)
        hmac->primitives->hmac_free(hmac);
}

bool hmac_of(struct hmac *hmac, const struct bytes *parts, size_t count, struct span mac)
{
    return hmac->primitives->hmac_of(hmac, parts, count, mac);
}

bool hmac_sha256(enum library library, struct bytes key, struct bytes text,
                 uint8_t mac[SHA256_SIZE])
{
    struct hmac *hmac = hmac_new(library, "SHA256", key);
    bool done = hmac && hmac_of(hmac, &text, 1, (struct span){mac, SHA256_SIZE});
    hmac_free(hmac);
    return done;
}
