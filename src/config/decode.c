/* Has OpenSSL's store tell the forms apart and decrypt them. It knows neither PKCS#7 nor requests,
 * which have decoders of their own. */
#include "decode.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/store.h>
#include <openssl/ui.h>
#include <stdlib.h>

struct decoding {
    struct pem_file *file;
    unsigned line;
    struct passphrase_source *passphrases;
    struct error *error;
    size_t count; /* of the blocks that it has added */
    bool asked;   /* for a passphrase */
    bool failed;  /* and the error says why */
};

void passphrase_source_wipe(struct passphrase_source *source)
{
    if (source->passphrase.data)
        explicit_bzero(source->passphrase.data, source->passphrase.size);
    free(source->passphrase.data);
    source->passphrase = (struct span){0};
}

static bool get_passphrase(const struct decoding *decoding)
{
    struct passphrase_source *source = decoding->passphrases;
    const char *path = decoding->file->path;
    if (!source)
        return fail_usage(decoding->error,
                          "%s:%u: this is encrypted, which only a certificate's or a key's file "
                          "may be; take the CAs out of it with 'openssl pkcs12 -nokeys -cacerts'",
                          path, decoding->line);
    source->uses++;
    if (source->file && source->passphrase.data)
        return true;
    passphrase_source_wipe(source);
    return source->read(source->file, path, &source->passphrase, decoding->error);
}

/* OpenSSL may call it several times for one file. */
static int give_passphrase(char *buffer, int capacity, int writing, void *context)
{
    (void)writing;
    struct decoding *decoding = context;
    if (!decoding->asked && !get_passphrase(decoding))
        decoding->failed = true;
    decoding->asked = true;
    if (decoding->failed || decoding->passphrases->passphrase.size >= (size_t)capacity)
        return -1;
    struct span passphrase = decoding->passphrases->passphrase;
    memcpy(buffer, passphrase.data, passphrase.size);
    buffer[passphrase.size] = '\0';
    return (int)passphrase.size;
}

static int write_pem(BIO *out, enum pem_kind kind, const void *object)
{
    if (kind == PEM_KEY)
        return PEM_write_bio_PrivateKey(out, object, NULL, NULL, 0, NULL, NULL);
    if (kind == PEM_CRL)
        return PEM_write_bio_X509_CRL(out, object);
    return kind == PEM_REQUEST ? PEM_write_bio_X509_REQ(out, object)
                               : PEM_write_bio_X509(out, object);
}

/* Accepts NULL for no object. */
static void add(struct decoding *decoding, enum pem_kind kind, const void *object)
{
    if (!object || decoding->failed)
        return;
    char *pem = NULL;
    BIO *bio = BIO_new(BIO_s_secmem());
    if (bio && write_pem(bio, kind, object)) {
        long size = BIO_get_mem_data(bio, &pem);
        pem = OPENSSL_strndup(pem, (size_t)size);
    }
    BIO_free(bio);
    decoding->failed = !pem_add(decoding->file, kind, pem, decoding->line, decoding->error);
    decoding->count++;
}

/* NULL unless all of `der` is one such item. */
static void *decode_whole(struct bytes der, const ASN1_ITEM *item)
{
    const uint8_t *at = der.data;
    ASN1_VALUE *value = ASN1_item_d2i(NULL, &at, (long)der.size, item);
    if (at == der.data + der.size)
        return value;
    ASN1_item_free(value, item);
    return NULL;
}

static bool take_pkcs7(struct decoding *decoding, struct bytes der)
{
    PKCS7 *bundle = decode_whole(der, ASN1_ITEM_rptr(PKCS7));
    const PKCS7_SIGNED *content = bundle && PKCS7_type_is_signed(bundle) ? bundle->d.sign : NULL;
    for (int i = 0; content && i < sk_X509_num(content->cert); i++)
        add(decoding, PEM_CERTIFICATE, sk_X509_value(content->cert, i));
    for (int i = 0; content && i < sk_X509_CRL_num(content->crl); i++)
        add(decoding, PEM_CRL, sk_X509_CRL_value(content->crl, i));
    PKCS7_free(bundle);
    return decoding->count > 0;
}

static bool take_request(struct decoding *decoding, struct bytes der)
{
    X509_REQ *request = decode_whole(der, ASN1_ITEM_rptr(X509_REQ));
    add(decoding, PEM_REQUEST, request);
    X509_REQ_free(request);
    return decoding->count > 0;
}

static bool is_pkcs12(struct bytes der)
{
    PKCS12 *bundle = decode_whole(der, ASN1_ITEM_rptr(PKCS12));
    bool found = bundle != NULL;
    PKCS12_free(bundle);
    ERR_clear_error();
    return found;
}

/* False unless it has read something, and has come to the end. */
static bool take_from_store(struct decoding *decoding, struct bytes content, const UI_METHOD *ui)
{
    BIO *bio = BIO_new_mem_buf(content.data, (int)content.size);
    OSSL_STORE_CTX *store =
        bio && ui ? OSSL_STORE_attach(bio, "file", NULL, NULL, ui, decoding, NULL, NULL, NULL)
                  : NULL;
    bool whole = store != NULL;
    while (whole && !OSSL_STORE_eof(store)) {
        OSSL_STORE_INFO *info = OSSL_STORE_load(store);
        whole = info != NULL;
        if (info) {
            add(decoding, PEM_CERTIFICATE, OSSL_STORE_INFO_get0_CERT(info));
            add(decoding, PEM_KEY, OSSL_STORE_INFO_get0_PKEY(info));
            add(decoding, PEM_CRL, OSSL_STORE_INFO_get0_CRL(info));
        }
        OSSL_STORE_INFO_free(info);
    }
    OSSL_STORE_close(store);
    BIO_free(bio);
    return whole && decoding->count > 0;
}

/* Old Windows exports have RC2, which is in the legacy provider. It is loaded apart, so that it
 * serves for nothing else, and as the thread's default, since the store gives PKCS#12 no other. */
static bool take_with_old_ciphers(struct decoding *decoding, struct bytes content, bool *has_legacy)
{
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    if (!library) {
        decoding->failed = !fail(decoding->error, "out of memory");
        return false;
    }
    OSSL_PROVIDER *usual = OSSL_PROVIDER_load(library, "default");
    OSSL_PROVIDER *legacy = OSSL_PROVIDER_load(library, "legacy");
    *has_legacy = legacy != NULL;
    /* OpenSSL notes how to free this in the default context, once: it must be the lasting one. */
    UI_METHOD *ui = UI_UTIL_wrap_read_pem_callback(give_passphrase, false);
    OSSL_LIB_CTX *before = OSSL_LIB_CTX_set0_default(library);
    bool done = take_from_store(decoding, content, ui);
    OSSL_LIB_CTX_set0_default(before);
    UI_destroy_method(ui);
    ERR_clear_error();
    if (legacy)
        OSSL_PROVIDER_unload(legacy);
    if (usual)
        OSSL_PROVIDER_unload(usual);
    OSSL_LIB_CTX_free(library);
    return done;
}

enum decode_result decode_binary(struct pem_file *file, struct bytes content, unsigned line,
                                 struct passphrase_source *passphrases, struct error *error)
{
    struct decoding decoding = {file, line, passphrases, error, .count = 0};
    bool has_legacy = true;
    bool done = take_pkcs7(&decoding, content) || take_request(&decoding, content) ||
                take_with_old_ciphers(&decoding, content, &has_legacy);
    ERR_clear_error();
    if (decoding.failed)
        return DECODE_FAILED;
    file->exposed &= !decoding.asked; /* others can read it, but not the key in it */
    if (done || !(decoding.asked || is_pkcs12(content)))
        return done ? DECODED : DECODE_UNKNOWN;
    error_set(error, EXIT_USAGE, "%s:%u: %sthe file is damaged, or %s", file->path, line,
              decoding.asked ? "the passphrase is wrong, or " : "",
              has_legacy ? "OpenSSL lacks its cipher"
                         : "it has RC2 as old Windows exports do; for that, install OpenSSL's "
                           "legacy provider, or export it again with AES");
    return DECODE_FAILED;
}

enum decode_result decode_block(struct pem_file *file, const struct pem_block *block,
                                struct passphrase_source *passphrases, struct error *error)
{
    struct bytes text = pem_bytes(block);
    unsigned line = block->line;
    if (pem_is_encrypted(block)) /* its header may name the cipher */
        return decode_binary(file, text, line, passphrases, error);

    char *label = NULL, *header = NULL;
    uint8_t *der = NULL;
    long size = 0;
    BIO *bio = BIO_new_mem_buf(text.data, (int)text.size);
    enum decode_result result =
        bio && PEM_read_bio(bio, &label, &header, &der, &size)
            ? decode_binary(file, (struct bytes){der, (size_t)size}, line, passphrases, error)
            : DECODE_UNKNOWN;
    BIO_free(bio);
    OPENSSL_free(label);
    OPENSSL_free(header);
    OPENSSL_clear_free(der, (size_t)size);
    ERR_clear_error();
    return result;
}
