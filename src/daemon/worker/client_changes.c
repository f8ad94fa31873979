/* Walks both tables in the order of their names, and words each setting as its file would. */
#include "client_changes.h"

#include "dtlsvpn/config/parse.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct recipient {
    void (*notify)(void *context, const struct event *event);
    void *context;
};

enum client_setting { ADDRESS, SUBNET, ROUTE, ALLOW, RATE, EXPIRES, SETTING_COUNT };

static bool same_prefixes(struct prefixes a, struct prefixes b)
{
    bool same = a.count == b.count;
    for (size_t i = 0; same && i < a.count; i++)
        same = prefix_equal(&a.items[i], &b.items[i]);
    return same;
}

static bool same_allowance(const struct allowance *a, const struct allowance *b)
{
    bool same = a->restricted == b->restricted && a->routes == b->routes &&
                a->internet == b->internet && a->rule_count == b->rule_count;
    for (size_t i = 0; same && i < a->rule_count; i++) {
        const struct acl_rule *x = &a->rules[i], *y = &b->rules[i];
        same = prefix_equal(&x->network, &y->network) && x->protocol == y->protocol &&
               x->first_port == y->first_port && x->last_port == y->last_port;
    }
    return same;
}

/* A bit for each setting that differs. */
static unsigned differences(const struct client_record *a, const struct client_record *b)
{
    return (same_prefixes(a->addresses, b->addresses) ? 0 : 1U << ADDRESS) |
           (same_prefixes(a->subnets, b->subnets) ? 0 : 1U << SUBNET) |
           (same_prefixes(a->routes, b->routes) ? 0 : 1U << ROUTE) |
           (same_allowance(&a->allow, &b->allow) ? 0 : 1U << ALLOW) |
           (a->rate == b->rate ? 0 : 1U << RATE) | (a->expires == b->expires ? 0 : 1U << EXPIRES);
}

static void write_prefixes(struct prefixes list, bool with_length, FILE *out)
{
    for (size_t i = 0; i < list.count; i++)
        fprintf(out, " %s",
                with_length ? prefix_text(&list.items[i]).text : ip_text(&list.items[i].ip).text);
    fputs(list.count == 0 ? " none" : "", out);
}

static void write_allowance(const struct allowance *allow, FILE *out)
{
    if (!allow->restricted) {
        fputs(" any", out);
        return;
    }
    fputs(allow->routes ? " routes" : "", out);
    fputs(allow->internet ? " internet" : "", out);
    for (size_t i = 0; i < allow->rule_count; i++)
        fprintf(out, " %s", acl_rule_text(&allow->rules[i]).text);
    fputs(allow->routes || allow->internet || allow->rule_count > 0 ? "" : " none", out);
}

static void write_value(const struct client_record *client, enum client_setting setting, FILE *out)
{
    if (setting == EXPIRES)
        fprintf(out, " %s", client->expires != 0 ? date_text(client->expires).text : "never");
    else if (setting == RATE)
        fprintf(out, " %s", rate_text(client->rate).text);
    else if (setting == ALLOW)
        write_allowance(&client->allow, out);
    else if (setting == ADDRESS)
        write_prefixes(client->addresses, false, out);
    else
        write_prefixes(setting == SUBNET ? client->subnets : client->routes, true, out);
}

/* The settings that differ, or without `old` all that it has. To be freed; NULL without memory. */
static char *describe(const struct client_record *old, const struct client_record *client)
{
    static const char *const keys[] = {"address", "subnet", "route", "allow", "rate", "expires"};
    unsigned shown = old ? differences(old, client)
                         : differences(&(struct client_record){0}, client) | 1U << ALLOW;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    const char *separator = "";
    for (enum client_setting each = 0; each < SETTING_COUNT; each++) {
        if (!(shown & 1U << each))
            continue;
        fprintf(out, "%s%s =", separator, keys[each]);
        separator = "; ";
        write_value(client, each, out);
        if (!old)
            continue;
        fputs(" (was", out);
        write_value(old, each, out);
        fputc(')', out);
    }
    fclose(out);
    return text;
}

static void report(const struct recipient *to, enum event_kind kind,
                   const struct client_record *client, char *reason_to_free)
{
    to->notify(to->context,
               &(struct event){.kind = kind, .peer = client->name, .reason = reason_to_free});
    free(reason_to_free);
}

static void compare(const struct recipient *to, const struct client_record *old,
                    const struct client_record *client)
{
    if (memcmp(&old->credentials, &client->credentials, sizeof old->credentials) != 0)
        report(to, EVENT_CLIENT_REPLACED, client, NULL);
    if (differences(old, client) != 0)
        report(to, EVENT_CLIENT_CHANGED, client, describe(old, client));
    if (client->expired && !old->expired)
        report(to, EVENT_CLIENT_EXPIRED, client, NULL);
}

void client_changes_report(const struct client_table *before, const struct client_table *after,
                           void (*notify)(void *context, const struct event *event), void *context)
{
    const struct recipient to = {notify, context};
    for (size_t i = 0, j = 0; i < before->client_count || j < after->client_count;) {
        const struct client_record *old = &before->clients[i], *client = &after->clients[j];
        int order = i == before->client_count  ? 1
                    : j == after->client_count ? -1
                                               : strcmp(old->name, client->name);
        if (order < 0)
            report(&to, EVENT_CLIENT_REVOKED, old, NULL);
        else if (order > 0)
            report(&to, EVENT_CLIENT_ADDED, client, describe(NULL, client));
        else
            compare(&to, old, client);
        i += order <= 0;
        j += order >= 0;
    }
}
