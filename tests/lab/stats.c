/* lab-stats: sums up samples, or a stretch of a transfer's log. */
#include "series.h"
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: lab-stats FILE\n"
    "       lab-stats TRANSFER-LOG from=UNIX-TIME to=UNIX-TIME [step=SECONDS]\n"
    "The first form reads one sample a line (FILE - is standard input) and prints JSON:\n"
    "{count, mean, interval, median, min, max}. The mean's 95% interval is mean +- interval, by\n"
    "Student's t; null for one sample.\n"
    "The second prints {mbit_s, first_ms, gap_ms}: the throughput between those times, the wait\n"
    "for the first bytes, and the longest wait for any. With a step it prints, for a plot, a\n"
    "line of \"SECONDS MBIT/S\" for each.\n";

/* The t that |T| stays under 95% of the time. With T = sqrt(freedom) tan(angle), the angle's
 * density is proportional to cos(angle)^(freedom - 1), which is easy to integrate. */
static double student_t95(size_t freedom)
{
    enum { STEPS = 200000 };
    const double step = M_PI_2 / STEPS, power = (double)freedom - 1;
    double total = 0, sum = 0;
    for (int i = 0; i < STEPS; i++)
        total += pow(cos((i + 0.5) * step), power);
    int steps = 0;
    while (sum < 0.95 * total)
        sum += pow(cos((steps++ + 0.5) * step), power);
    return sqrt((double)freedom) * tan(steps * step);
}

static int row_compare(const void *a, const void *b)
{
    double first = ((const struct row *)a)->number, second = ((const struct row *)b)->number;
    return (first > second) - (first < second);
}

static void samples_print(struct series *samples)
{
    struct row *rows = samples->rows;
    size_t count = samples->count;
    qsort(rows, count, sizeof *rows, row_compare);
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += rows[i].number;
    double mean = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += pow(rows[i].number - mean, 2);

    printf("{\"count\":%zu,\"mean\":%.9g,\"interval\":", count, mean);
    if (count > 1)
        printf("%.4g", student_t95(count - 1) * sqrt(squares / (double)(count * (count - 1))));
    else
        fputs("null", stdout);
    printf(",\"median\":%.9g,\"min\":%.9g,\"max\":%.9g}\n",
           (rows[(count - 1) / 2].number + rows[count / 2].number) / 2, rows[0].number,
           rows[count - 1].number);
}

static void steps_print(const struct series *log, double from, double to, double step)
{
    for (int i = 0; from + (i + 1) * step <= to; i++)
        printf("%.3f %.3f\n", (i + 0.5) * step,
               series_mbit_s(log, from + i * step, from + (i + 1) * step));
}

static bool stretch_print(const struct series *log, char *const *words, struct error *error)
{
    double from = 0, to = 0, step = 0;
    const struct setting table[] = {
        {"from", &from, 0, 1e12}, {"to", &to, 0, 1e12}, {"step", &step, 0.01, 1e12}, {0}};
    if (!settings_parse(table, words, error))
        return false;
    if (to <= from)
        return fail_usage(error, "to= must be later than from=");
    if (step > 0) {
        steps_print(log, from, to, step);
        return true;
    }

    double first = to, last = from, gap = 0;
    for (size_t i = 0; i < log->count; i++) {
        double time = log->rows[i].number;
        if (time <= from || time > to)
            continue;
        first = fmin(first, time);
        gap = fmax(gap, time - last);
        last = time;
    }
    printf("{\"mbit_s\":%.3f,\"first_ms\":%.1f,\"gap_ms\":%.1f}\n", series_mbit_s(log, from, to),
           1000 * (first - from), 1000 * fmax(gap, to - last));
    return true;
}

int main(int argc, char **argv)
{
    usage_check(argc, argv, 1, usage);
    struct series series = {0};
    struct error error;
    bool done = series_read(argv[1], &series, &error);
    if (done && argc == 2)
        samples_print(&series);
    else if (done)
        done = stretch_print(&series, argv + 2, &error);
    free(series.rows);
    return done ? EXIT_SUCCESS : error_report(&error);
}
