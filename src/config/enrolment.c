/* Assigns requests, and the keys and certificates that go with them, to the layers. */
#include "dtlsvpn/config/enrolment.h"

#include "identities.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/layers.h"
#include "dtlsvpn/config/privileged_settings.h"
#include "dtlsvpn/dtls/authority.h"

#include <openssl/err.h>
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
    bool done = pem_read(&file, path, error) && assign_requests(requests, &file, config, error);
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

/* All that the device has to make a profile from. */
struct key_material {
    struct pem_file answer;
    struct pem_file keys;
    struct pem_file certificates[LAYERS_MAX];
    struct enrolment_requests answered; /* zeroed if the request went to a CA alone */
};

static bool read_key_material(struct key_material *material, const struct answer_files *files,
                              const struct config *config, struct error *error)
{
    if (!pem_read(&material->keys, files->keys, error) ||
        !check_count(&material->keys, PEM_KEY, config, error) ||
        !check_count(&material->keys, PEM_CERTIFICATE, config, error))
        return false;
    for (size_t i = 0; i < LAYERS_MAX && files->certificates[i]; i++) {
        struct pem_file *file = &material->certificates[i];
        if (!pem_read(file, files->certificates[i], error))
            return false;
        if (file->blocks[PEM_CERTIFICATE].count == 0)
            return pem_fail_missing(file->path, PEM_CERTIFICATE, error);
    }
    return material->answer.blocks[PEM_REQUEST].count == 0 ||
           assign_requests(&material->answered, &material->answer, config, error);
}

/* Puts the file's certificate for the layer's key, if it has one, in place of the layer's own. */
static const struct pem_block *take_certificate(struct layer *layer, const struct pem_file *file)
{
    for (size_t i = 0; i < file->blocks[PEM_CERTIFICATE].count; i++) {
        const struct pem_block *block = &file->blocks[PEM_CERTIFICATE].items[i];
        X509 *certificate = pem_certificate(block);
        bool fits = certificate && X509_check_private_key(certificate, layer->identity.key);
        ERR_clear_error();
        X509_free(fits ? layer->identity.certificate : certificate);
        if (fits) {
            layer->identity.certificate = certificate;
            return block;
        }
    }
    return NULL;
}

/* At a renewal the answer is the old profile, whose first certificate has the registered name. */
static void warn_of_new_name(X509 *fresh, const struct pem_file *answer)
{
    char old_name[PEER_NAME_MAX + 1], name[PEER_NAME_MAX + 1];
    X509 *old = answer->blocks[PEM_CERTIFICATE].count > 0
                    ? pem_certificate(&answer->blocks[PEM_CERTIFICATE].items[0])
                    : NULL;
    if (old && identity_common_name(X509_get_subject_name(old), old_name) &&
        identity_common_name(X509_get_subject_name(fresh), name) && strcmp(name, old_name) != 0)
        log_line("warning: the certificate is for '%s' and the old one for '%s'; the server "
                 "refuses a name that is not registered",
                 name, old_name);
    X509_free(old);
}

static bool install_certificate(struct layer *layer, size_t index,
                                const struct key_material *material, struct error *error)
{
    const struct pem_block *block = take_certificate(layer, &material->answer);
    for (size_t i = 0; !block && i < LAYERS_MAX; i++)
        block = take_certificate(layer, &material->certificates[i]);
    if (!block)
        return fail_usage(error,
                          "layer %zu uses a CA, and no certificate is for its key; have the CA "
                          "sign this device's request, and give the result with --cert",
                          index + 1);
    if (index == 0)
        warn_of_new_name(layer->identity.certificate, &material->answer);
    if (!layer->authorities)
        return true;
    struct authority *authority = authority_new(layer->authorities, error);
    if (!authority)
        return false;
    const char *problem =
        authority_try(authority, layer->identity.certificate, HOLDER_CLIENT, NULL);
    authority_free(authority);
    return !problem || fail_usage(error,
                                  "%s:%u: the server would refuse this certificate: %s; it needs "
                                  "the extended key usage clientAuth, from the server's CA",
                                  block->path, block->line, problem);
}

static bool take_key(struct config *config, size_t index, size_t place,
                     const struct key_material *material, bool certified, struct error *error)
{
    struct layer *layer = &config->layers[index];
    const struct pem_block *key = &material->keys.blocks[PEM_KEY].items[place];
    const EVP_PKEY *answered = material->answered.keys[index].key;
    if (!pem_identity(&material->keys.blocks[PEM_CERTIFICATE].items[place], key, &layer->identity,
                      error) ||
        !check_key(config, index, key, layer->identity.key, error))
        return false;
    if (answered ? EVP_PKEY_eq(answered, layer->identity.key) != 1 : !certified)
        return fail_usage(error,
                          "%s does not answer this device's request: the server has another key "
                          "for layer %zu; have the request registered with 'dtlsvpn add --request'",
                          material->answer.path, index + 1);
    return !certified || install_certificate(layer, index, material, error);
}

/* The profile will hold its keys and authorities itself. */
static bool take_keys(struct config *config, struct ini *ini, const struct key_material *material,
                      struct error *error)
{
    for (size_t i = 0, place = 0; i < config->layer_count; i++) {
        const struct layer *layer = &config->layers[i];
        if (layer_has_psk(layer))
            continue;
        struct ini_key certificate = ini_key("certificate", i), ca = ini_key("ca", i);
        bool certified = layer->authorities || ini_find(ini, certificate.text, NULL);
        ini_remove(ini, certificate.text);
        ini_remove(ini, ini_key("key", i).text);
        ini_remove(ini, ca.text);
        if (!take_key(config, i, place++, material, certified, error) ||
            (layer->authorities && !ini_add(ini, ca.text, AUTHORITIES_INLINE, error)))
            return false;
    }
    return true;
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
    struct key_material material = {0};
    bool done =
        ini_read(ini, files->answer, &material.answer, error) && ini_apply(ini, config, error) &&
        (config->role == ROLE_CLIENT ||
         fail_usage(error, "%s is a server's file, not an answer from 'dtlsvpn add'", ini->path)) &&
        authorities_take_inline(config, ini, &material.answer, error) &&
        read_key_material(&material, files, config, error) &&
        take_keys(config, ini, &material, error);
    if (done)
        leave_out_local_settings(ini);
    pem_free(&material.answer);
    pem_free(&material.keys);
    for (size_t i = 0; i < LAYERS_MAX; i++)
        pem_free(&material.certificates[i]);
    enrolment_free_requests(&material.answered);
    return done;
}
