/* link_survey: runs families of scenarios, and prints how the tunnel does beside no tunnel. */
#include "scenario.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "Usage: link_survey [OPTION...] [FAMILY[:SEED]...]\n"
    "Runs flows over simulated links, through the tunnel and directly. With no family, runs all.\n"
    "\n"
    "  --seeds N        of each family (10)\n"
    "  --traces FOLDER  of Mahimahi traces, for the families that need them\n"
    "  --link SETTINGS  after the family's own, with spaces between them\n"
    "  --up             upload; the default is to download\n"
    "  --bbr            the default is CUBIC\n"
    "  --flows N        TCP flows at once\n"
    "  --window BYTES   TCP's receive window\n"
    "  --udp MBIT/S     a UDP stream in place of TCP\n"
    "  --call           a call in place of TCP\n"
    "  --with-call      a call beside TCP\n"
    "  --seconds N      of each run\n"
    "  --series         print a line every 100 ms\n"
    "  --summary        print only the summaries\n"
    "  --against FILE   compare with an earlier output, made with the same options\n"
    "  --jobs N         scenarios at once (1)\n"
    "  --write-trace    print the first scenario's fading link as a Mahimahi trace, and run "
    "nothing\n"
    "\n"
    "Columns: Mbit/s is the goodput; /link, /direct and /before divide it by the link's capacity,\n"
    "by that with no tunnel, and by the earlier one. Pings are in ms, median and 95th percentile.\n"
    "drop% is what the link's buffer or policer dropped; rival is the rival's share; lost% is of\n"
    "a UDP stream, and late% took over 150 ms. Values in brackets are with no tunnel, or for a "
    "bond\n"
    "on one link alone. A summary gives the median, the value that a tenth are worse than, and "
    "the\n"
    "worst with its seed.\n";

struct options {
    const char *traces, *link;
    double seeds, flows, window, udp_mbit_s, seconds, jobs;
    int up, bbr, call, with_call, series, summary, write_trace;
    FILE *against;
};

/* In memory that is shared with the process that runs it, so that a crash loses only itself. */
struct trial {
    struct scenario scenario;
    struct scenario_result result;
    bool finished;
    double earlier_mbit_s;
};

enum metric { OF_LINK, OF_DIRECT, OF_BEFORE, PING_RATIO, DROPPED, RIVAL, LOST, LATE, METRIC_COUNT };

/* The world reports through Check, whose own functions work only inside a test. */
_Noreturn PRINTF_LIKE(4) void check_failed(const char *file, int line, const char *expression,
                                           const char *format, ...) __asm__("_ck_assert_failed");
void check_passed(const char *file, int line) __asm__("_mark_point");

void check_failed(const char *file, int line, const char *expression, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    if (format)
        vfprintf(stderr, format, arguments);
    fprintf(stderr, "%s\n", format ? "" : expression);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void check_passed(const char *file, int line)
{
    (void)file;
    (void)line;
}

static _Noreturn PRINTF_LIKE(1) void refuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("link_survey: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_USAGE);
}

static double number(const char *text, double least, double most)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end != '\0' || !(value >= least && value <= most))
        refuse("%s: give a number from %g to %g", text, least, most);
    return value;
}

static _Noreturn void help(void)
{
    printf("%s\nFamilies:\n", usage);
    for (const struct scenario_family *family = scenario_families; family->name; family++)
        printf("  %-16s %s\n", family->name, family->summary);
    printf("\nSettings of a link, for both ways unless they begin with up- or down-:\n%s",
           link_settings_help);
    exit(EXIT_SUCCESS);
}

static void parse_options(int argc, char **argv, struct options *options)
{
    const struct option table[] = {
        {"seeds", required_argument, NULL, 'n'},
        {"traces", required_argument, NULL, 't'},
        {"link", required_argument, NULL, 'l'},
        {"flows", required_argument, NULL, 'f'},
        {"window", required_argument, NULL, 'w'},
        {"udp", required_argument, NULL, 'u'},
        {"seconds", required_argument, NULL, 's'},
        {"against", required_argument, NULL, 'a'},
        {"jobs", required_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {"up", no_argument, &options->up, 1},
        {"bbr", no_argument, &options->bbr, 1},
        {"call", no_argument, &options->call, 1},
        {"with-call", no_argument, &options->with_call, 1},
        {"series", no_argument, &options->series, 1},
        {"summary", no_argument, &options->summary, 1},
        {"write-trace", no_argument, &options->write_trace, 1},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "", table, NULL)) != -1;) {
        if (option == 'n')
            options->seeds = number(optarg, 1, 100000);
        else if (option == 't')
            options->traces = optarg;
        else if (option == 'l')
            options->link = optarg;
        else if (option == 'f')
            options->flows = number(optarg, 1, SCENARIO_FLOWS_MAX);
        else if (option == 'w')
            options->window = number(optarg, 1500, 1e9);
        else if (option == 'u')
            options->udp_mbit_s = number(optarg, 0.001, 10000);
        else if (option == 's')
            options->seconds = number(optarg, 0.1, 86400);
        else if (option == 'j')
            options->jobs = number(optarg, 1, 1024);
        else if (option == 'a' && !(options->against = fopen(optarg, "re")))
            refuse("cannot read %s: %m", optarg);
        else if (option == 'h')
            help();
        else if (option == '?')
            exit(EXIT_USAGE);
    }
}

/* Ends the program if the link's settings are wrong, or were only to be written out. */
static void try_link(const struct options *options, const struct scenario *scenario)
{
    struct link_model models[2];
    struct error error;
    link_models_init(models, HOUR);
    if (!link_models_set(models, scenario->link, HOUR, &error))
        refuse("%s", error.message);
    const struct rate_trace *trace = &models[scenario->direction].trace;
    if (options->write_trace && trace->period_ms == 0)
        refuse("that link has a fixed rate");
    if (options->write_trace)
        rate_trace_write(trace, stdout);
    link_models_free(models);
    if (options->write_trace)
        exit(EXIT_SUCCESS);
}

static struct scenario make_scenario(const struct options *options, const char *family,
                                     uint64_t seed)
{
    struct scenario scenario = scenario_named(family, seed, options->traces);
    if (options->link)
        scenario_shape(&scenario, "%s", options->link);
    scenario.direction = options->up ? UP : DOWN;
    scenario.tcp.algorithm = options->bbr ? TCP_BBR : TCP_CUBIC;
    scenario.tcp.receive_window = (size_t)options->window ?: scenario.tcp.receive_window;
    scenario.tcp_flows = (size_t)options->flows;
    scenario.duration = (usec_t)(options->seconds * SECOND) ?: scenario.duration;
    scenario.udp_mbit_s = options->udp_mbit_s;
    if (options->udp_mbit_s > 0)
        scenario.load = LOAD_UDP;
    if (options->call)
        scenario.load = LOAD_CALL;
    scenario.with_call = options->with_call;
    scenario.series = options->series ? stdout : NULL;
    return scenario;
}

/* A scenario's line begins with FAMILY:SEED and its goodput. */
static double earlier_goodput(FILE *file, const char *family, uint64_t seed)
{
    char start[64], line[2 * SCENARIO_SETTINGS_MAX];
    size_t length = (size_t)snprintf(start, sizeof start, "%s:%ju ", family, (uintmax_t)seed);
    rewind(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, start, length) == 0)
            return strtod(line + length, NULL) ?: NAN;
    return NAN;
}

/* NAN where it does not apply. */
static double metric_of(const struct trial *trial, enum metric metric)
{
    const struct scenario_measures *tunnel = &trial->result.tunnel, *direct = &trial->result.direct;
    const double values[METRIC_COUNT] = {
        [OF_LINK] = tunnel->goodput_mbit_s / tunnel->capacity_mbit_s,
        [OF_DIRECT] = tunnel->goodput_mbit_s / direct->goodput_mbit_s,
        [OF_BEFORE] = tunnel->goodput_mbit_s / trial->earlier_mbit_s,
        [PING_RATIO] = milliseconds(tunnel->ping.median) / milliseconds(direct->ping.median),
        [DROPPED] = 100 * tunnel->dropped_share,
        [RIVAL] = trial->scenario.rival ? tunnel->rival_share : NAN,
        [LOST] = 100.0 * tunnel->datagrams.lost / tunnel->datagrams.sent,
        [LATE] = 100.0 * tunnel->datagrams.late / tunnel->datagrams.sent,
    };
    return trial->finished ? values[metric] : NAN;
}

static void print_cell(double value, int width, int decimals)
{
    if (isnan(value))
        printf(" %*s", width, "-");
    else
        printf(" %*.*f", width, decimals, value);
}

static void print_trial(const char *family, const struct trial *trial)
{
    const struct scenario *scenario = &trial->scenario;
    const struct scenario_measures *tunnel = &trial->result.tunnel, *direct = &trial->result.direct;
    printf("%s:%-*ju", family, 17 - (int)strlen(family), (uintmax_t)scenario->seed);
    if (!trial->finished) {
        printf(" FAILED  %s\n", scenario->link);
        return;
    }
    printf(" %7.3f (%7.2f)", tunnel->goodput_mbit_s, direct->goodput_mbit_s);
    for (enum metric metric = OF_LINK; metric <= OF_BEFORE; metric++)
        print_cell(metric_of(trial, metric), 7, 2);
    printf(" %5.0f %5.0f (%5.0f %5.0f) %5.2f (%5.2f)", milliseconds(tunnel->ping.median),
           milliseconds(tunnel->ping.percentile_95), milliseconds(direct->ping.median),
           milliseconds(direct->ping.percentile_95), 100 * tunnel->dropped_share,
           100 * direct->dropped_share);
    print_cell(metric_of(trial, RIVAL), 5, 2);
    printf("  %s", scenario->link);
    if (scenario->rival)
        printf("; rival %s (%.2f)", scenario->rival == RIVAL_BEFORE ? "before" : "after",
               direct->rival_share);
    if (scenario->server_clock_ppm != 0)
        printf("; %+.0f ppm", scenario->server_clock_ppm);
    for (size_t i = 0; i < COUNT_OF(scenario->others) && scenario->others[i][0] != '\0'; i++)
        printf("; %s", scenario->others[i]);
    if (scenario->others[0][0] != '\0' && scenario->multipath == MULTIPATH_FAILOVER)
        printf("; ends on link %zu", tunnel->final_link);
    const struct datagram_report *udp = &tunnel->datagrams;
    if (udp->sent > 0)
        printf("; of %u: %u lost (%u), %u doubled, %u late, %u reordered, gap %.0f ms", udp->sent,
               udp->lost, direct->datagrams.lost, udp->doubled, udp->late, udp->reordered,
               milliseconds(udp->longest_gap));
    putchar('\n');
}

struct ranked {
    double badness;
    uint64_t seed;
};

static int compare_ranked(const void *first, const void *second)
{
    double a = ((const struct ranked *)first)->badness,
           b = ((const struct ranked *)second)->badness;
    return (a < b) - (a > b);
}

static void print_summary(const char *family, const struct trial *trials, size_t count)
{
    static const char *const names[METRIC_COUNT] = {
        [OF_LINK] = "/link",     [OF_DIRECT] = "/direct",
        [OF_BEFORE] = "/before", [PING_RATIO] = "ping/direct",
        [DROPPED] = "drop%",     [RIVAL] = "rival",
        [LOST] = "lost%",        [LATE] = "late%"};
    struct ranked *worst_first = calloc(count + 1, sizeof *worst_first);
    if (!worst_first)
        abort();
    printf("= %-13s", family);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        double sign = metric <= OF_BEFORE ? -1 : 1;
        size_t known = 0;
        for (const struct trial *trial = trials; trial < trials + count; trial++)
            if (!isnan(metric_of(trial, metric)))
                worst_first[known++] =
                    (struct ranked){sign * metric_of(trial, metric), trial->scenario.seed};
        qsort(worst_first, known, sizeof *worst_first, compare_ranked);
        if (known > 0)
            printf(" | %s %.2f %.2f %.2f:%-2ju", names[metric],
                   sign * worst_first[known / 2].badness, sign * worst_first[known / 10].badness,
                   sign * worst_first[0].badness, (uintmax_t)worst_first[0].seed);
    }
    putchar('\n');
    free(worst_first);
}

static void run_trials(struct trial *trials, size_t count, size_t jobs)
{
    fflush(stdout);
    for (size_t i = 0; i < count; i++) {
        if (i >= jobs)
            wait(NULL);
        pid_t child = fork();
        if (child < 0)
            perror("link_survey: cannot fork");
        if (child != 0)
            continue;
        trials[i].result = scenario_run(trials[i].scenario);
        trials[i].finished = true;
        exit(EXIT_SUCCESS);
    }
    while (wait(NULL) > 0)
        continue;
}

/* False if a scenario failed. */
static bool survey(const struct options *options, const char *family, uint64_t seed, size_t count)
{
    struct trial *trials = mmap(NULL, count * sizeof *trials, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (trials == MAP_FAILED)
        abort();
    for (size_t i = 0; i < count; i++) {
        trials[i].scenario = make_scenario(options, family, seed + i);
        trials[i].earlier_mbit_s =
            options->against ? earlier_goodput(options->against, family, seed + i) : NAN;
    }
    try_link(options, &trials[0].scenario);
    static bool headed;
    if (!headed && !options->summary && !options->series)
        puts("#                   Mbit/s             /link /direct /before  ping   p95             "
             "  drop%         rival");
    headed = true;
    run_trials(trials, count, options->series ? 1 : (size_t)options->jobs);
    bool finished = true;
    for (const struct trial *trial = trials; trial < trials + count; trial++) {
        if (!options->summary || !trial->finished)
            print_trial(family, trial);
        finished &= trial->finished;
    }
    if (count > 1 || options->summary)
        print_summary(family, trials, count);
    munmap(trials, count * sizeof *trials);
    return finished;
}

static bool survey_family(const struct options *options, const struct scenario_family *family)
{
    size_t count = MIN((size_t)options->seeds, family->seeds_max ?: SIZE_MAX);
    return survey(options, family->name, 1, count);
}

static bool survey_operand(const struct options *options, char *operand)
{
    const char *name = strsep(&operand, ":");
    const struct scenario_family *family = scenario_family_named(name);
    if (!family)
        refuse("%s: no such family; see --help", name);
    if (family->needs_traces && !options->traces)
        refuse("%s needs --traces", family->name);
    if (!family->link && !family->complete && !options->link)
        refuse("%s needs --link", family->name);
    return operand ? survey(options, family->name, (uint64_t)number(operand, 0, 1e9), 1)
                   : survey_family(options, family);
}

int main(int argc, char **argv)
{
    struct options options = {.seeds = 10, .jobs = 1};
    parse_options(argc, argv, &options);
    bool finished = true;
    for (int i = optind; i < argc; i++)
        finished &= survey_operand(&options, argv[i]);
    for (const struct scenario_family *each = scenario_families; optind == argc && each->name;
         each++)
        if ((each->link || each->complete) && (options.traces || !each->needs_traces))
            finished &= survey_family(&options, each);
    return finished ? EXIT_SUCCESS : EXIT_FAILURE;
}
