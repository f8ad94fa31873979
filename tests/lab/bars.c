/* lab-bars: times as SVG bars, in panels that stand side by side. */
#include "series.h"
#include "support.h"
#include "svg.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-bars TITLE FILE > plot.svg\n"
    "Each line of FILE (- is standard input) is one bar: \"SECONDS PANEL|GROUP|KIND\". Each panel\n"
    "has its own scale, from zero. Each group is a row across the panels, and each kind a "
    "colour.\n";

enum { PANEL, GROUP, KIND, FACETS };
enum { NAMES_MAX = 4, BARS_MAX = NAMES_MAX * NAMES_MAX * NAMES_MAX };
enum { WIDTH = 860, LEFT = 64, TOP = 104, LEGEND_Y = 56, LEGEND_WIDTH = 200, SWATCH = 12 };
enum { BAR_HEIGHT = 18, GROUP_GAP = 14, VALUE_WIDTH = 80 };

static const char *const colours[NAMES_MAX] = {"#1d4ed8", "#f59e0b", "#059669", "#9ca3af"};

/* The panels, the groups or the kinds, in the order of their first appearance. */
struct facet {
    const char *names[NAMES_MAX];
    int count;
};

struct bar {
    double seconds;
    int place[FACETS];
};

struct chart {
    struct facet facets[FACETS];
    struct bar bars[BARS_MAX];
    size_t bar_count;
    double longest[NAMES_MAX]; /* in each panel */
};

static bool facet_place(struct facet *facet, const char *name, int *place, struct error *error)
{
    for (*place = 0; *place < facet->count; ++*place)
        if (strcmp(facet->names[*place], name) == 0)
            return true;
    if (facet->count == NAMES_MAX)
        return fail_usage(error, "more than %d panels, groups or kinds", NAMES_MAX);
    facet->names[facet->count++] = name;
    return true;
}

/* Splits the row's text, and keeps pointers into it. */
static bool chart_add(void *context, struct row *row, struct error *error)
{
    struct chart *chart = context;
    if (chart->bar_count == BARS_MAX)
        return fail_usage(error, "more than %d bars", BARS_MAX);
    if (row->number <= 0)
        return fail_usage(error, "a time must be above zero");
    struct bar bar = {.seconds = row->number};
    char *rest = row->rest;
    for (int i = 0; i < FACETS; i++) {
        const char *name = strsep(&rest, "|");
        if (!name)
            return fail_usage(error, "a line must be SECONDS PANEL|GROUP|KIND");
        if (!facet_place(&chart->facets[i], name, &bar.place[i], error))
            return false;
    }
    chart->longest[bar.place[PANEL]] = fmax(chart->longest[bar.place[PANEL]], bar.seconds);
    chart->bars[chart->bar_count++] = bar;
    return true;
}

static int panel_left(const struct chart *chart, int panel)
{
    return LEFT + panel * (WIDTH - LEFT) / chart->facets[PANEL].count;
}

static int group_top(const struct chart *chart, int group)
{
    return TOP + group * (chart->facets[KIND].count * BAR_HEIGHT + GROUP_GAP);
}

static void draw_names(const struct chart *chart)
{
    const struct facet *facets = chart->facets;
    for (int i = 0; i < facets[KIND].count; i++) {
        int left = LEFT + i * LEGEND_WIDTH;
        svg_box(left, LEGEND_Y - SWATCH + 1, SWATCH, SWATCH, colours[i]);
        svg_text(left + SWATCH + 6, LEGEND_Y, "", facets[KIND].names[i]);
    }
    for (int i = 0; i < facets[PANEL].count; i++) {
        int left = panel_left(chart, i), bottom = group_top(chart, facets[GROUP].count) - GROUP_GAP;
        svg_text(left, TOP - 14, "font-weight='bold'", facets[PANEL].names[i]);
        svg_box(left - 1, TOP - 4, 1, bottom - TOP + 6, "#6b7280");
    }
    for (int i = 0; i < facets[GROUP].count; i++)
        svg_text(LEFT - 10, group_top(chart, i) + facets[KIND].count * BAR_HEIGHT / 2.0 + 4,
                 "text-anchor='end'", facets[GROUP].names[i]);
}

static void draw_bar(const struct chart *chart, const struct bar *bar)
{
    int panel = bar->place[PANEL], kind = bar->place[KIND];
    int left = panel_left(chart, panel), room = panel_left(chart, panel + 1) - left - VALUE_WIDTH;
    int top = group_top(chart, bar->place[GROUP]) + kind * BAR_HEIGHT;
    double length = room * bar->seconds / chart->longest[panel];
    svg_box(left, top, length, BAR_HEIGHT - 2, colours[kind]);

    char value[32];
    bool brief = chart->longest[panel] < 1;
    snprintf(value, sizeof value, brief ? "%.1f ms" : "%.2f s", bar->seconds * (brief ? 1000 : 1));
    svg_text(left + length + 5, top + BAR_HEIGHT - 5, "font-size='12'", value);
}

static bool chart_draw(const struct chart *chart, const char *title, struct error *error)
{
    svg_begin(WIDTH, group_top(chart, chart->facets[GROUP].count) + GROUP_GAP, LEFT, title);
    draw_names(chart);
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
