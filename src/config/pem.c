/* Finds PEM blocks, tidies them for OpenSSL, and says which one is at fault. */
#include "pem.h"

#include "dtlsvpn/base/log.h"

#include <fnmatch.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>

static bool matches(const char *pattern, const char *line)
{
    return fnmatch(pattern, line, 0) == 0;
}

static bool copy_block(struct pem_block *block, const struct text *text, unsigned first,
                       unsigned last, struct error *error)
{
    size_t size = 1;
    for (unsigned i = first; i <= last; i++)
        size += strlen(text->lines[i]) + 1;
    *block = (struct pem_block){OPENSSL_zalloc(size), first + 1};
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
    for (unsigned first = 0; first < text->line_count; first++) {
        const char *begin = text->lines[first];
        if (!matches("-----BEGIN *", begin))
            continue;
        unsigned last = first + 1;
        while (last < text->line_count && !matches("-----*", text->lines[last]))
            last++;
        if (last == text->line_count || !matches("-----END *", text->lines[last]))
            return fail_usage(error, "%s:%u: this PEM block has no END line; copy the file again",
                              text->path, first + 1);

        struct pem_block *block = matches("* CERTIFICATE-*", begin)   ? &file->certificate
                                  : matches("* PRIVATE KEY-*", begin) ? &file->key
                                                                      : NULL;
        if (block && !block->pem && !copy_block(block, text, first, last, error))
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

bool pem_identity(const struct pem_file *certificate, const struct pem_file *key,
                  struct identity *identity, struct error *error)
{
    if (!certificate->certificate.pem)
        return fail_usage(error, "%s:1: the file has no CERTIFICATE block", certificate->path);
    if (!key->key.pem)
        return fail_usage(error, "%s:1: the file has no PRIVATE KEY block", key->path);

    if (!identity_from_pem(identity, block_bytes(&certificate->certificate), block_bytes(&key->key),
                           error) ||
        !check_halves(identity->key, error)) {
        if (is_certificate(&certificate->certificate))
            error_prefix(error, "%s:%u", key->path, key->key.line);
        else
            error_prefix(error, "%s:%u", certificate->path, certificate->certificate.line);
        identity_free(identity);
        return false;
    }
    if (key->exposed)
        log_line("warning: other users can read the private key in %s; chmod 600 it", key->path);
    return true;
}

void pem_free(struct pem_file *file)
{
    identity_free_pem(file->certificate.pem);
    identity_free_pem(file->key.pem);
    *file = (struct pem_file){0};
}
