/* Reads a file of certificates, keys, CRLs or requests, in whichever form, as plain PEM blocks. */
#include "decode.h"

#include "dtlsvpn/config/file_snapshot.h"

#include <ctype.h>
#include <openssl/crypto.h>

static const char armour[] = "-----BEGIN ";

/* Windows labels PKCS#7 as a certificate. Who gives no passphrase has no use for a key. */
static bool needs_decoding(const struct pem_block *block, enum pem_kind kind, bool has_passphrases)
{
    struct error ignored;
    return kind == PEM_BUNDLE || (kind == PEM_KEY && has_passphrases && pem_is_encrypted(block)) ||
           (kind == PEM_CERTIFICATE && !pem_check(block, kind, &ignored));
}

/* Moves the blocks of `found` to `file`, with what is inside those that are not plain. */
static bool unwrap(struct pem_file *file, struct pem_file *found,
                   struct passphrase_source *passphrases, bool *decoded, struct error *error)
{
    for (enum pem_kind kind = 0; kind < PEM_KINDS; kind++) {
        for (size_t i = 0; i < found->blocks[kind].count; i++) {
            struct pem_block *block = &found->blocks[kind].items[i];
            enum decode_result result = needs_decoding(block, kind, passphrases != NULL)
                                            ? decode_block(file, block, passphrases, error)
                                            : DECODE_UNKNOWN;
            *decoded |= result == DECODED;
            if (result == DECODE_FAILED)
                return false;
            if (result == DECODED)
                continue;
            if (kind == PEM_BUNDLE)
                return fail_usage(error, "%s:%u: the %s block is damaged", block->path, block->line,
                                  pem_kind_name(kind));
            char *pem = block->pem;
            block->pem = NULL;
            if (!pem_add(file, kind, pem, block->line, error))
                return false;
        }
    }
    return true;
}

static bool take_text(struct pem_file *file, struct text *text,
                      struct passphrase_source *passphrases, bool *decoded, struct error *error)
{
    struct pem_file found;
    bool done = pem_take(&found, text, error) && unwrap(file, &found, passphrases, decoded, error);
    pem_free(&found);
    return done;
}

/* The names that `openssl pkcs12` writes between the blocks are in Latin-1. */
static void blank_out_foreign_letters(struct span content)
{
    if (!memmem(content.data, content.size, armour, strlen(armour)) ||
        memchr(content.data, 0, content.size))
        return;
    for (size_t i = 0; i < content.size; i++)
        content.data[i] = isascii(content.data[i]) ? content.data[i] : ' ';
}

static bool take_binary(struct pem_file *file, struct bytes content,
                        struct passphrase_source *passphrases, struct error *error)
{
    enum decode_result result = decode_binary(file, content, 1, passphrases, error);
    if (result != DECODE_UNKNOWN)
        return result == DECODED;
    return fail_usage(error,
                      "%s:1: this is not one whole file of PEM, DER, PKCS#7 or PKCS#12, nor other "
                      "text in UTF-8, or in UTF-16 with a byte order mark",
                      file->path);
}

/* A passphrase is slow by design, and who reads the snapshot must not be held up. */
static bool keep_in_snapshot(const struct pem_file *file, struct error *error)
{
    char *pem = pem_join(file->blocks, PEM_KINDS);
    if (!pem)
        return fail(error, "out of memory");
    snapshot_add(file->path, (const uint8_t *)pem, strlen(pem), file->exposed);
    identity_free_pem(pem);
    return true;
}

bool pem_read(struct pem_file *file, const char *path, struct passphrase_source *passphrases,
              struct error *error)
{
    struct text text;
    struct span raw = {0};
    bool done = text_load(&text, path, error), decoded = false;
    *file = (struct pem_file){.path = path, .exposed = text.exposed};
    if (done) {
        raw = (struct span){OPENSSL_memdup(text.storage.data, text.storage.size + 1),
                            text.storage.size};
        done = raw.data || fail(error, "out of memory");
    }
    if (done) {
        blank_out_foreign_letters(text.storage);
        if (text_decode(&text, error))
            done = take_text(file, &text, passphrases, &decoded, error);
        else
            done = decoded = take_binary(file, span_bytes(raw), passphrases, error);
    }
    OPENSSL_clear_free(raw.data, raw.size);
    text_free(&text);
    return done && (!decoded || keep_in_snapshot(file, error));
}
