/* Finds PEM blocks, tidies them for OpenSSL, and says which one is at fault. */
#include "pem.h"

#include "dtlsvpn/base/finding.h"
#include "dtlsvpn/config/ini.h"

#include <assert.h>
#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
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
    [PEM_BUNDLE] = {"PKCS#7 or PKCS#12", "* PKCS*"},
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

bool pem_add(struct pem_file *file, enum pem_kind kind, char *pem, unsigned line,
             struct error *error)
{
    struct pem_list *list = &file->blocks[kind];
    struct pem_block *items =
        pem ? reallocarray(list->items, list->count + 1, sizeof *items) : NULL;
    if (!items) {
        identity_free_pem(pem);
        return fail(error, "out of memory");
    }
    items[list->count++] = (struct pem_block){pem, file->path, line, .layer = 0};
    list->items = items;
    return true;
}

/* OpenSSL wants an empty line after the header of an encrypted key, and no other. */
static char *copy_lines(const struct text *text, unsigned first, unsigned last)
{
    size_t size = 1;
    for (unsigned i = first; i <= last; i++)
        size += strlen(text->lines[i]) + 2;
    char *pem = OPENSSL_zalloc(size), *end = pem;
    for (unsigned i = first; pem && i <= last; i++) {
        const char *line = text->lines[i];
        if (line[0] != '\0')
            end = stpcpy(stpcpy(end, line), matches("DEK-Info:*", line) ? "\n\n" : "\n");
    }
    return pem;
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
        if (kind != PEM_KINDS) {
            if (!pem_add(file, kind, copy_lines(text, first, last), first + 1, error))
                return false;
            file->blocks[kind].items[file->blocks[kind].count - 1].layer = layer;
        }
        for (unsigned i = first; i <= last; i++)
            text->lines[i][0] = '\0';
    }
    return true;
}

char *pem_join(const struct pem_list *lists, size_t count)
{
    size_t size = 1;
    for (const struct pem_list *list = lists; list < lists + count; list++)
        for (size_t i = 0; i < list->count; i++)
            size += strlen(list->items[i].pem);
    char *pem = OPENSSL_zalloc(size), *end = pem;
    for (const struct pem_list *list = lists; pem && list < lists + count; list++)
        for (size_t i = 0; i < list->count; i++)
            end = stpcpy(end, list->items[i].pem);
    return pem;
}

struct bytes pem_bytes(const struct pem_block *block)
{
    return (struct bytes){(const uint8_t *)block->pem, strlen(block->pem)};
}

bool pem_is_encrypted(const struct pem_block *block)
{
    return strstr(block->pem, "BEGIN ENCRYPTED ") || strstr(block->pem, "\nDEK-Info:");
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

bool pem_check_size(const struct identity *identity, struct error *error)
{
    char *pem = identity->chain ? identity_to_pem(identity) : NULL;
    size_t size = pem ? strlen(pem) : 0;
    identity_free_pem(pem);
    return size < IDENTITY_PEM_MAX ||
           fail_usage(error,
                      "the certificate, its chain and its key are too large: they may take %d KiB "
                      "as PEM; put the chain in the other end's CA file instead",
                      IDENTITY_PEM_MAX / 1024);
}

bool pem_identity(const struct pem_list *certificates, const struct pem_block *key,
                  struct identity *identity, struct error *error)
{
    for (size_t i = 0; i < certificates->count; i++) {
        if (!pem_check(&certificates->items[i], PEM_CERTIFICATE, error))
            return false;
    }
    if (pem_is_encrypted(key))
        return fail_usage(error,
                          "%s:%u: an encrypted key needs a file of its own; set 'key' and "
                          "'key-passphrase-file'",
                          key->path, key->line);
    struct pem_block all = {.pem = pem_join(certificates, 1)};
    if (!all.pem)
        return fail(error, "out of memory");
    bool done = identity_from_pem(identity, pem_bytes(&all), pem_bytes(key), error) &&
                (identity->tpm_key || check_key_pair(identity->key, error)) &&
                pem_check_size(identity, error);
    OPENSSL_free(all.pem);
    if (done)
        return true;
    error_prefix(error, "%s:%u", key->path, key->line);
    identity_free(identity);
    return false;
}

/* The certificates that dtlsvpn makes all have one name, and each would seem to issue the rest. */
static bool has_issued_another(X509 *ca, X509 *const *all, size_t count)
{
    for (size_t i = 0; ca && i < count; i++) {
        if (all[i] && X509_subject_name_cmp(ca, all[i]) != 0 &&
            X509_check_issued(ca, all[i]) == X509_V_OK)
            return true;
    }
    return false;
}

bool pem_put_issuers_last(const struct pem_list *certificates, size_t *leaf_count,
                          struct error *error)
{
    size_t count = *leaf_count = certificates->count;
    if (count < 2)
        return true;
    struct pem_block *blocks = certificates->items;
    X509 **parsed = (X509 **)calloc(count, sizeof(X509 *));
    if (!parsed)
        return fail(error, "out of memory");
    for (size_t i = 0; i < count; i++)
        parsed[i] = pem_certificate(&blocks[i]);
    size_t leaves = 0;
    for (size_t i = 0; i < count; i++) {
        if (has_issued_another(parsed[i], parsed, count))
            continue;
        struct pem_block leaf = blocks[i];
        memmove(blocks + leaves + 1, blocks + leaves, (i - leaves) * sizeof *blocks);
        blocks[leaves++] = leaf;
    }
    for (size_t i = 0; i < count; i++)
        X509_free(parsed[i]);
    free((void *)parsed);
    *leaf_count = leaves;
    return true;
}

void pem_warn_if_exposed(const struct pem_file *file, const char *secret)
{
    if (file->exposed && secret)
        finding_report(
            "files",
            (struct remedy){.command = phrase("chmod 600 %s", phrase_quoted(file->path).text).text},
            "other users can read %s in %s", secret, file->path);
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
