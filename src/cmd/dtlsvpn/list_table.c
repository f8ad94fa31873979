/* Each column gives a client's lines there, and a client takes as many rows as its longest. */
#include "list_table.h"

#include "status_fields.h"

#include "dtlsvpn/base/output.h"

#include <stdarg.h>

PRINTF_LIKE(2) static void add_line(json_t *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(lines, json_vsprintf(format, arguments));
    va_end(arguments);
}

static void add_each(json_t *lines, const char *before, const json_t *client, const char *field)
{
    const json_t *array = json_object_get(client, field);
    for (size_t i = 0; i < json_array_size(array); i++)
        add_line(lines, "%s%s", before, json_string_value(json_array_get(array, i)));
}

static void name_lines(const struct listing *listing, const json_t *client, json_t *lines)
{
    (void)listing;
    add_line(lines, "%s", field_text(client, "name", "-"));
}

static void address_lines(const struct listing *listing, const json_t *client, json_t *lines)
{
    (void)listing;
    add_each(lines, "", client, "addresses");
    add_each(lines, "subnet ", client, "subnets");
    add_each(lines, "route ", client, "routes");
}

static void connection_lines(const struct listing *listing, const json_t *client, json_t *lines)
{
    if (json_is_true(json_object_get(client, "connected")))
        add_line(lines, "%s since %s", field_text(client, "state", "up"),
                 field_time(client, "connected_since").text);
    else if (json_is_integer(json_object_get(client, "last_seen")))
        add_line(lines, "last seen %s", field_time(client, "last_seen").text);
    else
        add_line(lines, listing->history_is_lost ? "unknown" : "never seen");
    const json_t *paths = json_object_get(client, "paths");
    for (size_t i = 0; i < json_array_size(paths); i++)
        add_line(lines, "%s %s", field_text(json_array_get(paths, i), "transport", "-"),
                 field_text(json_array_get(paths, i), "remote", "-"));
}

static void allow_lines(const struct listing *listing, const json_t *client, json_t *lines)
{
    (void)listing;
    if (json_is_true(json_object_get(client, "unrestricted")))
        add_line(lines, "any (unrestricted)");
    else
        add_each(lines, "", client, "allow");
    if (json_array_size(lines) == 0)
        add_line(lines, "none");
}

static void add_notice(json_t *lines, const json_t *client, const char *what)
{
    const json_t *days = json_object_get(json_object_get(client, "days_left"), what);
    json_int_t count = json_integer_value(days);
    if (!listing_is_soon(days))
        return;
    if (count > 0)
        add_line(lines, "in %lld day%s", (long long)count, count == 1 ? "" : "s");
    else
        add_line(lines, count == 0 ? "within a day" : "expired");
}

static void expires_lines(const struct listing *listing, const json_t *client, json_t *lines)
{
    (void)listing;
    const char *expires = field_text(client, "expires", NULL); /* as in 2030-12-31T17:00:00Z */
    if (json_is_true(json_object_get(client, "expired"))) {
        add_line(lines, "expired");
    } else if (expires) {
        add_line(lines, "%.10s %.5s", expires, expires + sizeof "2030-12-31");
        add_notice(lines, client, "access");
    }
    if (json_is_integer(json_object_get(client, "certificate_expires"))) {
        add_line(lines, "cert %.10s", field_time(client, "certificate_expires").text);
        add_notice(lines, client, "certificate");
    }
}

static void rotation_lines(const struct listing *listing, const json_t *client, json_t *lines)
{
    (void)listing;
    add_line(lines, field_is(client, "rotation", "learned") ? "learned" : "yet to learn");
}

static const struct column {
    const char *heading;
    void (*add_lines)(const struct listing *listing, const json_t *client, json_t *lines);
} columns[] = {
    {"NAME", name_lines},
    {"ADDRESSES", address_lines},
    {"CONNECTION (UTC)", connection_lines},
    {"ALLOW", allow_lines},
    {"EXPIRES (UTC)", expires_lines},
    {"ROTATION", rotation_lines},
};

enum { COLUMN_COUNT = COUNT_OF(columns) };
_Static_assert((int)COLUMN_COUNT <= TABLE_COLUMNS_MAX, "a table has room for them");

/* The last is left out unless a rotation is under way. */
static size_t count_columns(const struct listing *listing)
{
    return COLUMN_COUNT - !field_text(json_array_get(listing->clients, 0), "rotation", NULL);
}

static void client_rows(struct table *table, const struct listing *listing, const json_t *client)
{
    json_t *lines[COLUMN_COUNT];
    size_t column_count = count_columns(listing), row_count = 0;
    for (size_t i = 0; i < column_count; i++) {
        lines[i] = json_array();
        columns[i].add_lines(listing, client, lines[i]);
        row_count = MAX(row_count, json_array_size(lines[i]));
    }
    for (size_t row = 0; row < row_count; row++) {
        const char *cells[COLUMN_COUNT + 1] = {NULL};
        bool ended = true; /* nothing to the right, so no blanks are needed */
        for (size_t i = column_count; i-- > 0;) {
            const char *text = json_string_value(json_array_get(lines[i], row));
            cells[i] = text ? text : row == 0 ? "-" : ended ? NULL : "";
            ended = !cells[i];
        }
        table_row(table, cells);
    }
    for (size_t i = 0; i < column_count; i++)
        json_decref(lines[i]);
}

static void all_rows(struct table *table, const void *context)
{
    const struct listing *listing = context;
    const char *headings[COLUMN_COUNT + 1] = {NULL};
    for (size_t i = 0; i < count_columns(listing); i++)
        headings[i] = columns[i].heading;
    table_row(table, headings);
    for (size_t i = 0; i < json_array_size(listing->clients); i++)
        client_rows(table, listing, json_array_get(listing->clients, i));
}

void list_table_print(const struct listing *listing, FILE *out)
{
    table_print(out, "", all_rows, listing);
}
