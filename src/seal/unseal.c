/* Gets a sealed file's key out of its locks, and decrypts it. */
#include "key_wrapping.h"

#include "dtlsvpn/seal/secret.h"

#include <openssl/crypto.h>

static bool fail_changed(struct error *error)
{
    return fail_usage(error, "the file was changed: it fails authentication; use another copy");
}

static bool fail_wrong_passphrase(bool counted, struct error *error)
{
    return fail_usage(error, "wrong passphrase%s",
                      counted ? "; the TPM allows only a few tries" : "");
}

static bool ask_tpm(struct unlocker *unlocker, const struct seal_header *header,
                    struct lock_secrets *secrets, struct error *error)
{
    const struct seal_key *auth = header->locks & LOCK_PASSPHRASE ? &secrets->auth : NULL;
    bool refused = auth && CRYPTO_memcmp(auth, &unlocker->refused, sizeof *auth) == 0;
    if (!refused &&
        tpm_unseal(unlocker->tcti, auth, &header->tpm, &secrets->from_tpm, &refused, error))
        return true;
    if (refused) {
        unlocker->refused = secrets->auth;
        return auth ? fail_wrong_passphrase(true, error) : fail_changed(error);
    }
    struct error cause = *error;
    if (header->locks & LOCK_RECOVERY)
        error_set(error, cause.exit_status, "%s; or use 'dtlsvpn unseal --recovery'",
                  cause.message);
    return false;
}

static bool open_main_lock(struct unlocker *unlocker, const struct seal_header *header,
                           const char *name, struct seal_key *key, struct error *error)
{
    struct passphrase_request request = {"passphrase", name, unlocker->passphrase_file,
                                         .unattended = unlocker->unattended};
    struct lock_secrets secrets = {0};
    struct seal_key lock;
    bool has_tpm = header->locks & LOCK_TPM;
    bool done = (!(header->locks & LOCK_PASSPHRASE) ||
                 lock_take_passphrase(&secrets, header, &request, error)) &&
                (!has_tpm || ask_tpm(unlocker, header, &secrets, error)) &&
                lock_main(&secrets, header, &lock, error) &&
                (cipher_unwrap(&lock, &header->main, key) ||
                 (has_tpm ? fail_changed(error) : fail_wrong_passphrase(false, error)));
    explicit_bzero(&secrets, sizeof secrets);
    explicit_bzero(&lock, sizeof lock);
    return done;
}

static bool open_recovery_lock(const struct unlocker *unlocker, const struct seal_header *header,
                               const char *name, struct seal_key *key, struct error *error)
{
    if (!(header->locks & LOCK_RECOVERY))
        return fail_usage(error, "it was sealed without a recovery key");
    struct passphrase_request request = {"recovery key", name, unlocker->passphrase_file,
                                         .unattended = unlocker->unattended};
    struct span typed;
    struct seal_key lock;
    bool done =
        passphrase_get(&request, &typed, error) &&
        lock_recovery(span_bytes(typed), header, &lock, error) &&
        (cipher_unwrap(&lock, &header->recovery, key) || fail_usage(error, "wrong recovery key"));
    secret_free(&typed);
    explicit_bzero(&lock, sizeof lock);
    return done;
}

static bool find_key(struct unlocker *unlocker, const struct seal_parts *parts, const char *name,
                     struct error *error)
{
    if (unlocker->has_key &&
        memcmp(unlocker->wrapped, parts->header.main.bytes, sizeof unlocker->wrapped) == 0)
        return true;
    struct seal_key key;
    bool done = unlocker->recovery ? open_recovery_lock(unlocker, &parts->header, name, &key, error)
                                   : open_main_lock(unlocker, &parts->header, name, &key, error);
    if (done) {
        unlocker->has_key = true;
        unlocker->key = key;
        memcpy(unlocker->wrapped, parts->header.main.bytes, sizeof unlocker->wrapped);
    }
    explicit_bzero(&key, sizeof key);
    return done;
}

bool unseal_content(struct unlocker *unlocker, const char *name, struct bytes file,
                    struct span *content, struct error *error)
{
    *content = (struct span){0};
    struct seal_parts parts;
    if (!seal_header_read(&parts, file, error) || !find_key(unlocker, &parts, name, error) ||
        !secret_new(content, parts.header.content_size, error))
        return false;
    if (cipher_decrypt(&unlocker->key, parts.header.nonce, parts.header_bytes, parts.ciphertext,
                       content->data))
        return true;
    secret_free(content);
    return fail_changed(error);
}

void unlocker_wipe(struct unlocker *unlocker)
{
    explicit_bzero(unlocker, sizeof *unlocker);
}
