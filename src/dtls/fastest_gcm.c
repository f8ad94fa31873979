/* Races the two libraries over full-sized records. */
#include "dtlsvpn/dtls/fastest_gcm.h"

#include "gnutls/library.h"
#include "openssl/library.h"

enum {
    ROUNDS = 15,
    MARGIN_DIVISOR = 16,
    RECORDS_PER_ROUND = 64,
    RECORD_SIZE = 1405,
    ADDITIONAL_SIZE = 31
};
enum { ECDHE_ECDSA_AES128_GCM = 0xc02b };

static const struct primitives *faster; /* than OpenSSL, or NULL */

/* NEVER on failure. */
static usec_t time_round(struct aead *aead, usec_t (*read_clock)(void))
{
    uint8_t record[RECORD_SIZE + SUITE_MAC_MAX] = {0};
    const uint8_t nonce[SUITE_NONCE_SIZE] = {0}, additional[ADDITIONAL_SIZE] = {0};
    usec_t began = read_clock();
    for (size_t i = 0; i < RECORDS_PER_ROUND; i++)
        if (!aead_encrypt(aead, nonce, (struct bytes){additional, sizeof additional},
                          (struct bytes){record, RECORD_SIZE}, record))
            return NEVER;
    return read_clock() - began;
}

/* They take turns, so that a busy neighbour slows both, and most rounds decide. */
bool fastest_gcm_choose(usec_t (*read_clock)(void))
{
    const uint8_t key[SUITE_KEY_MAX] = {0};
    const struct suite *suite = suite_find(ECDHE_ECDSA_AES128_GCM);
    const struct primitives *libgcrypt = gnu_load_ciphers();
    struct aead *usual = aead_new(suite, key);
    struct aead *rival = libgcrypt ? libgcrypt->aead_new(suite, key) : NULL;
    size_t wins = 0;
    for (size_t round = 0; usual && rival && round < ROUNDS; round++) {
        usec_t to_beat = time_round(usual, read_clock);
        wins += time_round(rival, read_clock) < to_beat - to_beat / MARGIN_DIVISOR;
    }
    aead_free(usual);
    aead_free(rival);
    faster = wins > ROUNDS / 2 ? libgcrypt : NULL;
    return faster != NULL;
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
