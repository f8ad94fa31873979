/* The least that an OpenSSL provider needs to forward signatures: provider-keymgmt(7) and
 * provider-signature(7). It has a library context of its own, so no other key can end up in it. */
#include "dtlsvpn/dtls/remote_key.h"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <string.h>

#define PROVIDER     "dtlsvpn"
#define PARAM_SIGNER "dtlsvpn-signer"

enum { REASON_NO_SIGNATURE = 1 };

struct key {
    EVP_PKEY *public_key; /* in the default library context */
    struct signer signer; /* none in a key that is imported only to be compared */
};

struct signing {
    const struct key *key;
    EVP_MD_CTX *hash;
};

static void *key_new(void *provider)
{
    (void)provider;
    return OPENSSL_zalloc(sizeof(struct key));
}

static void key_free(void *key)
{
    if (key)
        EVP_PKEY_free(((struct key *)key)->public_key);
    OPENSSL_free(key);
}

static int key_has(const void *key, int selection)
{
    (void)selection;
    return key && ((const struct key *)key)->public_key;
}

static int key_match(const void *a, const void *b, int selection)
{
    (void)selection;
    return EVP_PKEY_eq(((const struct key *)a)->public_key, ((const struct key *)b)->public_key) ==
           1;
}

static int key_import(void *context, int selection, const OSSL_PARAM parameters[])
{
    (void)selection;
    struct key *key = context;
    const OSSL_PARAM *signer = OSSL_PARAM_locate_const(parameters, PARAM_SIGNER);
    if (signer)
        memcpy(&key->signer, signer->data, sizeof key->signer);
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    bool done = maker && EVP_PKEY_fromdata_init(maker) > 0 &&
                EVP_PKEY_fromdata(maker, &key->public_key, EVP_PKEY_PUBLIC_KEY,
                                  (OSSL_PARAM *)parameters) > 0;
    EVP_PKEY_CTX_free(maker);
    return done;
}

static int key_get(void *key, OSSL_PARAM parameters[])
{
    return EVP_PKEY_get_params(((const struct key *)key)->public_key, parameters);
}

static const char *key_operation(int operation)
{
    return operation == OSSL_OP_SIGNATURE ? "ECDSA" : NULL;
}

/* OpenSSL insists that lists of parameters exist, but never needs to read ours. */
static const OSSL_PARAM *unlisted(void)
{
    static const OSSL_PARAM none[] = {OSSL_PARAM_END};
    return none;
}

static const OSSL_PARAM *key_import_list(int selection)
{
    (void)selection;
    return unlisted();
}

static const OSSL_PARAM *key_get_list(void *provider)
{
    (void)provider;
    return unlisted();
}

static const OSSL_PARAM *signing_get_list(void *signing, void *provider)
{
    (void)signing, (void)provider;
    return unlisted();
}

static void *signing_new(void *provider, const char *properties)
{
    (void)provider, (void)properties;
    return OPENSSL_zalloc(sizeof(struct signing));
}

static void signing_free(void *signing)
{
    if (signing)
        EVP_MD_CTX_free(((struct signing *)signing)->hash);
    OPENSSL_free(signing);
}

static void *signing_copy(void *context)
{
    const struct signing *original = context;
    struct signing *copy = signing_new(NULL, NULL);
    if (copy)
        *copy = (struct signing){original->key, EVP_MD_CTX_new()};
    if (copy && copy->hash && EVP_MD_CTX_copy_ex(copy->hash, original->hash))
        return copy;
    signing_free(copy);
    return NULL;
}

static int signing_start(void *context, const char *hash, void *key, const OSSL_PARAM parameters[])
{
    (void)parameters;
    struct signing *signing = context;
    signing->key = key ?: signing->key;
    signing->hash = signing->hash ?: EVP_MD_CTX_new();
    EVP_MD *asked = EVP_MD_fetch(NULL, hash ?: "SHA256", NULL);
    bool done = signing->hash && asked && EVP_MD_is_a(asked, "SHA256") &&
                EVP_DigestInit_ex(signing->hash, asked, NULL);
    EVP_MD_free(asked);
    return done;
}

static int signing_add(void *signing, const uint8_t *data, size_t size)
{
    return EVP_DigestUpdate(((struct signing *)signing)->hash, data, size);
}

static int signing_finish(void *context, uint8_t *out, size_t *size, size_t capacity)
{
    const struct signing *signing = context;
    const struct signer *signer = &signing->key->signer;
    struct digest digest;
    struct signature signature = {.size = sizeof signature.bytes};
    if (out &&
        !(EVP_DigestFinal_ex(signing->hash, digest.bytes, NULL) &&
          signer->sign(signer->context, &digest, &signature) && signature.size <= capacity)) {
        ERR_raise(ERR_LIB_USER, REASON_NO_SIGNATURE);
        return 0;
    }
    if (out)
        memcpy(out, signature.bytes, signature.size);
    *size = signature.size;
    return 1;
}

/* What a certificate or a request says about its signature. */
static int signing_get(void *signing, OSSL_PARAM parameters[])
{
    (void)signing;
    static const uint8_t ecdsa_with_sha256[] = {0x30, 0x0a, 0x06, 0x08, 0x2a, 0x86,
                                                0x48, 0xce, 0x3d, 0x04, 0x03, 0x02};
    OSSL_PARAM *wanted = OSSL_PARAM_locate(parameters, OSSL_SIGNATURE_PARAM_ALGORITHM_ID);
    return !wanted ||
           OSSL_PARAM_set_octet_string(wanted, ecdsa_with_sha256, sizeof ecdsa_with_sha256);
}

/* clang-format off */
#define FUNCTION(id, function) {OSSL_FUNC_##id, (void (*)(void))(function)}
/* clang-format on */

static const OSSL_DISPATCH key_functions[] = {
    FUNCTION(KEYMGMT_NEW, key_new),
    FUNCTION(KEYMGMT_FREE, key_free),
    FUNCTION(KEYMGMT_HAS, key_has),
    FUNCTION(KEYMGMT_MATCH, key_match),
    FUNCTION(KEYMGMT_IMPORT, key_import),
    FUNCTION(KEYMGMT_IMPORT_TYPES, key_import_list),
    FUNCTION(KEYMGMT_GET_PARAMS, key_get),
    FUNCTION(KEYMGMT_GETTABLE_PARAMS, key_get_list),
    FUNCTION(KEYMGMT_QUERY_OPERATION_NAME, key_operation),
    {0},
};

static const OSSL_DISPATCH signing_functions[] = {
    FUNCTION(SIGNATURE_NEWCTX, signing_new),
    FUNCTION(SIGNATURE_FREECTX, signing_free),
    FUNCTION(SIGNATURE_DUPCTX, signing_copy),
    FUNCTION(SIGNATURE_DIGEST_SIGN_INIT, signing_start),
    FUNCTION(SIGNATURE_DIGEST_SIGN_UPDATE, signing_add),
    FUNCTION(SIGNATURE_DIGEST_SIGN_FINAL, signing_finish),
    FUNCTION(SIGNATURE_GET_CTX_PARAMS, signing_get),
    FUNCTION(SIGNATURE_GETTABLE_CTX_PARAMS, signing_get_list),
    {0},
};

static const OSSL_ALGORITHM *provider_offer(void *provider, int operation, int *no_cache)
{
    (void)provider;
    static const OSSL_ALGORITHM keys[] = {
        {"EC:id-ecPublicKey", "provider=" PROVIDER, key_functions, NULL}, {0}};
    static const OSSL_ALGORITHM signatures[] = {
        {"ECDSA", "provider=" PROVIDER, signing_functions, NULL}, {0}};
    *no_cache = 0;
    if (operation == OSSL_OP_KEYMGMT)
        return keys;
    return operation == OSSL_OP_SIGNATURE ? signatures : NULL;
}

static int provider_start(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in,
                          const OSSL_DISPATCH **out, void **provider)
{
    (void)core, (void)in;
    static const OSSL_DISPATCH functions[] = {FUNCTION(PROVIDER_QUERY_OPERATION, provider_offer),
                                              {0}};
    static const ERR_STRING_DATA reasons[] = {{ERR_PACK(ERR_LIB_USER, 0, REASON_NO_SIGNATURE),
                                               "the TPM has not signed; the log says why"},
                                              {0}};
    *out = functions;
    *provider = NULL;
    return ERR_load_strings_const(reasons);
}

bool remote_key_open(struct remote_key *remote, EVP_PKEY *public_key, struct signer signer)
{
    remote->library = OSSL_LIB_CTX_new();
    if (!remote->library || !OSSL_PROVIDER_add_builtin(remote->library, PROVIDER, provider_start))
        return false;
    remote->provider = OSSL_PROVIDER_load(remote->library, PROVIDER);
    OSSL_PARAM *public_half = NULL;
    if (!remote->provider || !EVP_PKEY_todata(public_key, EVP_PKEY_PUBLIC_KEY, &public_half))
        return false;

    const OSSL_PARAM private_half[] = {
        OSSL_PARAM_construct_octet_string(PARAM_SIGNER, &signer, sizeof signer), OSSL_PARAM_END};
    OSSL_PARAM *both = OSSL_PARAM_merge(public_half, private_half);
    EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(remote->library, "EC", NULL);
    bool done = both && maker && EVP_PKEY_fromdata_init(maker) > 0 &&
                EVP_PKEY_fromdata(maker, &remote->key, EVP_PKEY_KEYPAIR, both) > 0;
    EVP_PKEY_CTX_free(maker);
    OSSL_PARAM_free(both);
    OSSL_PARAM_free(public_half);
    return done;
}

void remote_key_close(struct remote_key *remote)
{
    EVP_PKEY_free(remote->key);
    if (remote->provider)
        OSSL_PROVIDER_unload(remote->provider);
    OSSL_LIB_CTX_free(remote->library);
    *remote = (struct remote_key){0};
}
