/* Makes keys, or takes those that a site's CA has certified. */
#include "keys.h"

#include "certificates.h"
#include "files.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/layers.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <unistd.h>

bool keys_make(struct layer *layer, size_t index, struct error *error)
{
    enum authentication authentication = layer_suite(layer)->authentication;
    if (authentication == AUTHENTICATION_DSA)
        fprintf(stderr, "Making a DSA key for layer %zu, which can take a while.\n", index + 1);
    return layer_make_identity(layer, &layer->identity, error);
}

bool keys_make_in_tpm(struct layer *layer, struct tpm_signer *tpm, struct error *error)
{
    if (layer_suite(layer)->authentication != AUTHENTICATION_ECDSA)
        return fail_usage(error,
                          "--tpm makes a P-256 key, which needs a suite with ECDSA in layer 1");
    if (layer_library(layer) != LIBRARY_OPENSSL)
        return fail_usage(error, "--tpm needs layer 1 on OpenSSL; take 'gnutls:' off its suite");
    struct tpm_object key;
    tpm->key = &key;
    bool done = tpm_create_key(tpm->tcti, &key, error) &&
                identity_around_tpm_key(&layer->identity, &key, tpm_signer(tpm), error);
    tpm->key = layer->identity.tpm_key;
    return done;
}

bool keys_make_secret(const struct layer *layer, struct pin *secret, struct error *error)
{
    enum library library = layer_library(layer);
    return library_load(library, error) &&
           (library_random(library, secret->bytes, sizeof secret->bytes) ||
            fail(error, "%s cannot make a random secret", library_title(library)));
}

bool keys_add_secret(struct ini *ini, const char *setting, const struct pin *secret,
                     struct error *error)
{
    struct pin_text text = pin_text(secret);
    bool done = ini_add(ini, setting, strchr(text.text, ':') + 1, error);
    explicit_bzero(&text, sizeof text);
    return done;
}

enum given_kind { GIVEN_CERTIFICATE, GIVEN_KEY, GIVEN_CA, GIVEN_CRL, GIVEN_KINDS };

static const struct {
    const char *option, *setting;
} given_names[GIVEN_KINDS] = {
    {"cert", "certificate"}, {"key", "key"}, {"ca", "ca"}, {"crl", "crl"}};

struct given_files {
    const char *paths[GIVEN_KINDS][LAYERS_MAX];
    size_t counts[GIVEN_KINDS];
    struct passphrase_source passphrases;
};

static bool gather_options(struct given_files *given, const struct arguments *arguments,
                           struct error *error)
{
    for (enum given_kind file = 0; file < GIVEN_KINDS; file++) {
        if (!arguments_list(arguments, given_names[file].option, given->paths[file],
                            &given->counts[file], error))
            return false;
    }
    size_t count = given->counts[GIVEN_CERTIFICATE], keys = given->counts[GIVEN_KEY];
    if (arguments->repeated.count > 0 &&
        (count == 0 || (keys != 0 && keys != count) || given->counts[GIVEN_CA] == 0))
        return fail_usage(error, "a site's CA needs --ca, and a --cert with its --key for each "
                                 "layer that uses it");
    for (size_t i = 0; keys == 0 && i < count; i++)
        given->paths[GIVEN_KEY][i] = given->paths[GIVEN_CERTIFICATE][i];
    for (enum given_kind file = GIVEN_CA; file < GIVEN_KINDS; file++) {
        if (given->counts[file] > 1 && given->counts[file] != count)
            return fail_usage(error, "give one --%s for all layers, or one for each --cert",
                              given_names[file].option);
        for (size_t i = 1; given->counts[file] == 1 && i < count; i++)
            given->paths[file][i] = given->paths[file][0];
    }
    return true;
}

bool keys_add_path(struct ini *ini, const char *setting, const char *option, const char *name,
                   struct error *error)
{
    struct path here = {"/"}, path;
    if (name[0] != '/' && !getcwd(here.text, sizeof here.text))
        return fail(error, "cannot find the working directory: %m");
    if (!files_path(&path, here.text, name + (name[0] == '/'), error))
        return false;
    for (const char *at = path.text; *at != '\0'; at++) {
        if (*at == '"' || iscntrl((unsigned char)*at))
            return fail_usage(error,
                              "--%s %s: a setting cannot hold a double quote or a control "
                              "character; rename the file",
                              option, path.text);
    }
    return ini_add(ini, setting, path.text, error);
}

static void fit_suite_to_key(struct layer *layer)
{
    const struct suite *usual = layer_suite(layer), *each;
    enum authentication wanted =
        EVP_PKEY_is_a(layer->identity.key, "RSA") ? AUTHENTICATION_RSA : AUTHENTICATION_ECDSA;
    for (size_t i = 0;
         usual->authentication != wanted && (each = suite_of_library(usual->library, i)); i++) {
        if (each->authentication != wanted || each->exchange != EXCHANGE_ECDHE ||
            strcmp(each->cipher, usual->cipher) != 0)
            continue;
        layer->suite = each;
        if (!layer->group || usual->exchange != EXCHANGE_ECDHE)
            layer->group = group_default(EXCHANGE_ECDHE);
    }
}

bool keys_read(struct identity *identity, const char *certificate, const char *key,
               struct passphrase_source *passphrases, bool *decrypted, struct error *error)
{
    size_t uses = passphrases->uses;
    if (!config_read_identity(identity, certificate, key, passphrases, error))
        return false;
    *decrypted = passphrases->uses > uses;
    if (*decrypted)
        log_line("the key in %s goes into server.conf decrypted, with its certificate, so that the "
                 "server can start unattended; 'dtlsvpn seal' can encrypt that file",
                 key);
    return true;
}

static bool take_layer(struct arguments *arguments, struct config *config, size_t index,
                       struct given_files *given, size_t place, struct error *error)
{
    const char *paths[GIVEN_KINDS];
    for (enum given_kind file = 0; file < GIVEN_KINDS; file++) {
        paths[file] = given->paths[file][place];
        if (paths[file] &&
            !keys_add_path(&arguments->settings, ini_key(given_names[file].setting, index).text,
                           given_names[file].option, paths[file], error))
            return false;
    }
    struct layer *layer = &config->layers[index];
    config->ca_files[index] = strdup(paths[GIVEN_CA]);
    config->crl_files[index] = paths[GIVEN_CRL] ? strdup(paths[GIVEN_CRL]) : NULL;
    if (!config->ca_files[index] || (paths[GIVEN_CRL] && !config->crl_files[index]))
        return fail(error, "out of memory");
    bool decrypted;
    if (!authorities_read(config, index, &layer->authorities, error) ||
        !keys_read(&layer->identity, paths[GIVEN_CERTIFICATE], paths[GIVEN_KEY],
                   &given->passphrases, &decrypted, error))
        return false;
    for (enum given_kind file = GIVEN_CERTIFICATE; decrypted && file <= GIVEN_KEY; file++)
        ini_remove(&arguments->settings, ini_key(given_names[file].setting, index).text);

    if (!arguments->suites)
        fit_suite_to_key(layer);
    char name[HOST_NAME_LENGTH_MAX + 1];
    if (layer_check_key(layer, HOLDER_SERVER, layer->identity.key, error) &&
        authorities_name_server(config, index, name, error))
        return true;
    error_prefix(error, "--cert %s", paths[GIVEN_CERTIFICATE]);
    return false;
}

bool keys_load_certified(struct arguments *arguments, struct config *config, struct error *error)
{
    struct given_files given = {.passphrases = certificates_passphrases(arguments)};
    if (!gather_options(&given, arguments, error))
        return false;
    size_t count = given.counts[GIVEN_CERTIFICATE], place = 0;
    bool done = true;
    for (size_t i = 0; done && i < config->layer_count && place < count; i++)
        done = layer_has_psk(&config->layers[i]) ||
               take_layer(arguments, config, i, &given, place++, error);
    passphrase_source_wipe(&given.passphrases);
    if (!done)
        return false;
    return place == count ||
           fail_usage(error, "%zu certificates are given, and the layers take %zu; see --layers",
                      count, place);
}
