/* Ciphers from a provider other than OpenSSL's own. */
#include "suite.h"

#include "dtlsvpn/dtls/aead.h"

#include <openssl/core_dispatch.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <string.h>

static const char *const names[] = {"AES-128-GCM", "id-aes128-GCM:AES-128-GCM",
                                    "2.16.840.1.101.3.4.1.6:aes-128-gcm", "id-aes128-GCM"};

/* The other provider offers two of the default one's ciphers as its own. */
static OSSL_PROVIDER *original;
static OSSL_ALGORITHM ciphers[3];

static OSSL_ALGORITHM renamed(const char *name, const char *new_names)
{
    int no_cache;
    const OSSL_ALGORITHM *all = OSSL_PROVIDER_query_operation(original, OSSL_OP_CIPHER, &no_cache);
    while (strncmp(all->algorithm_names, name, strlen(name)) != 0)
        all++;
    return (OSSL_ALGORITHM){new_names, "provider=other", all->implementation, NULL};
}

static const OSSL_ALGORITHM *query(void *context, int operation, int *no_cache)
{
    (void)context;
    *no_cache = 0;
    return operation == OSSL_OP_CIPHER ? ciphers : NULL;
}

static int start_provider(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in,
                          const OSSL_DISPATCH **out, void **context)
{
    (void)core, (void)in;
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))query}, {0, NULL}};
    *out = functions;
    *context = OSSL_PROVIDER_get0_provider_ctx(original);
    return 1;
}

enum { TEXT_SIZE = 40, SEALED_SIZE = TEXT_SIZE + 16 };

static void encrypt_sample(uint8_t sealed[SEALED_SIZE])
{
    static const uint8_t key[SUITE_KEY_MAX] = {1}, nonce[SUITE_NONCE_SIZE] = {2},
                         text[TEXT_SIZE] = {3};
    struct aead *aead = aead_new(suite_named("AES128-GCM-SHA256"), key);
    ck_assert_ptr_nonnull(aead);
    ck_assert(
        aead_encrypt(aead, nonce, (struct bytes){key, 5}, (struct bytes){text, TEXT_SIZE}, sealed));
    aead_free(aead);
}

START_TEST(a_cipher_is_found_under_any_of_its_names)
{
    uint8_t expected[SEALED_SIZE], sealed[SEALED_SIZE];
    original = OSSL_PROVIDER_load(NULL, "default");
    encrypt_sample(expected);

    ciphers[0] = renamed("AES-256-GCM:", "id-aes256-GCM:AES-256-GCM");
    ciphers[1] = renamed("AES-128-GCM:", names[_i]);
    ck_assert(OSSL_PROVIDER_add_builtin(NULL, "other", start_provider));
    OSSL_PROVIDER *other = OSSL_PROVIDER_load(NULL, "other");
    ck_assert(other && EVP_set_default_properties(NULL, "provider=other"));
    encrypt_sample(sealed);
    ck_assert_mem_eq(sealed, expected, SEALED_SIZE);
    OSSL_PROVIDER_unload(other);
    OSSL_PROVIDER_unload(original);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_cipher_is_found_under_any_of_its_names, 0, COUNT_OF(names));
}
