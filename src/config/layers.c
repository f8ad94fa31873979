/* Adds up the layers' overhead, and describes them in a table. */
#include "dtlsvpn/config/layers.h"

#include "key_reuse.h"

#include "dtlsvpn/base/output.h"
#include "dtlsvpn/config/contexts.h"
#include "dtlsvpn/config/expiry.h"
#include "dtlsvpn/tunnel/layer_stack.h"

#include <assert.h>
#include <openssl/evp.h>
#include <stdarg.h>

enum {
    USUAL_MTU = 1400,
    USUAL_PATH_ROOM = 1500 - 40 - 8,    /* Ethernet, less the headers of IPv6 and UDP */
    CID_OVERHEAD = SERVER_CID_SIZE + 1, /* with the inner content type */
    CELL_SIZE = 40,
};

enum mechanism { EXCHANGE, AUTHENTICATION, CIPHER, INTEGRITY, DERIVATION, MECHANISMS };

static const char *const purposes[MECHANISMS] = {"key exchange", "authentication", "encryption",
                                                 "integrity", "key derivation"};

static const char *mechanism_name(const struct suite *suite, enum mechanism mechanism)
{
    static const char *const exchanges[] = {[EXCHANGE_ECDHE] = "ECDHE",
                                            [EXCHANGE_DHE] = "DHE",
                                            [EXCHANGE_RSA] = "RSA",
                                            [EXCHANGE_PSK] = "PSK"};
    static const char *const authentications[] = {[AUTHENTICATION_ECDSA] = "ECDSA",
                                                  [AUTHENTICATION_RSA] = "RSA",
                                                  [AUTHENTICATION_DSA] = "DSA",
                                                  [AUTHENTICATION_PSK] = "PSK"};
    static const char *const tags[] = {[MODE_GCM] = "GMAC",
                                       [MODE_POLY1305] = "Poly1305",
                                       [MODE_CCM] = "CBC-MAC",
                                       [MODE_CBC] = "HMAC"};
    const char *names[MECHANISMS] = {exchanges[suite->exchange],
                                     authentications[suite->authentication], suite->family,
                                     tags[suite->mode], suite->digest};
    return names[mechanism];
}

/* The most bytes that `suite` adds to a packet as the layer at `index`. */
static size_t layers_overhead(const struct suite *suite, size_t index)
{
    assert(index < LAYERS_MAX);
    return RECORD_HEADER_SIZE + suite_expansion(suite) + (index == 0 ? CID_OVERHEAD : 0);
}

size_t layers_total_overhead(const struct config *config)
{
    assert(config->layer_count <= LAYERS_MAX);
    size_t total = PACKET_NUMBER_SIZE;
    for (size_t i = 0; i < config->layer_count; i++)
        total += layers_overhead(layer_suite(&config->layers[i]), i);
    return total;
}

uint16_t layers_default_mtu(const struct config *config)
{
    size_t room = USUAL_PATH_ROOM - layers_total_overhead(config);
    return (uint16_t)MAX(MIN(room, USUAL_MTU), TUNNEL_MTU_MIN);
}

struct layers_option layers_option(const struct config *config)
{
    struct layers_option option = {""};
    char *end = option.text;
    for (size_t i = 0; i < config->layer_count && config->layers[i].suite; i++)
        end = stpcpy(stpcpy(end, i == 0 ? " --suites " : ","),
                     suite_setting(config->layers[i].suite).text);
    return option;
}

struct cell {
    char text[CELL_SIZE];
};

PRINTF_LIKE(1) static struct cell cell(const char *format, ...)
{
    struct cell cell;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    return cell;
}

static struct cell exchange_cell(const struct layer *layer, const struct suite *suite)
{
    const char *name = mechanism_name(suite, EXCHANGE);
    const struct group *group = layer->group ? layer->group : group_default(suite->exchange);
    return group ? cell("%s %s", name, group->name) : cell("%s", name);
}

static struct cell authentication_cell(const struct layer *layer, const struct suite *suite)
{
    const char *suffix = layer->authorities ? ", CA" : "";
    const EVP_PKEY *key = layer->identity.key;
    if (!key)
        return cell("%s %zu", mechanism_name(suite, AUTHENTICATION), 8 * sizeof(struct pin));
    if (EVP_PKEY_is_a(key, "EC"))
        return cell("ECDSA %s%s", identity_curve(key)->name, suffix);
    return cell("%s %d%s", EVP_PKEY_is_a(key, "RSA") ? "RSA" : "DSA", EVP_PKEY_get_bits(key),
                suffix);
}

static struct cell integrity_cell(const struct suite *suite)
{
    const char *name = mechanism_name(suite, INTEGRITY);
    if (suite->mode == MODE_CBC)
        return cell("%s-%s", name, suite->digest);
    return suite->mode == MODE_CCM ? cell("%s %zu", name, 8 * suite->tag_size) : cell("%s", name);
}

static const struct suite *preferred_suite(const struct config *config, const struct layer *layer)
{
    return !layer->suite && config_dtls_options(config, 0).prefer_chacha20
               ? suite_named(SUITE_WITHOUT_AES)
               : layer_suite(layer);
}

static void layer_rows(struct table *table, const void *context)
{
    const struct config *config = context;
    size_t total = 0;
    table_row(table, (const char *[]){"LAYER", "SUITE", "KEY EXCHANGE", "AUTHENTICATION", "CIPHER",
                                      "INTEGRITY", "OVERHEAD", NULL});
    for (size_t i = 0; i < config->layer_count; i++) {
        const struct layer *layer = &config->layers[i];
        const struct suite *suite = preferred_suite(config, layer);
        size_t overhead = layers_overhead(suite, i);
        total += overhead;
        table_row(table, (const char *[]){cell("%zu", i + 1).text, suite_setting(suite).text,
                                          exchange_cell(layer, suite).text,
                                          authentication_cell(layer, suite).text, suite->cipher,
                                          integrity_cell(suite).text,
                                          cell("%zu bytes", overhead).text, NULL});
    }
    table_row(table,
              (const char *[]){"total", "", "", "", "", "", cell("%zu bytes", total).text, NULL});
}

static void note_shared_mechanisms(const struct config *config, FILE *out)
{
    for (enum mechanism each = 0; config->layer_count > 1 && each < MECHANISMS; each++) {
        const char *name = mechanism_name(layer_suite(&config->layers[0]), each);
        bool shared = true;
        for (size_t i = 1; i < config->layer_count; i++)
            shared &= strcmp(name, mechanism_name(layer_suite(&config->layers[i]), each)) == 0;
        if (shared)
            fprintf(out, "Note: all layers use %s for %s, so a flaw in it would touch them all.\n",
                    name, purposes[each]);
    }
}

static void note_shared_library(const struct config *config, FILE *out)
{
    enum library first = layer_library(&config->layers[0]);
    bool shared = config->layer_count > 1;
    for (size_t i = 1; i < config->layer_count; i++)
        shared &= layer_library(&config->layers[i]) == first;
    if (shared)
        fprintf(out, "Note: all layers run on %s, so a flaw in it would touch them all.\n",
                library_title(first));
}

static void note_shared_authorities(const struct config *config, FILE *out)
{
    const char *first = config->layers[0].authorities;
    bool shared = first && config->layer_count > 1;
    for (size_t i = 1; shared && i < config->layer_count; i++)
        shared = config->layers[i].authorities && strcmp(first, config->layers[i].authorities) == 0;
    if (shared)
        fputs("Note: all layers trust the same CA, so its key, if stolen, opens them all.\n", out);
}

static void note_no_forward_secrecy(const struct config *config, FILE *out)
{
    for (size_t i = 0; i < config->layer_count; i++) {
        enum exchange exchange = layer_suite(&config->layers[i])->exchange;
        if (exchange == EXCHANGE_RSA || exchange == EXCHANGE_PSK)
            fprintf(out,
                    "Note: layer %zu has no forward secrecy: its key, if stolen, opens that layer "
                    "of past traffic.\n",
                    i + 1);
    }
}

bool layers_print(const struct config *config, FILE *out, struct error *error)
{
    table_print(out, "", layer_rows, config);
    if (!config->layers[0].suite && !config_dtls_options(config, 0).prefer_chacha20)
        fputs("The cipher is ChaCha20-Poly1305 instead if the other end prefers it.\n", out);
    note_shared_mechanisms(config, out);
    note_shared_library(config, out);
    note_shared_authorities(config, out);
    note_no_forward_secrecy(config, out);
    for (size_t i = 0; i < config->layer_count; i++)
        expiry_warn(i, &config->layers[i].identity, config->layers[i].authorities, time(NULL));
    return key_reuse_print(config, out, error);
}
