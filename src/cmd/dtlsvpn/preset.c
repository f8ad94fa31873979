/* The named stacks of suites. */
#include "preset.h"

#include "dtlsvpn/config/parse.h"

#include <strings.h>

struct preset {
    const char *name;
    struct {
        const char *suite;
        const char *group; /* NULL for the suite's default */
    } layers[LAYERS_MAX];
};

/* The first is the default. The second is that of Moura et al., "MultiTLS", 2020. */
static const struct preset presets[] = {
    {"modern",
     {{SUITE_DEFAULT, "X25519"},
      {"DHE-RSA-CHACHA20-POLY1305", "ffdhe3072"},
      {"ECDHE-PSK-CAMELLIA256-SHA384", "X448"},
      {"ECDHE-ECDSA-ARIA256-GCM-SHA384", "brainpoolP384r1"}}},
    {"multitls",
     {{"ECDHE-ECDSA-CHACHA20-POLY1305", NULL},
      {"AES128-CCM8", NULL},
      {"DHE-DSS-CAMELLIA256-SHA256", NULL},
      {"ECDHE-RSA-AES256-GCM-SHA384", NULL}}},
};

static bool add_preset(struct sheet *sheet, const struct preset *preset, size_t count,
                       struct error *error)
{
    if (preset == presets && count == 1)
        return true; /* the setting `cipher` chooses */
    for (size_t i = 0; i < count; i++) {
        const char *group = preset->layers[i].group;
        if (!sheet_add(sheet, "suites", preset->layers[i].suite, error) ||
            (group && !sheet_add(sheet, sheet_key("group", i).text, group, error)))
            return false;
    }
    return true;
}

/* `count` is 0 for as many as there are. */
static bool add_list(struct sheet *sheet, const char *suites, size_t count, struct error *error)
{
    size_t before = sheet->count;
    if (!sheet_add(sheet, "suites", suites, error))
        return false;
    size_t listed = sheet->count - before;
    if (listed == 1 && !strpbrk(suites, "-_"))
        return fail_usage(error, "--suites %.100s: must be modern, multitls or a list of suites",
                          suites);
    return count == 0 || count == listed ||
           fail_usage(error, "--layers %zu, but --suites lists %zu; a list needs no --layers",
                      count, listed);
}

bool preset_expand(struct sheet *sheet, const char *layers, const char *suites, struct error *error)
{
    unsigned long count = 0;
    if (layers && !parse_number(layers, 1, LAYERS_MAX, &count))
        return fail_usage(error, "--layers %.100s: must be a number from 1 to %d", layers,
                          LAYERS_MAX);
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        if (!suites || strcasecmp(suites, presets[i].name) == 0)
            return add_preset(sheet, &presets[i], MAX(count, 1), error);
    }
    return add_list(sheet, suites, count, error);
}
