/* Finds PEM blocks, tidies them for OpenSSL, and says which one is at fault. */
#include "pem.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/sheet.h"

#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>

static bool matches(const char *pattern, const char *line)
{
    return fnmatch(pattern, line, 0) == 0;
}

const char *pem_kind_name(enum pem_kind kind)
{
    return kind == PEM_KEY ? "PRIVATE KEY" : "CERTIFICATE";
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
        if (matches(SHEET_LAYER_MARK "[1-9]", begin))
            layer = (unsigned)(begin[strlen(SHEET_LAYER_MARK)] - '0');
        if (!matches("-----BEGIN *", begin))
            continue;
        unsigned last = first + 1;
        while (last < text->line_count && !matches("-----*", text->lines[last]))
            last++;
        if (last == text->line_count || !matches("-----END *", text->lines[last]))
            return fail_usage(error, "%s:%u: this PEM block has no END line; copy the file again",
                              text->path, first + 1);

        enum pem_kind kind = matches("* CERTIFICATE-*", begin)   ? PEM_CERTIFICATE
                             : matches("* PRIVATE KEY-*", begin) ? PEM_KEY
                                                                 : PEM_KINDS;
        if (kind != PEM_KINDS && !copy_block(&file->blocks[kind], text, first, last, layer, error))
            return false;
        for (unsigned i = first; i <= last; i++)
            text->lines[i][0] = '\0';
    }
    return true;
}

bool pem_read(struct pem_file *file, const char *path, struct error *error)
{
    struct text text;
    *file = (struct pem_file){0};
    bool done = text_read(&text, path, error) && pem_take(file, &text, error);
    text_free(&text);
    return done;
}

static struct bytes block_bytes(const struct pem_block *block)
{
    return (struct bytes){(const uint8_t *)block->pem, strlen(block->pem)};
}

static bool is_certificate(const struct pem_block *block)
{
    char no_passphrase[] = "";
    BIO *bio = BIO_new_mem_buf(block->pem, -1);
    X509 *certificate = bio ? PEM_read_bio_X509(bio, NULL, NULL, no_passphrase) : NULL;
    bool parsed = certificate != NULL;
    X509_free(certificate);
    BIO_free(bio);
    ERR_clear_error();
    return parsed;
}

/* A key block holds its public half too, so it still matches the certificate when a character of
 * the private half has changed. */
static bool check_halves(EVP_PKEY *key, struct error *error)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, NULL);
    bool damaged = context && EVP_PKEY_pairwise_check(context) == 0;
    EVP_PKEY_CTX_free(context);
    ERR_clear_error();
    return !damaged || fail_usage(error, "the PRIVATE KEY block is damaged");
}

bool pem_refuse_absence(const char *path, enum pem_kind kind, struct error *error)
{
    return fail_usage(error, "%s:1: the file has no %s block", path, pem_kind_name(kind));
}

bool pem_identity(const struct pem_block *certificate, const struct pem_block *key,
                  struct identity *identity, struct error *error)
{
    if (identity_from_pem(identity, block_bytes(certificate), block_bytes(key), error) &&
        check_halves(identity->key, error))
        return true;
    const struct pem_block *culprit = is_certificate(certificate) ? key : certificate;
    error_prefix(error, "%s:%u", culprit->path, culprit->line);
    identity_free(identity);
    return false;
}

bool pem_authorities(const struct pem_file *file, char **text, struct error *error)
{
    const struct pem_list *list = &file->blocks[PEM_CERTIFICATE];
    if (list->count == 0)
        return pem_refuse_absence(file->path, PEM_CERTIFICATE, error);
    size_t size = 1;
    for (size_t i = 0; i < list->count; i++) {
        if (!is_certificate(&list->items[i]))
            return fail_usage(error, "%s:%u: the CERTIFICATE block is damaged", file->path,
                              list->items[i].line);
        size += strlen(list->items[i].pem);
    }
    char *end = *text = malloc(size);
    for (size_t i = 0; end && i < list->count; i++)
        end = stpcpy(end, list->items[i].pem);
    return end || fail(error, "out of memory");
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
