/* Encrypts content under a new key, and locks that key. */
#include "key_wrapping.h"

#include "dtlsvpn/seal/secret.h"

#include <assert.h>
#include <openssl/rand.h>

/* 128 MiB, and as long as starting the daemon may take. A TPM limits guessing itself, and takes its
 * own share of that time. */
static const struct scrypt_cost cost_alone = {.log_n = 17, .r = 8, .p = 1};
static const struct scrypt_cost cost_with_tpm = {.log_n = 16, .r = 8, .p = 1};

_Static_assert(sizeof(struct seal_header) + 128 <= SEAL_OVERHEAD_MAX, "any header fits");

static bool openssl_failed(struct error *error)
{
    return fail(error, "OpenSSL cannot encrypt");
}

static bool generate_key(struct seal_key *key, struct error *error)
{
    return RAND_priv_bytes(key->bytes, sizeof key->bytes) > 0 || openssl_failed(error);
}

static bool add_main_lock(struct seal_header *header, const struct seal_plan *plan,
                          const char *name, const struct seal_key *key, struct error *error)
{
    struct passphrase_request request = {"passphrase", name, plan->passphrase_file, .fresh = true};
    struct lock_secrets secrets = {0};
    struct seal_key lock;
    bool done = (!plan->passphrase || lock_take_passphrase(&secrets, header, &request, error)) &&
                (!plan->tpm || (generate_key(&secrets.from_tpm, error) &&
                                tpm_seal(plan->tcti, plan->passphrase ? &secrets.auth : NULL,
                                         plan->pcrs, &secrets.from_tpm, &header->tpm, error))) &&
                lock_main(&secrets, header, &lock, error) &&
                (cipher_wrap(&lock, key, &header->main) || openssl_failed(error));
    explicit_bzero(&secrets, sizeof secrets);
    explicit_bzero(&lock, sizeof lock);
    return done;
}

static bool add_recovery_lock(struct seal_header *header, struct recovery_text *recovery,
                              const struct seal_key *key, struct error *error)
{
    struct seal_key lock;
    bool done =
        (lock_new_recovery_key(recovery) || openssl_failed(error)) &&
        lock_recovery((struct bytes){(const uint8_t *)recovery->text, strlen(recovery->text)},
                      header, &lock, error) &&
        (cipher_wrap(&lock, key, &header->recovery) || openssl_failed(error));
    explicit_bzero(&lock, sizeof lock);
    return done;
}

static bool assemble(const struct seal_header *header, const struct seal_key *key,
                     struct bytes content, struct span *file, struct error *error)
{
    if (!secret_new(file, content.size + SEAL_OVERHEAD_MAX, error))
        return false;
    struct writer writer = writer_of(file->data, file->size);
    bool done = seal_header_write(header, &writer);
    struct bytes header_bytes = writer_bytes(&writer);
    uint8_t *ciphertext = write_room(&writer, content.size + SEAL_TAG_SIZE);
    file->size = writer.size;
    if (done && ciphertext && cipher_encrypt(key, header->nonce, header_bytes, content, ciphertext))
        return true;
    secret_free(file);
    return openssl_failed(error);
}

bool seal_read_plan(struct bytes file, struct seal_plan *plan, struct error *error)
{
    struct seal_parts parts;
    if (!seal_header_read(&parts, file, error))
        return false;
    plan->passphrase = parts.header.locks & LOCK_PASSPHRASE;
    plan->tpm = parts.header.locks & LOCK_TPM;
    plan->pcrs = parts.header.tpm.pcrs;
    return true;
}

bool seal_content(const struct seal_plan *plan, const char *name, struct bytes content,
                  struct span *file, struct recovery_text *recovery, struct error *error)
{
    assert(plan->passphrase || plan->tpm);
    *file = (struct span){0};
    if (content.size > SEAL_CONTENT_MAX)
        return fail_usage(error, "too large: the limit is %d bytes", SEAL_CONTENT_MAX);
    struct seal_header header = {.locks = (plan->passphrase ? LOCK_PASSPHRASE : 0U) |
                                          (plan->tpm ? LOCK_TPM : 0U) |
                                          (recovery ? LOCK_RECOVERY : 0U),
                                 .content_size = (uint32_t)content.size};
    if (plan->passphrase)
        header.cost = plan->tpm ? cost_with_tpm : cost_alone;
    struct seal_key key;
    bool done = (RAND_bytes(header.salt, sizeof header.salt) > 0 || openssl_failed(error)) &&
                generate_key(&key, error) && add_main_lock(&header, plan, name, &key, error) &&
                (!recovery || add_recovery_lock(&header, recovery, &key, error)) &&
                assemble(&header, &key, content, file, error);
    explicit_bzero(&key, sizeof key);
    return done;
}

bool seal_again(const struct unlocker *unlocker, struct bytes model, struct bytes content,
                struct span *file, struct error *error)
{
    struct seal_parts parts;
    struct seal_header *header = &parts.header;
    *file = (struct span){0};
    if (!seal_header_read(&parts, model, error))
        return false;
    assert(unlocker->has_key && content.size <= SEAL_CONTENT_MAX &&
           memcmp(unlocker->wrapped, header->main.bytes, sizeof unlocker->wrapped) == 0);
    header->content_size = (uint32_t)content.size;
    header->has_nonce = true;
    return (RAND_bytes(header->nonce, sizeof header->nonce) > 0 || openssl_failed(error)) &&
           assemble(header, &unlocker->key, content, file, error);
}
