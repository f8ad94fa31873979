/* Assigns a file's PEM blocks to the layers, in order, and refuses to guess. */
#include "identities.h"

#include "dtlsvpn/config/layers.h"

#include <stdlib.h>

static const char *const settings_by_kind[PEM_IDENTITY_KINDS] = {"certificate", "key"};

static const char *setting_of(const struct ini *ini, const char *key, size_t layer)
{
    const struct entry *entry = ini_find(ini, ini_key(key, layer).text, NULL);
    return entry ? entry->value : NULL;
}

/* Where a layer's certificate or key comes from. */
struct source {
    struct pem_list blocks; /* its own; for a certificate, with those that may be its chain */
    char *path;             /* NULL unless a setting names a file */
    struct pem_file file;
};

/* In a file with no key at all, that of a `certificate` is with it, as in PKCS#12. */
static bool takes_block(const struct config *config, const struct ini *ini,
                        const struct pem_file *inside, size_t layer, enum pem_kind kind)
{
    bool with_certificate = setting_of(ini, "certificate", layer) &&
                            inside->blocks[PEM_KEY].count + inside->blocks[PEM_REQUEST].count == 0;
    return !layer_has_psk(&config->layers[layer]) && !with_certificate &&
           !setting_of(ini, settings_by_kind[kind], layer);
}

/* The block at `index`, and those from `issuers` on. They stay the list's. */
static bool select_blocks(struct source *source, const struct pem_list *list, size_t index,
                          size_t issuers, struct error *error)
{
    size_t count = 1 + list->count - issuers;
    struct pem_block *items = calloc(count, sizeof *items);
    if (!items)
        return fail(error, "out of memory");
    items[0] = list->items[index];
    memcpy(items + 1, list->items + issuers, (count - 1) * sizeof *items);
    source->blocks = (struct pem_list){items, count};
    return true;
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
    size_t next = 0, count = list->count;
    if (kind == PEM_CERTIFICATE && !pem_put_issuers_last(list, &count, error))
        return false;
    for (size_t i = 0; i < config->layer_count; i++) {
        if (!takes_block(config, ini, inside, i, kind))
            continue;
        if (next == count && inside->blocks[PEM_REQUEST].count > 0)
            return fail_usage(error,
                              "%s:1: this is the answer to a request; 'dtlsvpn accept' "
                              "makes a profile of it",
                              ini->path);
        if (next == count && config->layer_count == 1)
            return pem_fail_missing(ini->path, kind, error);
        if (next == count)
            return fail_usage(error, "%s:1: the file has no %s block for layer %zu", ini->path,
                              pem_kind_name(kind), i + 1);
        const struct pem_block *block = &list->items[next];
        if (!select_blocks(&sources[i][kind], list, next++, count, error))
            return false;
        if (block->layer != 0 && block->layer != i + 1)
            return fail_usage(error,
                              "%s:%u: this %s block is marked for layer %u, but stands in the "
                              "place of layer %zu's; keep one for each layer that takes one, in "
                              "order",
                              block->path, block->line, pem_kind_name(kind), block->layer, i + 1);
    }
    /* A single layer cannot mistake its blocks, so others may follow, or be overridden. */
    for (; next < count; next++) {
        if (config->layer_count > 1 || list->items[next].layer > 1)
            return refuse_spare(&list->items[next], kind, error);
    }
    return true;
}

static bool take_blocks(struct source *source, const struct pem_file *file, enum pem_kind kind,
                        struct error *error)
{
    if (file->blocks[kind].count == 0)
        return pem_fail_missing(file->path, kind, error);
    pem_warn_if_exposed(file, kind == PEM_KEY ? "the private key" : NULL);
    return select_blocks(source, &file->blocks[kind], 0, 1, error);
}

/* For the sources that have a path. One file for both is read once, so that it asks once. */
static bool read_files(struct source sources[PEM_IDENTITY_KINDS],
                       struct passphrase_source *passphrases, enum pem_kind *unreadable,
                       struct error *error)
{
    for (enum pem_kind kind = 0; kind < PEM_IDENTITY_KINDS; kind++) {
        struct source *source = &sources[kind], *certificate = &sources[PEM_CERTIFICATE];
        bool shared = kind == PEM_KEY && certificate->path && source->blocks.count == 0 &&
                      (!source->path || strcmp(source->path, certificate->path) == 0);
        if (!shared && !source->path)
            continue;
        if (!shared && !pem_read(&source->file, source->path, passphrases, error)) {
            *unreadable = kind;
            return false;
        }
        if (!take_blocks(source, shared ? &certificate->file : &source->file, kind, error))
            return false;
    }
    return true;
}

static bool join(struct source sources[PEM_IDENTITY_KINDS], struct identity *identity,
                 struct error *error)
{
    return pem_identity(&sources[PEM_CERTIFICATE].blocks, sources[PEM_KEY].blocks.items, identity,
                        error);
}

static void free_sources(struct source sources[PEM_IDENTITY_KINDS])
{
    for (enum pem_kind kind = 0; kind < PEM_IDENTITY_KINDS; kind++) {
        pem_free(&sources[kind].file);
        free(sources[kind].blocks.items);
        free(sources[kind].path);
    }
}

bool config_read_identity(struct identity *identity, const char *certificate_path,
                          const char *key_path, struct passphrase_source *passphrases,
                          struct error *error)
{
    struct source sources[PEM_IDENTITY_KINDS] = {[PEM_CERTIFICATE].path = strdup(certificate_path),
                                                 [PEM_KEY].path =
                                                     strdup(key_path ?: certificate_path)};
    enum pem_kind unreadable;
    bool done = ((sources[PEM_CERTIFICATE].path && sources[PEM_KEY].path) ||
                 fail(error, "out of memory")) &&
                read_files(sources, passphrases, &unreadable, error) &&
                join(sources, identity, error);
    free_sources(sources);
    return done;
}

/* Nobody is ever asked, so a daemon starts and reloads unattended. */
static bool read_passphrase(const char *file, const char *encrypted, struct span *passphrase,
                            struct error *error)
{
    if (!file)
        return fail_usage(error,
                          "%s:1: this is encrypted; put its passphrase in a file, and name that in "
                          "the layer's 'key-passphrase-file'",
                          encrypted);
    struct text text;
    if (!text_load(&text, file, error)) {
        text_free(&text);
        return false;
    }
    pem_warn_if_exposed(&(struct pem_file){.path = file, .exposed = text.exposed},
                        "the passphrase");
    *passphrase = text.storage;
    while (passphrase->size > 0 && strchr("\r\n", passphrase->data[passphrase->size - 1]))
        passphrase->size--;
    return true;
}

static bool find_path(char **path, const struct ini *ini, const char *key, size_t layer,
                      struct error *error)
{
    const char *name = setting_of(ini, key, layer);
    *path = name ? text_path_beside(ini->path, name) : NULL;
    return !name || *path || fail(error, "out of memory");
}

static bool read_named_files(struct source sources[PEM_IDENTITY_KINDS], const struct ini *ini,
                             size_t layer, struct error *error)
{
    char *file;
    bool done = find_path(&file, ini, "key-passphrase-file", layer, error);
    for (enum pem_kind kind = 0; done && kind < PEM_IDENTITY_KINDS; kind++)
        done = find_path(&sources[kind].path, ini, settings_by_kind[kind], layer, error);
    struct passphrase_source passphrases = {.read = read_passphrase, .file = file};
    enum pem_kind unreadable = PEM_KINDS;
    done = done && read_files(sources, &passphrases, &unreadable, error);
    passphrase_source_wipe(&passphrases);
    free(file);
    if (unreadable < PEM_IDENTITY_KINDS)
        ini_locate_error(
            ini, ini_find(ini, ini_key(settings_by_kind[unreadable], layer).text, NULL), error);
    return done;
}

static bool load_layer(struct config *config, size_t index, const struct ini *ini,
                       struct source sources[PEM_IDENTITY_KINDS], struct error *error)
{
    struct layer *layer = &config->layers[index];
    if (!read_named_files(sources, ini, index, error) || !join(sources, &layer->identity, error))
        return false;
    const struct pem_block *key = sources[PEM_KEY].blocks.items;
    enum holder holder = config->role == ROLE_SERVER ? HOLDER_SERVER : HOLDER_CLIENT;
    if (layer_check_key(layer, holder, layer->identity.key, error))
        return true;
    error_prefix(error, "%s:%u: layer %zu", key->path, key->line, index + 1);
    return false;
}

/* NULL if the file itself holds none that is in use. */
static const char *secret_inside(const struct config *config, const struct ini *ini,
                                 const struct pem_file *inside)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        if (takes_block(config, ini, inside, i, PEM_KEY))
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
    for (size_t i = 0; i < config->layer_count; i++) {
        done = done &&
               (layer_has_psk(&config->layers[i]) || load_layer(config, i, ini, sources[i], error));
        free_sources(sources[i]);
    }
    for (size_t i = config->role == ROLE_CLIENT; done && i < config->layer_count; i++) {
        done = !config->layers[i].identity.tpm_key ||
               fail_usage(error, "%s: layer %zu: only a client's layer 1 can have its key in a TPM",
                          ini->path, i + 1);
    }
    if (done)
        pem_warn_if_exposed(inside, secret_inside(config, ini, inside));
    return done;
}
