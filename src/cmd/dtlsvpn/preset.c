/* The named stacks of suites. */
#include "preset.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/config/parse.h"

#include <strings.h>

struct choice {
    const char *suite;
    const char *group;               /* NULL for the suite's default */
    const struct choice *substitute; /* for a host that lacks the suite */
};

struct preset {
    const char *name;
    struct choice layers[LAYERS_MAX];
};

static const struct choice chacha20_on_openssl = {"ECDHE-RSA-CHACHA20-POLY1305", "P-384", NULL};
static const struct choice camellia_on_openssl = {"ECDHE-PSK-CAMELLIA256-SHA384", "X448", NULL};
static const struct choice camellia_without_dhe = {"ECDHE-RSA-CAMELLIA256-SHA384", "P-384", NULL};

/* The first is the default. The second is that of Moura et al., "MultiTLS", 2020. */
static const struct preset presets[] = {
    {"modern",
     {{SUITE_DEFAULT, "X25519", NULL},
      {"gnutls:ECDHE-RSA-CHACHA20-POLY1305", "P-384", &chacha20_on_openssl},
      {"gnutls:PSK-CAMELLIA256-GCM-SHA384", NULL, &camellia_on_openssl},
      {"ECDHE-ECDSA-AES256-CCM", "brainpoolP384r1", NULL}}},
    {"multitls",
     {{"ECDHE-ECDSA-CHACHA20-POLY1305", NULL, NULL},
      {"AES128-CCM8", NULL, NULL},
      {"DHE-DSS-CAMELLIA256-SHA256", NULL, &camellia_without_dhe},
      {"ECDHE-RSA-AES256-GCM-SHA384", NULL, NULL}}},
};

static const struct choice *fit_to_host(const struct choice *choice, size_t layer)
{
    struct error unused;
    if (!choice->substitute || suite_check_host(suite_named(choice->suite), &unused))
        return choice;
    const struct suite *suite = suite_named(choice->suite);
    if (library_load(suite->library, &unused))
        log_line("warning: this host's %s lacks %s, so layer %zu gets %s",
                 library_title(suite->library), suite->name, layer + 1, choice->substitute->suite);
    else
        log_line("warning: this host or this build lacks %s, so layer %zu gets %s on OpenSSL",
                 library_title(suite->library), layer + 1, choice->substitute->suite);
    return choice->substitute;
}

static bool add_preset(struct ini *ini, const struct preset *preset, size_t count,
                       struct error *error)
{
    if (preset == presets && count == 1)
        return true; /* the setting `cipher` chooses */
    for (size_t i = 0; i < count; i++) {
        const struct choice *choice = fit_to_host(&preset->layers[i], i);
        if (!ini_add(ini, "suites", choice->suite, error) ||
            (choice->group && !ini_add(ini, ini_key("group", i).text, choice->group, error)))
            return false;
    }
    return true;
}

/* `count` is 0 for as many as there are. */
static bool add_list(struct ini *ini, const char *suites, size_t count, struct error *error)
{
    size_t before = ini->count;
    if (!ini_add(ini, "suites", suites, error))
        return false;
    size_t listed = ini->count - before;
    if (listed == 1 && !strpbrk(suites, "-_"))
        return fail_usage(error, "--suites %.100s: must be modern, multitls or a list of suites",
                          suites);
    for (size_t i = before; i < ini->count; i++) {
        const struct suite *suite = suite_named(ini->entries[i].value);
        if (suite && !suite_check_host(suite, error))
            return false;
    }
    return count == 0 || count == listed ||
           fail_usage(error, "--layers %zu, but --suites lists %zu; a list needs no --layers",
                      count, listed);
}

bool preset_expand(struct ini *ini, const char *layers, const char *suites, struct error *error)
{
    unsigned long count = 0;
    if (layers && !parse_number(layers, 1, LAYERS_MAX, &count))
        return fail_usage(error, "--layers %.100s: must be a number from 1 to %d", layers,
                          LAYERS_MAX);
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        if (!suites || strcasecmp(suites, presets[i].name) == 0)
            return add_preset(ini, &presets[i], MAX(count, 1), error);
    }
    return add_list(ini, suites, count, error);
}
