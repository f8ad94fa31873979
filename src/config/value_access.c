/* Parses what a client may reach, and until when. */
#include "value.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static bool refuse_rule(struct error *error)
{
    return fail_usage(error,
                      "must be routes, internet, any, none or CIDR[:PORT[-PORT]][/tcp|/udp], "
                      "as in 192.168.1.0/24, 192.168.1.5:22/tcp or [fd00::5]:8000-8099");
}

uint16_t value_cut_protocol(char *text)
{
    char *slash = strrchr(text, '/');
    uint16_t protocol = !slash                           ? 0
                        : strcasecmp(slash, "/tcp") == 0 ? IPPROTO_TCP
                        : strcasecmp(slash, "/udp") == 0 ? IPPROTO_UDP
                                                         : 0;
    if (protocol != 0)
        *slash = '\0';
    return protocol;
}

bool value_parse_ports(char *text, uint16_t *first, uint16_t *last)
{
    const char *start = strsep(&text, "-");
    unsigned long low, high;
    if (!parse_number(start, 1, UINT16_MAX, &low) ||
        !parse_number(text ?: start, low, UINT16_MAX, &high))
        return false;
    *first = (uint16_t)low;
    *last = (uint16_t)high;
    return true;
}

/* Takes them off the end of `text`. The last colon of a bare IPv6 address belongs to the address.
 */
static bool cut_ports(char *text, struct acl_rule *rule, struct error *error)
{
    const char *address_end = strpbrk(text, "/]");
    char *colon = strrchr(text, ':');
    if (!colon || (address_end ? colon < address_end : colon != strchr(text, ':')))
        return true;
    *colon = '\0';
    return value_parse_ports(colon + 1, &rule->first_port, &rule->last_port) ||
           fail_usage(error, "ports go from 1 to %d, and a range from low to high", UINT16_MAX);
}

static void cut_brackets(char *text)
{
    char *close = strchr(text, ']');
    if (text[0] != '[' || !close)
        return;
    memmove(close, close + 1, strlen(close));
    memmove(text, text + 1, strlen(text));
}

static bool parse_rule(const char *item, struct acl_rule *rule, struct error *error)
{
    struct rule_text copy;
    if ((size_t)snprintf(copy.text, sizeof copy.text, "%s", item) >= sizeof copy.text)
        return refuse_rule(error);
    *rule = (struct acl_rule){.protocol = value_cut_protocol(copy.text)};
    if (!cut_ports(copy.text, rule, error))
        return false;
    cut_brackets(copy.text);
    if (!prefix_parse(copy.text, &rule->network))
        return refuse_rule(error);
    return value_check_host_bits(&rule->network, error);
}

struct rule_text acl_rule_text(const struct acl_rule *rule)
{
    char ports[sizeof ":65535-65535"] = "";
    if (rule->first_port != rule->last_port)
        snprintf(ports, sizeof ports, ":%u-%u", rule->first_port, rule->last_port);
    else if (rule->first_port != 0)
        snprintf(ports, sizeof ports, ":%u", rule->first_port);
    struct rule_text out;
    snprintf(out.text, sizeof out.text, "%s%s%s", prefix_text(&rule->network).text, ports,
             rule->protocol == 0             ? ""
             : rule->protocol == IPPROTO_TCP ? "/tcp"
                                             : "/udp");
    return out;
}

static bool append_rule(struct allowance *allowance, const char *item, struct error *error)
{
    if (allowance->rule_count == ALLOW_RULES_MAX)
        return fail_usage(error, "too many: the limit is %d", ALLOW_RULES_MAX);
    struct acl_rule *rules =
        reallocarray(allowance->rules, allowance->rule_count + 1, sizeof *rules);
    if (!rules)
        return fail(error, "out of memory");
    allowance->rules = rules;
    return parse_rule(item, &rules[allowance->rule_count++], error);
}

bool value_allow(const struct value *value, struct error *error)
{
    struct config_access *access = value->field;
    access->says_any |= strcasecmp(value->text, "any") == 0;
    access->allow.restricted = !access->says_any;
    if (strcasecmp(value->text, "routes") == 0)
        access->allow.routes = true;
    else if (strcasecmp(value->text, "internet") == 0)
        access->allow.internet = true;
    else if (strcasecmp(value->text, "any") != 0 && strcasecmp(value->text, "none") != 0)
        return append_rule(&access->allow, value->text, error);
    return true;
}

/* Z, or such as +01:00, +0100 and +01. musl's strptime() has neither %z nor %F. */
static bool parse_zone(const char *text, struct tm *date)
{
    static const char *const formats[] = {"%H:%M", "%H%M", "%H"};
    text += strspn(text, " ");
    bool has_sign = text[0] == '+' || text[0] == '-';
    for (size_t i = 0; has_sign && strspn(text + 1, "0123456789") >= 2 && i < COUNT_OF(formats);
         i++) {
        struct tm offset = {0};
        const char *rest = strptime(text + 1, formats[i], &offset);
        date->tm_gmtoff = (text[0] == '-' ? -60L : 60L) * (60 * offset.tm_hour + offset.tm_min);
        if (rest && *rest == '\0')
            return true;
    }
    return strcmp(text, "Z") == 0;
}

static bool parse_date(const char *text, struct tm *date)
{
    static const char *const formats[] = {"%Y-%m-%d %T", "%Y-%m-%dT%T", "%Y-%m-%d %R",
                                          "%Y-%m-%dT%R", "%Y-%m-%d"};
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < COUNT_OF(formats); i++) {
        *date = (struct tm){0};
        rest = strptime(text, formats[i], date);
    }
    if (!rest || *rest == '\0' || strcasecmp(rest, " UTC") == 0)
        return rest != NULL;
    return parse_zone(rest, date);
}

bool value_date(const struct value *value, struct error *error)
{
    enum { YEAR_2000 = 100 };
    struct tm date;
    if (!parse_date(value->text, &date) || date.tm_year < YEAR_2000)
        return fail_usage(error, "must be a date with the year first, as in 2030-12-31 or "
                                 "2030-12-31T17:00, which are UTC, or 2030-12-31T17:00+01:00");
    int day = date.tm_mday;
    long offset = date.tm_gmtoff;
    time_t instant = timegm(&date);
    if (instant < 0)
        return fail_usage(error, "is later than this system's clock can count");
    *(int64_t *)value->field = (int64_t)instant - offset;
    return date.tm_mday == day || fail_usage(error, "that month has no such day");
}

struct date_text date_text(int64_t instant)
{
    struct date_text out = {""};
    struct tm date;
    if (gmtime_r(&(time_t){(time_t)instant}, &date))
        strftime(out.text, sizeof out.text, "%FT%TZ", &date);
    return out;
}
