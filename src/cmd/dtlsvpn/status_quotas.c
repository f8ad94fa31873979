/* Says what each quota has used, and for a spent one what to do. */
#include "status_quotas.h"

#include "dtlsvpn/base/output.h"

#include <fnmatch.h>
#include <math.h>
#include <time.h>

struct figure quota_figure(double bytes, const char *period)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; bytes >= 999.95 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    struct figure figure = {"-"};
    if (!isnan(bytes))
        snprintf(figure.text, sizeof figure.text, "%.4g %s%s%.8s", bytes, units[unit],
                 period ? "/" : "", period ? period : "");
    return figure;
}

static bool is_spent(const json_t *quota)
{
    return json_is_true(json_object_get(quota, "spent"));
}

static void print_reset(const json_t *quota, FILE *out)
{
    time_t at = (time_t)json_integer_value(json_object_get(quota, "resets_at"));
    struct tm calendar;
    char text[48];
    if (at > 0 && gmtime_r(&at, &calendar) && strftime(text, sizeof text, "%F %R UTC", &calendar))
        fprintf(out, " until %s", text);
}

static void print_sentence(const char *before, const json_t *quota, const char *field, FILE *out)
{
    if (!field_text(quota, field, NULL))
        return;
    fputs(before, out);
    output_text(field_text(quota, field, ""), out);
    fputc('\n', out);
}

static void print_quota(const json_t *quota, FILE *out)
{
    double used = field_number(quota, "used_bytes"), limit = field_number(quota, "limit_bytes");
    fputs("quota: ", out);
    output_text(field_text(quota, "link", "-"), out);
    fprintf(out, " has used %s of ", quota_figure(used, NULL).text);
    output_text(quota_figure(limit, field_text(quota, "period", NULL)).text, out);
    if (used >= 0 && limit > 0)
        fprintf(out, " (%.0f%%)", floor(100 * used / limit));
    if (is_spent(quota)) {
        fputs("\n  spent    it carries nothing more", out);
        print_reset(quota, out);
    }
    fputc('\n', out);
    print_sentence("  to lift  ", quota, "remedy", out);
    print_sentence("  problem  ", quota, "problem", out);
}

void status_quotas_print(const json_t *status, FILE *out)
{
    const json_t *quotas = json_object_get(status, "quotas");
    for (size_t i = 0; i < json_array_size(quotas); i++)
        print_quota(json_array_get(quotas, i), out);
}

bool link_is_spent(const json_t *status, const char *link)
{
    const json_t *quotas = json_object_get(status, "quotas");
    for (size_t i = 0; i < json_array_size(quotas); i++) {
        const json_t *quota = json_array_get(quotas, i);
        if (is_spent(quota) && fnmatch(field_text(quota, "link", ""), link, 0) == 0)
            return true;
    }
    return false;
}
