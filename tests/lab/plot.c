/* lab-plot: a transfer's throughput over time as SVG, with the link in use shaded. */
#include "series.h"
#include "support.h"
#include "svg.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-plot TITLE TRANSFER-LOG BANDS > plot.svg\n"
    "Each line of BANDS is \"UNIX-TIME LABEL\" and begins a shaded band. The last ends the plot.\n";

enum { WIDTH = 860, HEIGHT = 360, LEFT = 64, RIGHT = WIDTH - 20, TOP = 48, BOTTOM = HEIGHT - 48 };
enum { TIME_TICKS_MAX = 16, POINTS_MAX = 2000, LABEL_WIDTH_MIN = 40 };

/* The links' rates differ sixtyfold, so the scale is logarithmic. Its floor stands for nothing. */
#define MBIT_S_FLOOR 0.1
#define MBIT_S_TOP   400.0
#define BIN_SECONDS  0.2

struct plot {
    struct series log, bands;
    double start, seconds;
};

static double x_of(const struct plot *plot, double time)
{
    return LEFT + (RIGHT - LEFT) * (time - plot->start) / plot->seconds;
}

static double y_of(double mbit_s)
{
    double shown = fmin(fmax(mbit_s, MBIT_S_FLOOR), MBIT_S_TOP);
    return BOTTOM - (BOTTOM - TOP) * log(shown / MBIT_S_FLOOR) / log(MBIT_S_TOP / MBIT_S_FLOOR);
}

static void draw_number(double x, double y, const char *attributes, double number)
{
    char text[32];
    snprintf(text, sizeof text, "%g", number);
    svg_text(x, y, attributes, text);
}

static void draw_bands(const struct plot *plot)
{
    static const char *const colours[] = {"#dbeafe", "#dcfce7", "#fef3c7", "#fce7f3", "#e5e7eb"};
    const struct row *bands = plot->bands.rows;
    for (size_t i = 0; i + 1 < plot->bands.count; i++) {
        size_t first = 0; /* the same label gets the same colour */
        while (strcmp(bands[first].rest, bands[i].rest) != 0)
            first++;
        double left = x_of(plot, bands[i].number), right = x_of(plot, bands[i + 1].number);
        svg_box(left, TOP, right - left, BOTTOM - TOP, colours[first % COUNT_OF(colours)]);
        if (right - left >= LABEL_WIDTH_MIN)
            svg_text((left + right) / 2, TOP + 20, "text-anchor='middle' font-weight='bold'",
                     bands[i].rest);
    }
}

static void draw_axes(const struct plot *plot)
{
    for (int power = -1; power <= 2; power++) {
        double mbit_s = pow(10, power), y = y_of(mbit_s);
        printf("<path d='M%d %.1fH%d' stroke='#6b7280' stroke-opacity='%s'/>\n", LEFT, y, RIGHT,
               power < 0 ? "1" : "0.25");
        draw_number(LEFT - 8, y + 4, "text-anchor='end'", power < 0 ? 0 : mbit_s);
    }
    int step = (int)ceil(plot->seconds / TIME_TICKS_MAX);
    for (int second = 0; second <= plot->seconds; second += step) {
        double x = x_of(plot, plot->start + second);
        printf("<path d='M%.1f %dv5' stroke='#6b7280'/>\n", x, BOTTOM);
        draw_number(x, BOTTOM + 19, "text-anchor='middle'", second);
    }
    svg_text((LEFT + RIGHT) / 2.0, HEIGHT - 10, "text-anchor='middle'", "seconds");
    svg_text(-(TOP + BOTTOM) / 2.0, 20, "text-anchor='middle' transform='rotate(-90)'",
             "Mbit/s (logarithmic)");
}

static void draw_throughput(const struct plot *plot)
{
    int bins = (int)fmin(ceil(plot->seconds / BIN_SECONDS), POINTS_MAX);
    double width = plot->seconds / bins;
    fputs(
        "<polyline fill='none' stroke='#1d4ed8' stroke-width='2' stroke-linejoin='round' points='",
        stdout);
    for (int i = 0; i < bins; i++) {
        double from = plot->start + i * width;
        printf("%.1f,%.1f ", x_of(plot, from + width / 2),
               y_of(series_mbit_s(&plot->log, from, from + width)));
    }
    puts("'/>");
}

static bool plot_draw(struct plot *plot, const char *title, struct error *error)
{
    plot->start = plot->bands.rows[0].number;
    plot->seconds = plot->bands.rows[plot->bands.count - 1].number - plot->start;
    if (plot->seconds <= 0 || plot->seconds > 86400)
        return fail_usage(error, "the last band must come after the first, by a day at most");
    svg_begin(WIDTH, HEIGHT, LEFT, title);
    draw_bands(plot);
    draw_axes(plot);
    draw_throughput(plot);
    return svg_end(error);
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 3, usage);
    struct plot plot = {0};
    struct error error;
    bool done = series_read(argv[2], &plot.log, &error) &&
                series_read(argv[3], &plot.bands, &error) && plot_draw(&plot, argv[1], &error);
    free(plot.log.rows);
    free(plot.bands.rows);
    return done ? EXIT_SUCCESS : error_report(&error);
}
