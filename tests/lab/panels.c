/* lab-panels: a grid of small SVG bar charts, each with its own scale. */
#include "series.h"
#include "support.h"
#include "svg.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-panels TITLE FILE > plot.svg\n"
    "Each line of FILE (- is standard input) is one bar: \"VALUE LEAST MOST|PANEL|NAME|TEXT\".\n"
    "A line across its end spans LEAST to MOST, and TEXT follows. Lines in a row with one PANEL\n"
    "share a scale, from zero. Bars with the first line's NAME stand out.\n";

enum { BARS_MAX = 1024, COLUMNS = 2, PANEL_WIDTH = 500, LEFT = 20, TOP = 70 };
enum { NAME_WIDTH = 210, TEXT_WIDTH = 80, BAR_HEIGHT = 18, TITLE_HEIGHT = 10, PANEL_GAP = 30 };

struct bar {
    double value, least, most;
    const char *panel, *name, *text;
    int panel_number, row;
};

struct chart {
    struct bar bars[BARS_MAX];
    size_t bar_count;
    double largest[BARS_MAX]; /* in each panel */
    int rows;                 /* of the fullest panel */
};

/* Splits the row's text, and keeps pointers into it. */
static bool bar_parse(struct bar *bar, struct row *row, struct error *error)
{
    char *rest;
    *bar = (struct bar){.value = row->number, .least = strtod(row->rest, &rest)};
    bar->most = strtod(rest, &rest);
    const char *after_numbers = strsep(&rest, "|");
    bar->panel = strsep(&rest, "|");
    bar->name = strsep(&rest, "|");
    bar->text = rest;
    if (*after_numbers != '\0' || !bar->text)
        return fail_usage(error, "a line must be VALUE LEAST MOST|PANEL|NAME|TEXT");
    if (!(0 <= bar->least && bar->least <= bar->value && bar->value <= bar->most) ||
        !isfinite(bar->most))
        return fail_usage(error, "the numbers must be in the order 0, LEAST, VALUE, MOST");
    return true;
}

static bool chart_add(void *context, struct row *row, struct error *error)
{
    struct chart *chart = context;
    if (chart->bar_count == BARS_MAX)
        return fail_usage(error, "more than %d bars", BARS_MAX);
    struct bar *bar = &chart->bars[chart->bar_count];
    if (!bar_parse(bar, row, error))
        return false;
    if (chart->bar_count++ > 0) {
        bool same = strcmp(bar->panel, bar[-1].panel) == 0;
        bar->panel_number = bar[-1].panel_number + !same;
        bar->row = same ? bar[-1].row + 1 : 0;
    }
    chart->largest[bar->panel_number] = fmax(chart->largest[bar->panel_number], bar->most);
    chart->rows = MAX(chart->rows, bar->row + 1);
    return true;
}

static int panel_top(const struct chart *chart, int panel_number)
{
    return TOP + panel_number / COLUMNS * (TITLE_HEIGHT + chart->rows * BAR_HEIGHT + PANEL_GAP);
}

static void draw_bar(const struct chart *chart, const struct bar *bar)
{
    int left = LEFT + bar->panel_number % COLUMNS * PANEL_WIDTH, axis = left + NAME_WIDTH;
    int title = panel_top(chart, bar->panel_number);
    int top = title + TITLE_HEIGHT + bar->row * BAR_HEIGHT, baseline = top + BAR_HEIGHT - 5;
    double largest = chart->largest[bar->panel_number];
    double scale = largest > 0 ? (PANEL_WIDTH - NAME_WIDTH - TEXT_WIDTH) / largest : 0;
    bool first = strcmp(bar->name, chart->bars[0].name) == 0;

    if (bar->row == 0)
        svg_text(left, title, "font-weight='bold'", bar->panel);
    svg_text(axis - 8, baseline, "font-size='12' text-anchor='end'", bar->name);
    svg_box(axis - 1, top - 1, 1, BAR_HEIGHT, "#6b7280");
    svg_box(axis, top, scale * bar->value, BAR_HEIGHT - 2, first ? "#3b82f6" : "#cbd5e1");
    svg_box(axis + scale * bar->least, top + BAR_HEIGHT / 2.0 - 2, scale * (bar->most - bar->least),
            2, "#1f2937");
    svg_text(axis + scale * bar->most + 5, baseline, "font-size='12'", bar->text);
}

static bool chart_draw(const struct chart *chart, const char *title, struct error *error)
{
    int last = chart->bars[chart->bar_count - 1].panel_number;
    svg_begin(LEFT + COLUMNS * PANEL_WIDTH, panel_top(chart, last + COLUMNS) - TITLE_HEIGHT, LEFT,
              title);
    for (size_t i = 0; i < chart->bar_count; i++)
        draw_bar(chart, &chart->bars[i]);
    return svg_end(error);
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 2, usage);
    struct series lines = {0};
    struct chart chart = {0};
    struct error error;
    bool done = series_feed(argv[2], &lines, chart_add, &chart, &error) &&
                chart_draw(&chart, argv[1], &error);
    free(lines.rows);
    return done ? EXIT_SUCCESS : error_report(&error);
}
