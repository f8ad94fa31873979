/* Assigns a file's PEM blocks to the layers, in order, and refuses to guess. */
#include "identities.h"

#include "dtlsvpn/config/layers.h"

#include <stdlib.h>

static const char *const settings_by_kind[PEM_IDENTITY_KINDS] = {"certificate", "key"};

/* Where a layer's certificate or key comes from. */
struct source {
    const struct pem_block *block;
    char *path; /* NULL unless a setting names a file */
    struct pem_file file;
};

static bool takes_block(const struct config *config, const struct ini *ini, size_t layer,
                        enum pem_kind kind)
{
    return !layer_has_psk(&config->layers[layer]) &&
           !ini_find(ini, ini_key(settings_by_kind[kind], layer).text, NULL);
}

static bool refuse_spare(const struct pem_block *block, enum pem_kind kind, struct error *error)
{
    return fail_usage(error,
                      "%s:%u: no layer takes this %s block: they go in the order of the layers, "
                      "and a layer with a pre-shared key or a '%s' setting takes none",
                      block->path, block->line, pem_kind_name(kind), settings_by_kind[kind]);
}

static bool assign_blocks(const struct config *config, const struct ini *ini,
                          const struct pem_file *inside, enum pem_kind kind,
                          struct source sources[LAYERS_MAX][PEM_IDENTITY_KINDS],
                          struct error *error)
{
    const struct pem_list *list = &inside->blocks[kind];
    size_t next = 0;
    for (size_t i = 0; i < config->layer_count; i++) {
        if (!takes_block(config, ini, i, kind))
            continue;
        if (next == list->count && inside->blocks[PEM_REQUEST].count > 0)
            return fail_usage(error,
                              "%s:1: this is the answer to a request; 'dtlsvpn accept' "
                              "makes a profile of it",
                              ini->path);
        if (next == list->count && config->layer_count == 1)
            return pem_fail_missing(ini->path, kind, error);
        if (next == list->count)
            return fail_usage(error, "%s:1: the file has no %s block for layer %zu", ini->path,
                              pem_kind_name(kind), i + 1);
        const struct pem_block *block = sources[i][kind].block = &list->items[next++];
        if (block->layer != 0 && block->layer != i + 1)
            return fail_usage(error,
                              "%s:%u: this %s block is marked for layer %u, but stands in the "
                              "place of layer %zu's; keep one for each layer that takes one, in "
                              "order",
                              block->path, block->line, pem_kind_name(kind), block->layer, i + 1);
    }
    /* A single layer cannot mistake its blocks, so others may follow, or be overridden. */
    for (; next < list->count; next++) {
        if (config->layer_count > 1 || list->items[next].layer > 1)
            return refuse_spare(&list->items[next], kind, error);
    }
    return true;
}

static bool take_first_block(struct source *source, enum pem_kind kind, struct error *error)
{
    if (source->file.blocks[kind].count == 0)
        return pem_fail_missing(source->file.path, kind, error);
    source->block = &source->file.blocks[kind].items[0];
    pem_warn_if_exposed(&source->file, kind == PEM_KEY ? "the private key" : NULL);
    return true;
}

bool config_read_identity(struct identity *identity, const char *certificate_path,
                          const char *key_path, struct error *error)
{
    struct source certificate = {0}, key = {0};
    bool done = pem_read(&certificate.file, certificate_path, error) &&
                take_first_block(&certificate, PEM_CERTIFICATE, error) &&
                pem_read(&key.file, key_path, error) && take_first_block(&key, PEM_KEY, error) &&
                pem_identity(certificate.block, key.block, identity, error);
    pem_free(&certificate.file);
    pem_free(&key.file);
    return done;
}

static bool read_named_file(struct source *source, const struct ini *ini, size_t layer,
                            enum pem_kind kind, struct error *error)
{
    const struct entry *entry = ini_find(ini, ini_key(settings_by_kind[kind], layer).text, NULL);
    if (!entry)
        return true;
    source->path = text_path_beside(ini->path, entry->value);
    if (!source->path)
        return fail(error, "out of memory");
    if (!pem_read(&source->file, source->path, error))
        return ini_locate_error(ini, entry, error);
    return take_first_block(source, kind, error);
}

static bool load_layer(struct config *config, size_t index, const struct ini *ini,
                       struct source sources[PEM_IDENTITY_KINDS], struct error *error)
{
    struct layer *layer = &config->layers[index];
    if (!read_named_file(&sources[PEM_CERTIFICATE], ini, index, PEM_CERTIFICATE, error) ||
        !read_named_file(&sources[PEM_KEY], ini, index, PEM_KEY, error))
        return false;
    const struct pem_block *key = sources[PEM_KEY].block;
    if (!pem_identity(sources[PEM_CERTIFICATE].block, key, &layer->identity, error))
        return false;
    enum holder holder = config->role == ROLE_SERVER ? HOLDER_SERVER : HOLDER_CLIENT;
    if (layer_check_key(layer, holder, layer->identity.key, error))
        return true;
    error_prefix(error, "%s:%u: layer %zu", key->path, key->line, index + 1);
    return false;
}

/* NULL if the file itself holds none that is in use. */
static const char *secret_inside(const struct config *config, const struct ini *ini)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        if (takes_block(config, ini, i, PEM_KEY))
            return "the private key";
    }
    return ini_secret(ini);
}

bool identities_load(struct config *config, const struct ini *ini, const struct pem_file *inside,
                     struct error *error)
{
    struct source sources[LAYERS_MAX][PEM_IDENTITY_KINDS] = {0};
    bool done = true;
    for (enum pem_kind kind = 0; done && kind < PEM_IDENTITY_KINDS; kind++)
        done = assign_blocks(config, ini, inside, kind, sources, error);
    for (size_t i = 0; done && i < config->layer_count; i++) {
        done = layer_has_psk(&config->layers[i]) || load_layer(config, i, ini, sources[i], error);
        for (enum pem_kind kind = 0; kind < PEM_IDENTITY_KINDS; kind++) {
            pem_free(&sources[i][kind].file);
            free(sources[i][kind].path);
        }
    }
    for (size_t i = config->role == ROLE_CLIENT; done && i < config->layer_count; i++) {
        done = !config->layers[i].identity.tpm_key ||
               fail_usage(error, "%s: layer %zu: only a client's layer 1 can have its key in a TPM",
                          ini->path, i + 1);
    }
    if (done)
        pem_warn_if_exposed(inside, secret_inside(config, ini));
    return done;
}
