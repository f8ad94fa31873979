/* From a passphrase, a TPM's secret or a recovery key to the key that unwraps a file's. */
#include "key_wrapping.h"

#include "dtlsvpn/seal/secret.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>

enum { RECOVERY_SIZE = 20, RECOVERY_DIGITS = 2 * RECOVERY_SIZE, GROUP_DIGITS = 5 };

bool lock_take_passphrase(struct lock_secrets *secrets, const struct seal_header *header,
                          const struct passphrase_request *request, struct error *error)
{
    struct span passphrase;
    struct seal_key *stretched = &secrets->stretched;
    bool done =
        passphrase_get(request, &passphrase, error) &&
        cipher_stretch(span_bytes(passphrase), header->salt, header->cost, stretched, error) &&
        cipher_derive((struct bytes){stretched->bytes, sizeof stretched->bytes}, header->salt,
                      "dtlsvpn seal 1 auth", &secrets->auth, error);
    secret_free(&passphrase);
    return done;
}

bool lock_main(const struct lock_secrets *secrets, const struct seal_header *header,
               struct seal_key *lock, struct error *error)
{
    struct seal_key both[] = {secrets->stretched, secrets->from_tpm};
    bool done = cipher_derive((struct bytes){(const uint8_t *)both, sizeof both}, header->salt,
                              "dtlsvpn seal 1 main", lock, error);
    explicit_bzero(both, sizeof both);
    return done;
}

bool lock_new_recovery_key(struct recovery_text *recovery)
{
    uint8_t digits[RECOVERY_DIGITS];
    if (RAND_priv_bytes(digits, sizeof digits) <= 0)
        return false;
    char *end = recovery->text;
    for (size_t i = 0; i < sizeof digits; i++) {
        if (i > 0 && i % GROUP_DIGITS == 0)
            *end++ = '-';
        *end++ = "0123456789abcdef"[digits[i] % 16];
    }
    *end = '\0';
    explicit_bzero(digits, sizeof digits);
    return true;
}

static bool parse_recovery_key(struct bytes typed, uint8_t key[RECOVERY_SIZE])
{
    size_t count = 0;
    for (size_t i = 0; i < typed.size; i++) {
        if (typed.data[i] == '-' || isspace(typed.data[i]))
            continue;
        int digit = OPENSSL_hexchar2int(typed.data[i]);
        if (digit < 0 || count == RECOVERY_DIGITS)
            return false;
        key[count / 2] = (uint8_t)(key[count / 2] << 4 | digit);
        count++;
    }
    return count == RECOVERY_DIGITS;
}

bool lock_recovery(struct bytes typed, const struct seal_header *header, struct seal_key *lock,
                   struct error *error)
{
    uint8_t key[RECOVERY_SIZE] = {0};
    bool done = (parse_recovery_key(typed, key) ||
                 fail_usage(error, "a recovery key is %d digits from 0 to 9 and a to f",
                            RECOVERY_DIGITS)) &&
                cipher_derive((struct bytes){key, sizeof key}, header->salt,
                              "dtlsvpn seal 1 recovery", lock, error);
    explicit_bzero(key, sizeof key);
    return done;
}
