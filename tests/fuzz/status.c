/* The target for the status that the worker writes and `dtlsvpn` shows, often to root. */
#include "fuzz.h"

#include "cmd/dtlsvpn/graphs.h"
#include "cmd/dtlsvpn/metrics.h"
#include "cmd/dtlsvpn/status_text.h"

#include <ctype.h>

/* To be freed. Nothing in it can drive a terminal. */
static char *shown_by(void (*show)(const json_t *, FILE *), const json_t *status)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    show(status, out);
    fclose(out);
    ck_assert(size > 0 && text[size - 1] == '\n');
    for (const uint8_t *at = (uint8_t *)text; at < (uint8_t *)text + size; at++) {
        ck_assert(*at == '\n' || !iscntrl(*at));
        ck_assert(at[0] != 0xc2 || at[1] < 0x80 || at[1] > 0x9f);
    }
    return text;
}

/* No text has broken out of its label to pose as a line. */
static void expect_only_samples_and_comments(const char *metrics)
{
    for (const char *line = metrics; *line != '\0'; line += strcspn(line, "\n") + 1) {
        ck_assert(line[0] == '#' || strncmp(line, "dtlsvpn_", strlen("dtlsvpn_")) == 0);
        bool quoted = false;
        for (const char *at = line; *at != '\n'; at++) {
            quoted ^= *at == '"';
            at += *at == '\\';
            ck_assert(*at != '\n');
        }
        ck_assert(!quoted);
    }
}

/* Twice, since a rate takes two samples. */
static void draw_graphs(const json_t *status, FILE *out)
{
    struct history history = {0};
    for (size_t i = 1; i <= 2; i++) {
        struct screen_format format = {.rows = 12 * i, .columns = 50 * i, .unicode = i == 2};
        ck_assert(history_add(&history, status, i * SECOND));
        ck_assert(graphs_print(&history, status, NULL, &format, out));
    }
    history_free(&history);
}

bool fuzz_status(struct reader *input)
{
    struct bytes text = take_rest(input);
    json_t *status = json_loadb((const char *)text.data, text.size, 0, NULL);
    bool accepted = json_is_object(status);
    if (accepted) {
        free(shown_by(status_text_print, status));
        free(shown_by(draw_graphs, status));
        char *metrics = shown_by(metrics_print, status);
        expect_only_samples_and_comments(metrics);
        free(metrics);
    }
    json_decref(status);
    return accepted;
}
