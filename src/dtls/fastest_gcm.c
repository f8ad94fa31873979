/* Races the two libraries over full-sized records. */
#include "dtlsvpn/dtls/fastest_gcm.h"

#include "gnutls/library.h"
#include "openssl/library.h"

enum { ROUNDS = 8, RECORDS_PER_ROUND = 64, RECORD_SIZE = 1405, ADDITIONAL_SIZE = 31 };
enum { ECDHE_ECDSA_AES128_GCM = 0xc02b };

static const struct primitives *faster; /* than OpenSSL, or NULL */

/* The quickest round is one that nothing has interrupted. NEVER on failure. */
static usec_t time_library(const struct primitives *primitives, usec_t (*read_clock)(void))
{
    static const uint8_t key[SUITE_KEY_MAX];
    uint8_t record[RECORD_SIZE + SUITE_MAC_MAX] = {0}, nonce[SUITE_NONCE_SIZE] = {0};
    struct aead *aead = primitives->aead_new(suite_find(ECDHE_ECDSA_AES128_GCM), key);
    bool works = aead != NULL;
    usec_t least = NEVER;
    for (size_t round = 0; works && round < ROUNDS; round++) {
        usec_t began = read_clock();
        for (size_t i = 0; i < RECORDS_PER_ROUND; i++)
            works &= aead_encrypt(aead, nonce, (struct bytes){key, ADDITIONAL_SIZE},
                                  (struct bytes){record, RECORD_SIZE}, record);
        least = earlier(least, read_clock() - began);
    }
    aead_free(aead);
    return works ? least : NEVER;
}

bool fastest_gcm_choose(usec_t (*read_clock)(void))
{
    const struct primitives *rival = gnu_load_ciphers();
    usec_t usual = rival ? time_library(&openssl_primitives, read_clock) : 0;
    bool wins = rival && time_library(rival, read_clock) < usual - usual / 10;
    faster = wins ? rival : NULL;
    return wins;
}

struct aead *fastest_gcm_move(struct aead *aead, const struct suite *suite)
{
    bool may_move = faster && aead->primitives == &openssl_primitives && suite->mode == MODE_GCM &&
                    strcmp(suite->family, "AES") == 0;
    struct aead *moved = may_move ? faster->aead_new(suite, openssl_aead_key(aead)) : NULL;
    if (!moved)
        return aead;
    aead_free(aead);
    return moved;
}
