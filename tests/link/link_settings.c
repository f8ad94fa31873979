/* The settings of a link model: their names, limits and defaults. */
#include "link_model.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

const char link_settings_help[] =
    "  rate=MBIT/S        of IP packets; 0, the default, for no limit\n"
    "  trace=PATH         instead, a Mahimahi trace, which starts now and repeats\n"
    "  fade=MBIT/S        instead, a generated rate that wanders below this peak\n"
    "    fade-range=N       the peak over the lowest rate (10)\n"
    "    fade-pace=MS       from one rate to an unrelated one (2000)\n"
    "    fade-stall=MS      the longest of its deep fades and stalls (1500)\n"
    "  queue=MS           the drop-tail buffer, as a time at the mean rate (100)\n"
    "  buffer=BYTES       instead, as a size\n"
    "  police=MBIT/S      a token bucket drops what exceeds this\n"
    "    police-burst=BYTES (30000)\n"
    "  delay=MS           one way\n"
    "  jitter=MS          up to so much more, drawn anew that often; keeps the order\n"
    "  step=MS            up to so much more again, as from a low-orbit satellite\n"
    "    step-every=MS      (15000)\n"
    "  reorder=PERCENT    of packets are late, and are overtaken\n"
    "    reorder-delay=MS   (5)\n"
    "  loss=PERCENT       at random\n"
    "  burst=PERCENT      of the time is in bursts of loss (Gilbert-Elliott)\n"
    "    burst-length=MS    on average (20)\n"
    "    burst-loss=PERCENT within one (100)\n"
    "  outage=MS          every packet is dropped for so long\n"
    "    outage-after=MS    from now (0)\n"
    "    outage-every=MS    0, the default, for once\n"
    "  stall=MS           the same, but packets wait in the buffer; stall-after, stall-every\n"
    "  mtu=BYTES          larger packets vanish, with no ICMP\n"
    "  seed=N             starts the random sequences anew (1)\n";

enum { DAY_MS = 24 * 3600 * 1000 };

struct number_setting {
    const char *name;
    size_t offset;
    double initial, least, most;
};

#define FIELD(name) offsetof(struct link_settings, name)

static const struct number_setting numbers[] = {
    {"rate", FIELD(rate_mbit_s), 0, 0, 100000},
    {"fade", FIELD(fading.peak_mbit_s), 0, 0.01, 100000},
    {"fade-range", FIELD(fading.range), 10, 1, 10000},
    {"fade-pace", FIELD(fading.pace_ms), 2000, 1, 60000},
    {"fade-stall", FIELD(fading.stall_ms), 1500, 0, 60000},
    {"queue", FIELD(queue_ms), 100, 0, 60000},
    {"buffer", FIELD(buffer_bytes), 0, 1, 1e10},
    {"police", FIELD(police_mbit_s), 0, 0, 100000},
    {"police-burst", FIELD(police_burst_bytes), 30000, 1, 1e10},
    {"delay", FIELD(delay_ms), 0, 0, 60000},
    {"jitter", FIELD(jitter_ms), 0, 0, 60000},
    {"step", FIELD(step_ms), 0, 0, 60000},
    {"step-every", FIELD(step_every_ms), 15000, 1, DAY_MS},
    {"reorder", FIELD(reorder_percent), 0, 0, 100},
    {"reorder-delay", FIELD(reorder_delay_ms), 5, 0, 60000},
    {"loss", FIELD(loss_percent), 0, 0, 100},
    {"burst", FIELD(burst_percent), 0, 0, 99},
    {"burst-length", FIELD(burst_length_ms), 20, 0.1, 60000},
    {"burst-loss", FIELD(burst_loss_percent), 100, 0, 100},
    {"outage", FIELD(outage.length_ms), 0, 0, DAY_MS},
    {"outage-after", FIELD(outage.after_ms), 0, 0, DAY_MS},
    {"outage-every", FIELD(outage.every_ms), 0, 0, DAY_MS},
    {"stall", FIELD(stall.length_ms), 0, 0, DAY_MS},
    {"stall-after", FIELD(stall.after_ms), 0, 0, DAY_MS},
    {"stall-every", FIELD(stall.every_ms), 0, 0, DAY_MS},
    {"mtu", FIELD(mtu), UINT16_MAX, 0, UINT16_MAX},
    {"seed", FIELD(seed), 1, 0, UINT32_MAX},
};

static double *field_of(struct link_model *model, const struct number_setting *number)
{
    return (double *)((char *)&model->settings + number->offset);
}

/* What follows `prefix` in `text`, or NULL. */
static const char *after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool set_number(struct link_model *model, const char *text, struct error *error)
{
    for (const struct number_setting *each = numbers; each < numbers + COUNT_OF(numbers); each++) {
        const char *rest = after(text, each->name);
        if (!rest || *rest++ != '=')
            continue;
        char *end;
        double value = strtod(rest, &end);
        if (end == rest || *end != '\0' || !(value >= each->least && value <= each->most))
            return fail_usage(error, "%s: give a number from %g to %g", text, each->least,
                              each->most);
        *field_of(model, each) = value;
        return true;
    }
    return fail_usage(error, "%s: no such setting; see --help", text);
}

static void restart_trace(struct link_model *model, usec_t now)
{
    model->trace_started_at = now;
    model->trace_offset = 0;
}

static void reseed(struct link_model *model)
{
    model->packet_random = link_model_seed(model, RANDOM_PACKETS);
    model->burst_random = link_model_seed(model, RANDOM_BURSTS);
}

static bool set_one(struct link_model *model, const char *text, usec_t now, struct error *error)
{
    struct link_settings *settings = &model->settings;
    const char *path = after(text, "trace=");
    if (path ? !rate_trace_load(&model->trace, path, error) : !set_number(model, text, error))
        return false;

    /* Of alternatives, the one that was set last holds. */
    if (path || after(text, "rate="))
        settings->fading.peak_mbit_s = 0;
    if (after(text, "rate="))
        rate_trace_free(&model->trace);
    if (after(text, "queue="))
        settings->buffer_bytes = 0;

    bool fades = settings->fading.peak_mbit_s > 0 && (after(text, "fade") || after(text, "seed="));
    if (fades)
        rate_trace_generate(&model->trace, &settings->fading,
                            link_model_seed(model, RANDOM_FADING));
    if (fades || path)
        restart_trace(model, now);
    if (after(text, "seed="))
        reseed(model);
    if (after(text, "seed=") || after(text, "burst")) {
        model->in_burst = true; /* one that ends now */
        model->burst_changes_at = now;
    }
    if (after(text, "police"))
        model->tokens = settings->police_burst_bytes;
    if (after(text, "outage"))
        settings->outage.set_at = now;
    if (after(text, "stall"))
        settings->stall.set_at = now;
    return true;
}

bool link_models_set(struct link_model models[2], const char *settings, usec_t now,
                     struct error *error)
{
    char *copy = strdup(settings), *rest = NULL;
    if (!copy)
        abort();
    bool valid = true;
    for (char *word = strtok_r(copy, " ", &rest); valid && word;
         word = strtok_r(NULL, " ", &rest)) {
        const char *up = after(word, "up-"), *down = after(word, "down-");
        valid = (down || set_one(&models[0], up ?: word, now, error)) &&
                (up || set_one(&models[1], down ?: word, now, error));
    }
    free(copy);
    return valid;
}

void link_models_init(struct link_model models[2], usec_t now)
{
    for (unsigned direction = 0; direction < 2; direction++) {
        struct link_model *model = &models[direction];
        *model = (struct link_model){.direction = direction, .started_at = now};
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            *field_of(model, &numbers[i]) = numbers[i].initial;
        reseed(model);
    }
}

void link_models_free(struct link_model models[2])
{
    for (struct link_model *model = models; model < models + 2; model++) {
        rate_trace_free(&model->trace);
        free(model->departures);
    }
}
