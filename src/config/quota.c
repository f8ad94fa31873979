/* Parses, compares and names quotas. */
#include "dtlsvpn/config/quota.h"

#include "text.h"
#include "value.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#define EXAMPLE "wwan0 20GB/month"
#define BLANKS  " \t"

static const double limit_bytes_max = 1e15;

const char *quota_period_name(enum quota_period period)
{
    return period == QUOTA_DAY ? "day" : period == QUOTA_MONTH ? "month" : NULL;
}

bool quota_is_same(const struct quota *a, const struct quota *b)
{
    return a->period == b->period && strcmp(a->link, b->link) == 0;
}

bool quota_covers(const struct quota *quota, const char *link)
{
    return fnmatch(quota->link, link, 0) == 0;
}

struct quota_text quota_text(const struct quota *quota)
{
    static const char *const kinds[] = {
        [QUOTA_TOTAL] = "", [QUOTA_DAY] = "daily ", [QUOTA_MONTH] = "monthly "};
    struct quota_text out;
    snprintf(out.text, sizeof out.text, "the %squota of %s", kinds[quota->period], quota->link);
    return out;
}

/* What no interface can be called would silently limit nothing. */
static bool parse_link(const char *text, struct quota *quota, struct error *error)
{
    const char *bracket = strchr(text, '[');
    if (!value_check_pattern(text, error))
        return false;
    if (bracket ? !strchr(bracket, ']') : strpbrk(text, ":]") != NULL)
        return fail_usage(error, "'%s' is neither an interface's name nor a pattern", text);
    if (!strpbrk(text, "*?[") && strlen(text) >= IFNAMSIZ)
        return fail_usage(error, "an interface's name has at most %d characters", IFNAMSIZ - 1);
    if (strlen(text) >= sizeof quota->link)
        return fail_usage(error, "the pattern may have at most %d characters", QUOTA_LINK_SIZE - 1);
    memcpy(quota->link, text, strlen(text) + 1);
    return true;
}

/* 0 for none that is known. */
static double unit_bytes(const char *unit)
{
    static const char prefixes[] = "kmgt";
    const char *prefix = unit[0] != '\0' ? strchr(prefixes, unit[0]) : NULL;
    if (!prefix)
        return strcmp(unit, "b") == 0;
    bool binary = strcmp(unit + 1, "ib") == 0;
    double bytes = binary || strcmp(unit + 1, "b") == 0 || unit[1] == '\0';
    for (const char *each = prefixes; each <= prefix; each++)
        bytes *= binary ? 1024 : 1000;
    return bytes;
}

static bool parse_size(const char *text, struct quota *quota, struct error *error)
{
    char *end;
    double count = strtod(text, &end);
    double unit = unit_bytes(end + strspn(end, BLANKS));
    if (end == text || end != text + strspn(text, "0123456789.") || unit == 0)
        return fail_usage(error, "the size must be a number with a unit (B, kB, MB, GB, TB, or KiB "
                                 "to TiB), as in " EXAMPLE);
    double bytes = count * unit + 0.5;
    if (bytes < 1)
        return fail_usage(error, "the size must be above 0; 'exclude' keeps a link out of use");
    if (count * unit > limit_bytes_max)
        return fail_usage(error, "the size must be at most 1000TB");
    quota->limit_bytes = (uint64_t)bytes;
    return true;
}

static bool parse_period(const char *text, struct quota *quota, struct error *error)
{
    for (quota->period = QUOTA_DAY; quota->period <= QUOTA_MONTH; quota->period++)
        if (strcmp(text, quota_period_name(quota->period)) == 0)
            return true;
    return fail_usage(error, "the period must be /day or /month, or be left out");
}

/* Cuts `text` into its parts. */
static bool parse(char *text, struct quota *quota, struct error *error)
{
    char *rest = text_trim(text);
    const char *link = strsep(&rest, BLANKS);
    if (!rest)
        return fail_usage(error, "must be a link and a size, as in " EXAMPLE);
    if (strchr(link, ',') || strchr(rest, ','))
        return fail_usage(error, "takes no comma: give each quota a line of its own, and write a "
                                 "fraction as in 1.5GB");
    text_lower(rest);
    char *size = strsep(&rest, "/");
    return parse_link(link, quota, error) && parse_size(text_trim(size), quota, error) &&
           (!rest || parse_period(text_trim(rest), quota, error));
}

bool value_quota(const struct value *value, struct error *error)
{
    struct config *config = value->config;
    if (config->quota_count == QUOTAS_MAX)
        return fail_usage(error, "too many: the limit is %d", QUOTAS_MAX);
    char *copy = strdup(value->text);
    if (!copy)
        return fail(error, "out of memory");
    struct quota quota = {.period = QUOTA_TOTAL};
    bool parsed = parse(copy, &quota, error);
    free(copy);
    if (!parsed)
        return false;
    for (size_t i = 0; i < config->quota_count; i++)
        if (quota_is_same(&config->quotas[i], &quota))
            return fail_usage(error, "%s is set twice", quota_text(&quota).text);
    config->quotas[config->quota_count++] = quota;
    return true;
}
