/* Parses what makes up a layer: its suite, its group and whom it trusts. */
#include "identities.h"
#include "value.h"

#include "dtlsvpn/config/authorities.h"
#include "dtlsvpn/config/layers.h"

#include <stdlib.h>
#include <strings.h>

static struct suite_setting nearest_suite(enum library library, const char *name)
{
    struct nearest nearest = {.typed = name};
    for (size_t i = 0; suite_of_library(library, i); i++)
        nearest_consider(&nearest, suite_of_library(library, i)->name);
    return suite_setting(suite_named_in(library, nearest.word));
}

static bool refuse_unsupported_suite(const char *name, struct error *error)
{
    enum library library = suite_take_prefix(&name);
    const struct suite *elsewhere =
        suite_named_in(library == LIBRARY_OPENSSL ? LIBRARY_GNUTLS : LIBRARY_OPENSSL, name);
    if (elsewhere)
        return fail_usage(error, "only a layer on %s has this suite; write %s",
                          library_title(elsewhere->library), suite_setting(elsewhere).text);
    if (strchr(name, ':'))
        return fail_usage(error, "the library before a suite must be gnutls: or openssl:");
    if (strcasestr(name, "NULL"))
        return fail_usage(error, "a NULL suite does not encrypt; choose another");
    if (strncasecmp(name, "ADH", 3) == 0 || strncasecmp(name, "AECDH", 5) == 0 ||
        strcasestr(name, "anon"))
        return fail_usage(error, "an anonymous suite lets anyone pose as the peer; choose another");
    return fail_usage(error, "not a suite that dtlsvpn supports; the nearest is %s",
                      nearest_suite(library, name).text);
}

static bool check_outermost(const struct suite *suite, struct error *error)
{
    if (suite->authentication == AUTHENTICATION_PSK)
        return fail_usage(error, "a suite with a pre-shared key cannot be outermost, since layer 1 "
                                 "finds the client by its public key; use it in an inner layer");
    return suite->tag_size >= SUITE_BLOCK_SIZE ||
           fail_usage(error, "a CCM_8 suite cannot be outermost, since its short tag is too easy "
                             "to forge; use it in an inner layer");
}

bool value_suite(const struct value *value, struct error *error)
{
    struct config *config = value->config;
    size_t index = config->layers[0].suite ? config->layer_count : 0;
    const struct suite *suite = suite_named(value->text);
    if (!suite)
        return refuse_unsupported_suite(value->text, error);
    if (index == LAYERS_MAX)
        return fail_usage(error, "too many: the limit is %d layers", LAYERS_MAX);
    if (index == 0 && !check_outermost(suite, error))
        return false;
    for (size_t i = 0; i < index; i++) {
        if (config->layers[i].suite->code == suite->code)
            return fail_usage(error, "layer %zu repeats the suite of layer %zu; choose another",
                              index + 1, i + 1);
    }
    config->layers[index].suite = suite;
    config->layers[index].group = group_default(suite->exchange);
    config->layer_count = index + 1;
    return true;
}

bool value_group(const struct value *value, struct error *error)
{
    const struct group **field = value->field;
    enum exchange exchange = (*field)->exchange; /* of the suite's default */
    const struct group *group = group_named(value->text);
    enum library library = layer_library(&value->config->layers[value->layer]);
    if (group && group->exchange == exchange && group_is_in(group, library)) {
        *field = group;
        return true;
    }
    char names[sizeof error->message] = "";
    for (size_t i = 0; (group = group_at(i)); i++) {
        size_t size = strlen(names);
        if (group->exchange == exchange && group_is_in(group, library))
            snprintf(names + size, sizeof names - size, " %s", group->name);
    }
    return fail_usage(error, "with this layer's suite, must be one of:%s", names);
}

bool value_authorities(const struct value *value, struct error *error)
{
    char **pem = value->field, **path = &value->config->ca_files[value->layer];
    if (strcasecmp(value->text, AUTHORITIES_INLINE) == 0) {
        *pem = strdup("");
        return *pem || fail(error, "out of memory");
    }
    *path = text_path_beside(value->file, value->text);
    return *path ? authorities_read_certificates(*path, pem, error) : fail(error, "out of memory");
}

bool value_psk(const struct value *value, struct error *error)
{
    struct pin *key = value->field;
    if (strlen(value->text) != 2 * sizeof key->bytes || !pin_parse(value->text, key))
        return fail_usage(error, "must be 64 hexadecimal digits");
    return !pin_equal(key, &(struct pin){0}) || fail_usage(error, "must be random, not zero");
}
