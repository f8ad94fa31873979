/* Assigns requests, and the keys and certificates that go with them, to the layers. */
#include "dtlsvpn/config/enrolment.h"

#include "identities.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/privileged_settings.h"
#include "dtlsvpn/dtls/authority.h"
#include "dtlsvpn/dtls/subject.h"

#include <stdlib.h>

static bool locate_error(const struct pem_block *block, struct error *error)
{
    error_prefix(error, "%s:%u", block->path, block->line);
    return false;
}

/* Adds the remedy to the error. Returns false. */
static bool add_request_hint(const struct config *config, struct error *error)
{
    struct error cause = *error;
    return fail_usage(error, "%s; on the device, run: dtlsvpn request NAME%s", cause.message,
                      layers_option(config).text);
}

static bool check_count(const struct pem_file *file, enum pem_kind kind,
                        const struct config *config, struct error *error)
{
    size_t wanted = 0, count = file->blocks[kind].count;
    for (size_t i = 0; i < config->layer_count; i++)
        wanted += !layer_has_psk(&config->layers[i]);
    if (count == wanted)
        return true;
    error_set(error, EXIT_USAGE, "%s:1: the file has %zu %s block%s, and the layers take %zu",
              file->path, count, pem_kind_name(kind), count == 1 ? "" : "s", wanted);
    return add_request_hint(config, error);
}

static bool check_key(const struct config *config, size_t layer, const struct pem_block *block,
                      const EVP_PKEY *key, struct error *error)
{
    if (layer_check_key(&config->layers[layer], HOLDER_CLIENT, key, error))
        return true;
    error_prefix(error, "%s:%u: layer %zu", block->path, block->line, layer + 1);
    return add_request_hint(config, error);
}

static bool assign_requests(struct enrolment_requests *requests, const struct pem_file *file,
                            const struct config *config, struct error *error)
{
    if (!check_count(file, PEM_REQUEST, config, error))
        return false;
    const struct pem_block *block = file->blocks[PEM_REQUEST].items;
    for (size_t i = 0; i < config->layer_count; i++) {
        if (layer_has_psk(&config->layers[i]))
            continue;
        if (!key_request_read(&requests->keys[i], block->pem, error))
            return locate_error(block, error);
        if (!check_key(config, i, block, requests->keys[i].key, error))
            return false;
        requests->pem[i] = strdup(block++->pem);
        if (!requests->pem[i])
            return fail(error, "out of memory");
    }
    return true;
}

bool enrolment_read_requests(struct enrolment_requests *requests, const char *path,
                             const struct config *config, struct error *error)
{
    *requests = (struct enrolment_requests){0};
    struct pem_file file;
    bool done =
        pem_read(&file, path, NULL, error) && assign_requests(requests, &file, config, error);
    pem_free(&file);
    return done;
}

void enrolment_free_requests(struct enrolment_requests *requests)
{
    for (size_t i = 0; i < LAYERS_MAX; i++) {
        key_request_free(&requests->keys[i]);
        free(requests->pem[i]);
    }
    *requests = (struct enrolment_requests){0};
}

/* Puts the file's certificate for the identity's key, if it has one, in place of its own. */
static bool take_certificate(struct identity *identity, const struct pem_file *file)
{
    struct pem_block all = {.pem = pem_join(&file->blocks[PEM_CERTIFICATE], 1)};
    bool taken = all.pem && identity_take_certificate(identity, pem_bytes(&all));
    OPENSSL_free(all.pem);
    return taken;
}

/* Accepts NULL for `authorities` that are not known. */
static bool check_certificate(const char *authorities, const struct identity *identity,
                              const char *path, struct error *error)
{
    struct authority *authority = authorities ? authority_new(authorities, error) : NULL;
    if (!authority)
        return !authorities;
    const char *problem = authority_try(authority, identity, HOLDER_CLIENT, NULL);
    authority_free(authority);
    return !problem || fail_usage(error,
                                  "%s:1: the server would refuse this certificate: %s; it needs "
                                  "the extended key usage clientAuth, and in its own file each CA "
                                  "from its issuer up to one of the server's",
                                  path, problem);
}

static bool read_certificates(struct pem_file *file, const char *path,
                              struct passphrase_source *passphrases, struct error *error)
{
    const struct pem_list *list = &file->blocks[PEM_CERTIFICATE];
    bool done = pem_read(file, path, passphrases, error) &&
                (list->count > 0 || pem_fail_missing(path, PEM_CERTIFICATE, error));
    for (size_t i = 0; done && i < list->count; i++)
        done = pem_check(&list->items[i], PEM_CERTIFICATE, error);
    return done;
}

/* The public key of the one certificate that has issued none of the others. */
static EVP_PKEY *key_of_leaf(const struct pem_file *file, struct error *error)
{
    const struct pem_list *list = &file->blocks[PEM_CERTIFICATE];
    size_t count;
    if (!pem_put_issuers_last(list, &count, error))
        return NULL;
    X509 *leaf = count == 1 ? pem_certificate(&list->items[0]) : NULL;
    EVP_PKEY *key = leaf ? X509_get_pubkey(leaf) : NULL;
    X509_free(leaf);
    if (!key)
        error_set(error, EXIT_USAGE, "%s:1: the file must hold one client's certificate, %s",
                  file->path, count == 1 ? "with a key that OpenSSL knows" : "and only its CAs");
    return key;
}

X509 *enrolment_read_certificate(const char *path, const struct layer *server, EVP_PKEY *key,
                                 struct passphrase_source *passphrases, struct error *error)
{
    struct pem_file file;
    struct identity identity = {0};
    X509 *certificate = NULL;
    if (read_certificates(&file, path, passphrases, error))
        identity.key = key && EVP_PKEY_up_ref(key) ? key : key_of_leaf(&file, error);
    if (identity.key &&
        (take_certificate(&identity, &file) ||
         fail_usage(error, "%s:1: no certificate here is for the key of the request", path)) &&
        check_certificate(server->authorities, &identity, path, error)) {
        certificate = identity.certificate;
        identity.certificate = NULL;
    }
    identity_free(&identity);
    pem_free(&file);
    return certificate;
}

/* All that the device has to make a profile from. */
struct key_material {
    const struct answer_files *files;
    struct pem_file answer;
    struct enrolment_requests answered; /* zeroed if the request went to a CA alone */
    struct pem_file keys;               /* these two are empty without requested keys */
    struct pem_file certificates[LAYERS_MAX];
    size_t next; /* of the requested keys, or without those of the certificates' files */
};

static bool read_key_material(struct key_material *material, const struct config *config,
                              struct error *error)
{
    const struct answer_files *files = material->files;
    if (files->requested_keys && (!pem_read(&material->keys, files->requested_keys, NULL, error) ||
                                  !check_count(&material->keys, PEM_KEY, config, error) ||
                                  !check_count(&material->keys, PEM_CERTIFICATE, config, error)))
        return false;
    for (size_t i = 0; files->requested_keys && i < LAYERS_MAX && files->certificates[i]; i++) {
        if (!read_certificates(&material->certificates[i], files->certificates[i],
                               files->passphrases, error))
            return false;
    }
    return material->answer.blocks[PEM_REQUEST].count == 0 ||
           assign_requests(&material->answered, &material->answer, config, error);
}

/* Its one common name, or else all of its subject; to be freed. NULL without memory. */
static char *name_of(const X509 *certificate)
{
    char name[PEER_NAME_MAX + 1];
    const X509_NAME *subject = X509_get_subject_name(certificate);
    return identity_common_name(subject, name) ? strdup(name) : subject_text(subject);
}

/* At a renewal the answer is the old profile, whose first certificate has the registered name. */
static void warn_of_new_name(const X509 *fresh, const struct pem_file *answer)
{
    const struct pem_list *list = &answer->blocks[PEM_CERTIFICATE];
    X509 *old = list->count > 0 ? pem_certificate(&list->items[0]) : NULL;
    char *old_name = old ? name_of(old) : NULL, *name = name_of(fresh);
    if (old_name && name && strcmp(name, old_name) != 0)
        log_line("warning: the certificate is for '%s' and the old one for '%s'; the server "
                 "refuses a name that is not registered",
                 name, old_name);
    free(old_name);
    free(name);
    X509_free(old);
}

static bool check_new_certificate(const struct layer *layer, size_t index, const char *path,
                                  const struct key_material *material, struct error *error)
{
    if (index == 0)
        warn_of_new_name(layer->identity.certificate, &material->answer);
    return check_certificate(layer->authorities, &layer->identity, path, error) &&
           pem_check_size(&layer->identity, error);
}

static bool install_certificate(struct layer *layer, size_t index,
                                const struct key_material *material, struct error *error)
{
    for (size_t i = 0; i <= LAYERS_MAX; i++) {
        const struct pem_file *file = i == 0 ? &material->answer : &material->certificates[i - 1];
        if (take_certificate(&layer->identity, file))
            return check_new_certificate(layer, index, file->path, material, error);
    }
    return fail_usage(error,
                      "layer %zu uses a CA, and no certificate is for its key in %s; have the CA "
                      "sign this device's request, and give the result with --cert",
                      index + 1, material->keys.path);
}

static bool check_answered(const struct key_material *material, const struct layer *layer,
                           size_t index, bool certified, struct error *error)
{
    const EVP_PKEY *answered = material->answered.keys[index].key;
    return (answered ? EVP_PKEY_eq(answered, layer->identity.key) == 1 : certified) ||
           fail_usage(error,
                      "%s does not answer this device's request: the server has another key "
                      "for layer %zu; have the request registered with 'dtlsvpn add --request'",
                      material->answer.path, index + 1);
}

static bool take_requested_key(struct config *config, size_t index, struct key_material *material,
                               bool certified, struct error *error)
{
    struct layer *layer = &config->layers[index];
    size_t place = material->next++;
    const struct pem_block *key = &material->keys.blocks[PEM_KEY].items[place];
    struct pem_list own = {&material->keys.blocks[PEM_CERTIFICATE].items[place], 1};
    return pem_identity(&own, key, &layer->identity, error) &&
           check_key(config, index, key, layer->identity.key, error) &&
           check_answered(material, layer, index, certified, error) &&
           (!certified || install_certificate(layer, index, material, error));
}

/* For a layer without a CA, beside one whose key the CA has issued. */
static bool keep_own_key(struct layer *layer, size_t index, const struct pem_file *answer,
                         struct error *error)
{
    const struct pem_list *keys = &answer->blocks[PEM_KEY];
    for (size_t i = 0; i < keys->count; i++) {
        if (MAX(keys->items[i].layer, 1) == index + 1)
            return pem_identity(&answer->blocks[PEM_CERTIFICATE], &keys->items[i], &layer->identity,
                                error);
    }
    return fail_usage(error, "%s has no key for layer %zu; give the --dir of 'dtlsvpn request'",
                      answer->path, index + 1);
}

static bool take_issued_key(struct config *config, size_t index, struct key_material *material,
                            bool certified, struct error *error)
{
    struct layer *layer = &config->layers[index];
    const struct answer_files *files = material->files;
    if (!certified)
        return keep_own_key(layer, index, &material->answer, error);
    size_t place = material->next++;
    const char *path = files->certificates[place];
    if (!path)
        return fail_usage(error, "layer %zu uses a CA too; give a --cert for it", index + 1);
    if (!config_read_identity(&layer->identity, path, files->keys[place], files->passphrases,
                              error))
        return false;
    if (!layer_check_key(layer, HOLDER_CLIENT, layer->identity.key, error)) {
        error_prefix(error, "%s: layer %zu", path, index + 1);
        return false;
    }
    return check_answered(material, layer, index, certified, error) &&
           check_new_certificate(layer, index, path, material, error);
}

/* The profile will hold its keys and authorities itself. */
static bool take_keys(struct config *config, struct ini *ini, struct key_material *material,
                      struct error *error)
{
    const struct answer_files *files = material->files;
    for (size_t i = 0; i < config->layer_count; i++) {
        const struct layer *layer = &config->layers[i];
        if (layer_has_psk(layer))
            continue;
        struct ini_key certificate = ini_key("certificate", i), ca = ini_key("ca", i);
        bool certified = layer->authorities || ini_find(ini, certificate.text, NULL);
        ini_remove(ini, certificate.text);
        ini_remove(ini, ini_key("key", i).text);
        ini_remove(ini, ca.text);
        ini_remove(ini, ini_key("key-passphrase-file", i).text);
        if (!(files->requested_keys ? take_requested_key(config, i, material, certified, error)
                                    : take_issued_key(config, i, material, certified, error)) ||
            (layer->authorities && !ini_add(ini, ca.text, AUTHORITIES_INLINE, error)))
            return false;
    }
    size_t next = material->next;
    return files->requested_keys || next == LAYERS_MAX || !files->certificates[next] ||
           fail_usage(error, "--cert %s: %s has no%s layer that uses a CA",
                      files->certificates[next], files->answer, next > 0 ? " further" : "");
}

/* Which TPM holds the device's key is not for a server to say, even if it names a real one. */
static void leave_out_local_settings(struct ini *ini)
{
    for (const struct entry *entry;
         (entry = privileged_settings_next(ini, NULL) ?: ini_find(ini, "tcti", NULL));) {
        log_line("warning: %s:%u: leaving out '%s'; add it to the profile if you want it",
                 ini->path, entry->line, entry->key);
        ini_remove(ini, ini_key(entry->key, 0).text);
    }
}

bool enrolment_read_answer(const struct answer_files *files, struct ini *ini, struct config *config,
                           struct error *error)
{
    struct key_material material = {.files = files};
    bool done =
        ini_read(ini, files->answer, &material.answer, error) && ini_apply(ini, config, error) &&
        (config->role == ROLE_CLIENT ||
         fail_usage(error, "%s is a server's file, not an answer from 'dtlsvpn add'", ini->path)) &&
        authorities_take_inline(config, ini, &material.answer, error) &&
        read_key_material(&material, config, error) && take_keys(config, ini, &material, error);
    if (done)
        leave_out_local_settings(ini);
    pem_free(&material.answer);
    pem_free(&material.keys);
    for (size_t i = 0; i < LAYERS_MAX; i++)
        pem_free(&material.certificates[i]);
    enrolment_free_requests(&material.answered);
    return done;
}
