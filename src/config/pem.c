/* Finds PEM blocks, tidies them for OpenSSL, and says which one is at fault. */
#include "pem.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/ini.h"

#include <assert.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>

static bool matches(const char *pattern, const char *line)
{
    return fnmatch(pattern, line, 0) == 0;
}

static const struct {
    const char *name;
    const char *begin; /* a pattern for its first line */
} kinds[PEM_KINDS] = {
    [PEM_CERTIFICATE] = {"CERTIFICATE", "* CERTIFICATE-*"},
    [PEM_KEY] = {"PRIVATE KEY", "* PRIVATE KEY-*"},
    [PEM_AUTHORITY] = {"TRUSTED CERTIFICATE", "* TRUSTED CERTIFICATE-*"},
    [PEM_CRL] = {"X509 CRL", "* X509 CRL-*"},
    [PEM_REQUEST] = {"CERTIFICATE REQUEST", "* CERTIFICATE REQUEST-*"},
};

const char *pem_kind_name(enum pem_kind kind)
{
    assert(kind < PEM_KINDS);
    return kinds[kind].name;
}

/* The last that matches, since a trusted certificate looks like any other too; or PEM_KINDS. */
static enum pem_kind kind_of(const char *begin)
{
    enum pem_kind found = PEM_KINDS;
    for (enum pem_kind kind = 0; kind < PEM_KINDS; kind++) {
        if (matches(kinds[kind].begin, begin))
            found = kind;
    }
    return found;
}

static bool copy_block(struct pem_list *list, const struct text *text, unsigned first,
                       unsigned last, unsigned layer, struct error *error)
{
    struct pem_block *items = reallocarray(list->items, list->count + 1, sizeof *items);
    if (!items)
        return fail(error, "out of memory");
    list->items = items;

    size_t size = 1;
    for (unsigned i = first; i <= last; i++)
        size += strlen(text->lines[i]) + 1;
    struct pem_block *block = &items[list->count++];
    *block = (struct pem_block){OPENSSL_zalloc(size), text->path, first + 1, layer};
    if (!block->pem)
        return fail(error, "out of memory");
    char *end = block->pem;
    for (unsigned i = first; i <= last; i++) {
        if (text->lines[i][0] != '\0')
            end = stpcpy(stpcpy(end, text->lines[i]), "\n");
    }
    return true;
}

bool pem_take(struct pem_file *file, struct text *text, struct error *error)
{
    *file = (struct pem_file){.path = text->path, .exposed = text->exposed};
    unsigned layer = 0;
    for (unsigned first = 0; first < text->line_count; first++) {
        const char *begin = text->lines[first];
        if (matches(INI_LAYER_MARK "[1-9]", begin))
            layer = (unsigned)(begin[strlen(INI_LAYER_MARK)] - '0');
        if (!matches("-----BEGIN *", begin))
            continue;
        unsigned last = first + 1;
        while (last < text->line_count && !matches("-----*", text->lines[last]))
            last++;
        if (last == text->line_count || !matches("-----END *", text->lines[last]))
            return fail_usage(error, "%s:%u: this PEM block has no END line; copy the file again",
                              text->path, first + 1);

        enum pem_kind kind = kind_of(begin);
        if (kind != PEM_KINDS && !copy_block(&file->blocks[kind], text, first, last, layer, error))
            return false;
        for (unsigned i = first; i <= last; i++)
            text->lines[i][0] = '\0';
    }
    return true;
}

/* PEM_KINDS if it is none of them. */
static enum pem_kind kind_of_der(struct span der)
{
    const ASN1_ITEM *items[PEM_KINDS] = {[PEM_CERTIFICATE] = ASN1_ITEM_rptr(X509),
                                         [PEM_CRL] = ASN1_ITEM_rptr(X509_CRL),
                                         [PEM_REQUEST] = ASN1_ITEM_rptr(X509_REQ)};
    for (enum pem_kind kind = 0; kind < PEM_KINDS; kind++) {
        const uint8_t *at = der.data;
        ASN1_VALUE *value =
            items[kind] ? ASN1_item_d2i(NULL, &at, (long)der.size, items[kind]) : NULL;
        ERR_clear_error();
        if (value) {
            ASN1_item_free(value, items[kind]);
            return at == der.data + der.size ? kind : PEM_KINDS;
        }
    }
    return PEM_KINDS;
}

/* A sequence of 128 bytes or more. No text begins like that. */
static bool is_der(struct span content)
{
    return content.size > 2 && content.data[0] == (V_ASN1_SEQUENCE | V_ASN1_CONSTRUCTED) &&
           content.data[1] > 0x80 && content.data[1] <= 0x84;
}

static bool turn_der_into_pem(struct text *text, struct error *error)
{
    struct span der = text->storage;
    enum pem_kind kind = kind_of_der(der);
    if (kind == PEM_KINDS)
        return fail_usage(error,
                          "%s:1: this binary file is not one whole certificate, CRL or request; "
                          "convert it to PEM",
                          text->path);
    char *pem = NULL;
    BIO *bio = BIO_new(BIO_s_mem());
    if (bio && PEM_write_bio(bio, kinds[kind].name, "", der.data, (long)der.size) > 0) {
        long size = BIO_get_mem_data(bio, &pem);
        pem = strndup(pem, (size_t)size);
    }
    BIO_free(bio);
    if (!pem)
        return fail(error, "out of memory");
    free(der.data);
    text->storage = (struct span){(uint8_t *)pem, strlen(pem)};
    return true;
}

bool pem_read(struct pem_file *file, const char *path, struct error *error)
{
    struct text text;
    *file = (struct pem_file){0};
    bool done = text_load(&text, path, error) &&
                (!is_der(text.storage) || turn_der_into_pem(&text, error)) &&
                text_decode(&text, error) && pem_take(file, &text, error);
    text_free(&text);
    return done;
}

static struct bytes block_bytes(const struct pem_block *block)
{
    return (struct bytes){(const uint8_t *)block->pem, strlen(block->pem)};
}

static void *parse_block(const struct pem_block *block, enum pem_kind kind)
{
    char no_passphrase[] = "";
    void *parsed = NULL;
    BIO *bio = BIO_new_mem_buf(block->pem, -1);
    if (bio && kind == PEM_CRL)
        parsed = PEM_read_bio_X509_CRL(bio, NULL, NULL, no_passphrase);
    else if (bio)
        parsed = PEM_read_bio_X509_AUX(bio, NULL, NULL, no_passphrase);
    BIO_free(bio);
    ERR_clear_error();
    return parsed;
}

X509 *pem_certificate(const struct pem_block *block)
{
    return parse_block(block, PEM_CERTIFICATE);
}

bool pem_check(const struct pem_block *block, enum pem_kind kind, struct error *error)
{
    void *parsed = parse_block(block, kind);
    if (!parsed)
        return fail_usage(error, "%s:%u: the %s block is damaged", block->path, block->line,
                          pem_kind_name(kind));
    if (kind == PEM_CRL)
        X509_CRL_free(parsed);
    else
        X509_free(parsed);
    return true;
}

/* A key block holds its public half too, so it still matches the certificate when a character of
 * the private half has changed. */
static bool check_key_pair(EVP_PKEY *key, struct error *error)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    bool damaged = context && EVP_PKEY_pairwise_check(context) == 0;
    EVP_PKEY_CTX_free(context);
    ERR_clear_error();
    return !damaged || fail_usage(error, "the PRIVATE KEY block is damaged");
}

bool pem_fail_missing(const char *path, enum pem_kind kind, struct error *error)
{
    return fail_usage(error, "%s:1: the file has no %s block", path, pem_kind_name(kind));
}

bool pem_identity(const struct pem_block *certificate, const struct pem_block *key,
                  struct identity *identity, struct error *error)
{
    if (identity_from_pem(identity, block_bytes(certificate), block_bytes(key), error) &&
        (identity->tpm_key || check_key_pair(identity->key, error)))
        return true;
    struct error unused;
    const struct pem_block *faulty =
        pem_check(certificate, PEM_CERTIFICATE, &unused) ? key : certificate;
    error_prefix(error, "%s:%u", faulty->path, faulty->line);
    identity_free(identity);
    return false;
}

void pem_warn_if_exposed(const struct pem_file *file, const char *secret)
{
    if (file->exposed && secret)
        log_line("warning: other users can read %s in %s; chmod 600 it", secret, file->path);
}

void pem_free(struct pem_file *file)
{
    for (struct pem_list *list = file->blocks; list < file->blocks + PEM_KINDS; list++) {
        for (size_t i = 0; i < list->count; i++)
            identity_free_pem(list->items[i].pem);
        free(list->items);
    }
    *file = (struct pem_file){0};
}
