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

/* That of the layer's key exchange, if it can sign. */
static const struct group *signing_curve(const struct layer *layer)
{
    const struct group *group = layer->group;
    bool signs = group && group->nid != NID_X25519 && group->nid != NID_X448;
    return signs ? group : group_named("P-256");
}

bool keys_make(struct layer *layer, size_t index, struct error *error)
{
    enum authentication authentication = layer_suite(layer)->authentication;
    if (authentication == AUTHENTICATION_DSA)
        fprintf(stderr, "Making a DSA key for layer %zu, which can take a while.\n", index + 1);
    return identity_generate_for(&layer->identity, authentication, signing_curve(layer), error);
}

bool keys_make_in_tpm(struct layer *layer, struct tpm_signer *tpm, struct error *error)
{
    if (layer_suite(layer)->authentication != AUTHENTICATION_ECDSA)
        return fail_usage(error,
                          "--tpm makes a P-256 key, which needs a suite with ECDSA in layer 1");
    struct tpm_object key;
    tpm->key = &key;
    bool done = tpm_create_key(tpm->tcti, &key, error) &&
                identity_around_tpm_key(&layer->identity, &key, tpm_signer(tpm), error);
    tpm->key = layer->identity.tpm_key;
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
    if (arguments->files.count > 0 &&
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

/* The setting outlasts the working directory. Links stay links, since renewals often move them. */
static bool add_path(struct ini *ini, enum given_kind file, size_t layer, const char *name,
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
                              given_names[file].option, path.text);
    }
    return ini_add(ini, ini_key(given_names[file].setting, layer).text, path.text, error);
}

static void fit_suite_to_key(struct layer *layer)
{
    const struct suite *usual = layer_suite(layer), *each;
    enum authentication wanted =
        EVP_PKEY_is_a(layer->identity.key, "RSA") ? AUTHENTICATION_RSA : AUTHENTICATION_ECDSA;
    for (size_t i = 0; usual->authentication != wanted && (each = suite_at(i)); i++) {
        if (each->authentication != wanted || each->exchange != EXCHANGE_ECDHE ||
            strcmp(each->cipher, usual->cipher) != 0)
            continue;
        layer->suite = each;
        if (!layer->group || usual->exchange != EXCHANGE_ECDHE)
            layer->group = group_default(EXCHANGE_ECDHE);
    }
}

/* What is encrypted goes into server.conf, since the daemon has nobody to ask. */
static bool take_identity(struct ini *ini, struct layer *layer, size_t index,
                          const char *const paths[GIVEN_KINDS],
                          struct passphrase_source *passphrases, struct error *error)
{
    size_t uses = passphrases->uses;
    if (!config_read_identity(&layer->identity, paths[GIVEN_CERTIFICATE], paths[GIVEN_KEY],
                              passphrases, error))
        return false;
    if (passphrases->uses == uses)
        return true;
    ini_remove(ini, ini_key("certificate", index).text);
    ini_remove(ini, ini_key("key", index).text);
    log_line("the key in %s goes into server.conf decrypted, with its certificate, so that the "
             "server can start unattended; 'dtlsvpn seal' can encrypt that file",
             paths[GIVEN_KEY]);
    return true;
}

static bool take_layer(struct arguments *arguments, struct config *config, size_t index,
                       struct given_files *given, size_t place, struct error *error)
{
    const char *paths[GIVEN_KINDS];
    for (enum given_kind file = 0; file < GIVEN_KINDS; file++) {
        paths[file] = given->paths[file][place];
        if (paths[file] && !add_path(&arguments->settings, file, index, paths[file], error))
            return false;
    }
    struct layer *layer = &config->layers[index];
    config->ca_files[index] = strdup(paths[GIVEN_CA]);
    config->crl_files[index] = paths[GIVEN_CRL] ? strdup(paths[GIVEN_CRL]) : NULL;
    if (!config->ca_files[index] || (paths[GIVEN_CRL] && !config->crl_files[index]))
        return fail(error, "out of memory");
    if (!authorities_read(config, index, &layer->authorities, error) ||
        !take_identity(&arguments->settings, layer, index, paths, &given->passphrases, error))
        return false;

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
