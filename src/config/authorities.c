/* Gathers a layer's authorities and CRLs from their files. */
#include "dtlsvpn/config/authorities.h"

#include "identities.h"
#include "value.h"

#include "dtlsvpn/config/parse.h"
#include "dtlsvpn/dtls/authority.h"

#include <assert.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

static bool append_block(char **pem, const struct pem_block *block, struct error *error)
{
    size_t size = *pem ? strlen(*pem) : 0;
    char *grown = realloc(*pem, size + strlen(block->pem) + 1);
    if (!grown)
        return fail(error, "out of memory");
    stpcpy(grown + size, block->pem);
    *pem = grown;
    return true;
}

/* With `layer` 0, all the blocks of that kind; else those of one layer, from 1. */
static bool append_blocks(char **pem, const struct pem_file *file, enum pem_kind kind, size_t layer,
                          struct error *error)
{
    for (size_t i = 0; i < file->blocks[kind].count; i++) {
        const struct pem_block *block = &file->blocks[kind].items[i];
        if ((layer == 0 || layer == MAX(block->layer, 1)) &&
            !(pem_check(block, kind, error) && append_block(pem, block, error)))
            return false;
    }
    return true;
}

bool authorities_read_certificates(const char *path, char **pem, struct error *error)
{
    struct pem_file file;
    bool done = pem_read(&file, path, NULL, error) &&
                append_blocks(pem, &file, PEM_CERTIFICATE, 0, error) &&
                append_blocks(pem, &file, PEM_AUTHORITY, 0, error) &&
                (*pem || pem_fail_missing(path, PEM_CERTIFICATE, error));
    pem_free(&file);
    return done;
}

static bool append_crls(const char *path, char **pem, struct error *error)
{
    struct pem_file file;
    bool done = pem_read(&file, path, NULL, error) &&
                (file.blocks[PEM_CRL].count > 0 || pem_fail_missing(path, PEM_CRL, error)) &&
                append_blocks(pem, &file, PEM_CRL, 0, error);
    pem_free(&file);
    if (!done)
        return false;
    struct authority *authority = authority_new(*pem, error);
    if (!authority) {
        error_prefix(error, "%s", path);
        return false;
    }
    authority_free(authority);
    return true;
}

static char *without_crls(const char *pem)
{
    const char *crls = strstr(pem, "-----BEGIN X509 CRL");
    return strndup(pem, crls ? (size_t)(crls - pem) : strlen(pem));
}

bool authorities_read(const struct config *config, size_t layer, char **pem, struct error *error)
{
    assert(layer < LAYERS_MAX);
    const char *ca_file = config->ca_files[layer], *crl_file = config->crl_files[layer];
    *pem = ca_file ? NULL : without_crls(config->layers[layer].authorities);
    if ((ca_file ? authorities_read_certificates(ca_file, pem, error)
                 : *pem || fail(error, "out of memory")) &&
        (!crl_file || append_crls(crl_file, pem, error)))
        return true;
    free(*pem);
    *pem = NULL;
    return false;
}

bool authorities_take_inline(struct config *config, const struct ini *ini,
                             const struct pem_file *inside, struct error *error)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        char **pem = &config->layers[i].authorities;
        if (!*pem || config->ca_files[i])
            continue;
        if (!append_blocks(pem, inside, PEM_AUTHORITY, i + 1, error))
            return false;
        if (**pem == '\0') {
            error_set(error, EXIT_USAGE, "the file has no %s block for layer %zu",
                      pem_kind_name(PEM_AUTHORITY), i + 1);
            return ini_locate_error(ini, ini_find(ini, ini_key("ca", i).text, NULL), error);
        }
    }
    return true;
}

bool authorities_check_server(const char *pem, const struct identity *own, struct error *error)
{
    struct authority *authority = authority_new(pem, error);
    bool valid =
        authority && (!revocations_cover(&authority->revocations, own->certificate, own->chain) ||
                      fail_usage(error, "this server's certificate, or the CA that issued "
                                        "it, is revoked; install a new certificate and key"));
    authority_free(authority);
    return valid;
}

bool authorities_write_inline(const char *pem, FILE *out)
{
    struct error unused;
    struct authority *authority = authority_new(pem, &unused);
    bool done = authority != NULL;
    for (int i = 0; done && i < sk_X509_num(authority->certificates); i++)
        done = PEM_write_X509_AUX(out, sk_X509_value(authority->certificates, i));
    authority_free(authority);
    return done;
}

bool value_server_name(const struct value *value, struct error *error)
{
    static const char wildcard[] = "*.";
    struct value host = *value;
    if (strncmp(host.text, wildcard, strlen(wildcard)) == 0 &&
        strlen(host.text) <= HOST_NAME_LENGTH_MAX) {
        host.text += strlen(wildcard);
        host.field = stpcpy(host.field, wildcard);
    }
    return value_host(&host, error);
}

/* False unless it is a name that a profile can hold. */
static bool copy_listed_name(const GENERAL_NAME *listed, char name[HOST_NAME_LENGTH_MAX + 1])
{
    struct error unused;
    return listed->type == GEN_DNS &&
           value_server_name(&(struct value){(const char *)ASN1_STRING_get0_data(listed->d.dNSName),
                                             .field = name},
                             &unused);
}

static bool find_name(const struct config *server, const struct authority *authority,
                      const struct identity *identity, char name[HOST_NAME_LENGTH_MAX + 1])
{
    bool found = false;
    for (size_t i = 0; !found && i < server->endpoint_count; i++) {
        char *last = stpcpy(name, server->endpoints[i].host) - 1;
        if (*last == '.') /* for the resolver alone */
            *last = '\0';
        found = !authority_try(authority, identity, HOLDER_SERVER, name);
    }
    GENERAL_NAMES *listed =
        X509_get_ext_d2i(identity->certificate, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; !found && i < sk_GENERAL_NAME_num(listed); i++)
        found = copy_listed_name(sk_GENERAL_NAME_value(listed, i), name) &&
                !authority_try(authority, identity, HOLDER_SERVER, name);
    GENERAL_NAMES_free(listed);
    return found;
}

bool authorities_name_server(const struct config *server, size_t layer,
                             char name[HOST_NAME_LENGTH_MAX + 1], struct error *error)
{
    const struct identity *identity = &server->layers[layer].identity;
    struct authority *authority = authority_new(server->layers[layer].authorities, error);
    if (!authority)
        return false;
    const char *problem = authority_try(authority, identity, HOLDER_SERVER, NULL);
    bool named = !problem && find_name(server, authority, identity, name);
    authority_free(authority);
    if (problem)
        return fail_usage(
            error,
            "clients would refuse it: %s; it needs the extended key usage "
            "serverAuth, and each CA from its issuer up to one in the CA file must be "
            "in its own file",
            problem);
    return named || fail_usage(error, "clients would refuse it: it needs the server's name "
                                      "among its alternative names");
}
