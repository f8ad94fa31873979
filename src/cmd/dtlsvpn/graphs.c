/* Chooses what fits the screen, and lays it out. A link, or a tunnel, is a block of four graphs:
 *
 *     wwan0   out 4.2M ..::=#=: 5M     rtt  61ms ....:... 200ms
 *     active  in   96k ________ 5M     loss 0.4% ___._.__ 5%
 */
#include "graphs.h"

#include "sparkline.h"
#include "status_quotas.h"
#include "status_text.h"

#include "dtlsvpn/base/output.h"

#include <math.h>
#include <stdlib.h>

enum {
    BLOCKS_MAX = 64,
    HEIGHT_MAX = 4,
    LABEL_WIDTH_MIN = 10, /* "connecting" */
    LABEL_WIDTH_MAX = 21, /* an IPv4 address and a port */
    NAME_WIDTH = 4,
    VALUE_WIDTH = 5,
    /* Of a block's row beside its label and bars: twice a name, a value and a scale, with gaps. */
    FIGURES_WIDTH = 2 * (2 + NAME_WIDTH + VALUE_WIDTH + 1 + 1 + VALUE_WIDTH),
    BUSY_SAMPLES = 10, /* by which clients are ranked */
};

#define BOLD  "\033[1m"
#define FAINT "\033[2m"
#define RED   "\033[31m"
#define PLAIN "\033[m"

static const struct {
    const char *name, *colour;
    double least_scale; /* so that heartbeats and jitter do not look like mountains */
} measures[MEASURES] = {
    [MEASURE_OUT] = {"out", "\033[32m", 1e5},
    [MEASURE_IN] = {"in", "\033[36m", 1e5},
    [MEASURE_RTT] = {"rtt", "\033[33m", 0.01},
    [MEASURE_LOSS] = {"loss", "\033[35m", 0.01},
};

struct block {
    const struct peer_history *peer;
    const struct series *series;
};

struct frame {
    const json_t *status;
    const struct screen_format *format;
    FILE *out;
    struct block blocks[BLOCKS_MAX];
    size_t block_count;
    size_t left_out; /* clients for which there is no room */
    size_t label_width, width, height;
    bool spaced; /* with an empty line between blocks */
};

/* Never below 0. */
static size_t less(size_t room, size_t taken)
{
    return room - MIN(room, taken);
}

/* Text */

static void set_style(const struct frame *frame, const char *style)
{
    if (frame->format->colour)
        fputs(style, frame->out);
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The bytes of the first `width` characters of a line. */
static size_t size_within(const char *text, size_t width)
{
    size_t size = 0;
    while (text[size] != '\0' && text[size] != '\n' &&
           (continues_character(text[size]) || width-- > 0))
        size++;
    return size;
}

/* Returns the number of characters. */
static size_t print_text(const struct frame *frame, const char *text, size_t size)
{
    size_t width = 0;
    for (const char *end = text + size; text < end;) {
        width += !continues_character(*text);
        if (frame->format->unicode || (unsigned char)*text < 0x80)
            text = output_next(text, frame->out);
        else if (!continues_character(*text++))
            fputc('?', frame->out);
    }
    return width;
}

/* Breaks lines between words. Returns the rows that they take, and with `print` prints them. */
static size_t wrap(const struct frame *frame, const char *text, bool print)
{
    size_t rows = 0;
    for (size_t indent = 0; *text != '\0'; rows++) {
        size_t size = size_within(text, MAX(frame->format->columns, indent + 1) - indent);
        const char *space = memrchr(text, ' ', size + 1);
        if (text[size] != '\0' && text[size] != '\n' && space && space > text)
            size = (size_t)(space - text);
        if (print) {
            fprintf(frame->out, "%*s", (int)indent, "");
            print_text(frame, text, size);
            fputc('\n', frame->out);
        }
        indent = text[size] == '\n' ? 0 : 4;
        text += size + (text[size] == '\n' || text[size] == ' ');
    }
    return rows;
}

/* At most VALUE_WIDTH characters. A scale is a round number, and needs no decimals. */
static struct figure figure_for(enum measure measure, double value, bool scale)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    struct figure figure = {"-"};
    if (isnan(value))
        return figure;
    const char *unit = "%";
    if (measure == MEASURE_LOSS) {
        value = fmin(value, 1) * 100;
    } else if (measure == MEASURE_RTT) {
        unit = value < 0.9995 ? "ms" : "s";
        value = value < 0.9995 ? value * 1e3 : fmin(value, 9999);
    } else {
        size_t prefix = 0;
        for (; value >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++)
            value /= 1e3;
        unit = prefixes[prefix];
    }
    bool decimal = !scale && unit[0] != '\0' && value < (measure < MEASURE_RTT ? 99.95 : 9.95);
    snprintf(figure.text, sizeof figure.text, "%.*f%s", decimal, value, unit);
    return figure;
}

/* Choosing the blocks */

static bool is_tunnel(const struct block *block)
{
    return block->series == &block->peer->tunnel;
}

/* Each peer's tunnel and then its links. Returns whether there are no more than `room`. */
static bool choose_links(struct frame *frame, const struct history *history, bool with_gone,
                         size_t room)
{
    frame->block_count = 0;
    for (const struct peer_history *peer = history->peers; peer; peer = peer->hh.next) {
        for (size_t i = 0; i <= peer->link_count; i++) {
            const struct series *series = i == 0 ? &peer->tunnel : peer->links[i - 1];
            if (!with_gone && series->gone_for > peer->tunnel.gone_for)
                continue;
            if (frame->block_count == room)
                return false;
            frame->blocks[frame->block_count++] = (struct block){peer, series};
        }
    }
    return true;
}

static double recent_traffic(const struct series *series)
{
    double sum = 0;
    for (size_t age = 0; age < BUSY_SAMPLES; age++) {
        sum = sum_of_known(sum, series->samples[MEASURE_OUT][age]);
        sum = sum_of_known(sum, series->samples[MEASURE_IN][age]);
    }
    return sum;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct block *)a)->series->name, ((const struct block *)b)->series->name);
}

/* The tunnels of the busiest peers. They are shown by name, so that they do not keep changing
 * places. */
static void choose_busiest(struct frame *frame, const struct history *history, size_t room)
{
    struct block *blocks = frame->blocks;
    size_t count = 0;
    for (const struct peer_history *peer = history->peers; peer; peer = peer->hh.next) {
        double traffic = recent_traffic(&peer->tunnel);
        size_t place = count;
        while (place > 0 && traffic > recent_traffic(blocks[place - 1].series))
            place--;
        if (place == room)
            continue;
        count = MIN(count + 1, room);
        memmove(blocks + place + 1, blocks + place, (count - 1 - place) * sizeof *blocks);
        blocks[place] = (struct block){peer, &peer->tunnel};
    }
    qsort(blocks, count, sizeof *blocks, compare_names);
    frame->block_count = count;
    frame->left_out = HASH_COUNT(history->peers) - count;
}

static size_t blocks_within(size_t rows)
{
    return MIN(MAX(rows / 2, (size_t)1), (size_t)BLOCKS_MAX);
}

/* Links that have gone give way first, and then all links of a server's several clients. */
static void choose_blocks(struct frame *frame, const struct history *history, size_t rows)
{
    if (choose_links(frame, history, true, blocks_within(rows)) ||
        choose_links(frame, history, false, blocks_within(rows)))
        return;
    if (HASH_COUNT(history->peers) == 1)
        choose_links(frame, history, false, BLOCKS_MAX);
    else
        choose_busiest(frame, history, blocks_within(less(rows, 1)));
}

/* The tallest graphs that leave `rows` enough, and the widest. */
static void choose_sizes(struct frame *frame, size_t rows)
{
    size_t rows_each = (rows + 1) / MAX(frame->block_count, (size_t)1);
    frame->spaced = rows_each >= 3;
    frame->height = frame->spaced ? MIN((rows_each - 1) / 2, (size_t)HEIGHT_MAX) : 1;

    size_t label = LABEL_WIDTH_MIN;
    for (size_t i = 0; i < frame->block_count; i++)
        label = MAX(label, strnlen(frame->blocks[i].series->name, LABEL_WIDTH_MAX));
    size_t spare = less(frame->format->columns, FIGURES_WIDTH);
    frame->label_width = MAX(MIN(label, spare / 2), (size_t)LABEL_WIDTH_MIN);
    frame->width = MIN(less(spare, frame->label_width) / 2, (size_t)HISTORY_SAMPLES);
}

/* Drawing them */

static double scale_of(const struct frame *frame, const struct series *series, enum measure measure)
{
    return sparkline_scale(series->samples[measure], frame->width, measures[measure].least_scale);
}

/* All rates of a peer's links have one scale, so that their shares can be seen. */
static double shared_scale(const struct frame *frame, const struct block *block,
                           enum measure measure)
{
    if (measure >= MEASURE_RTT)
        return scale_of(frame, block->series, measure);
    double scale = 0;
    for (const struct block *each = frame->blocks; each < frame->blocks + frame->block_count;
         each++)
        if (each->peer == block->peer && is_tunnel(each) == is_tunnel(block))
            scale = fmax(scale, fmax(scale_of(frame, each->series, MEASURE_OUT),
                                     scale_of(frame, each->series, MEASURE_IN)));
    return scale;
}

/* The present value stands at the graph's foot, and the scale at its top. */
static void print_graph_row(const struct frame *frame, const struct block *block,
                            enum measure measure, size_t row)
{
    struct sparkline sparkline = {.samples = block->series->samples[measure],
                                  .width = frame->width,
                                  .height = frame->height,
                                  .scale = shared_scale(frame, block, measure),
                                  .unicode = frame->format->unicode};
    bool foot = row + 1 == frame->height;
    struct figure value = figure_for(measure, sparkline.samples[0], false);
    struct figure scale = figure_for(measure, sparkline.scale, true);
    fprintf(frame->out, "  %-*s%*s ", NAME_WIDTH, foot ? measures[measure].name : "", VALUE_WIDTH,
            foot ? value.text : "");
    set_style(frame, measures[measure].colour);
    sparkline_print_row(&sparkline, row, frame->out);
    set_style(frame, PLAIN FAINT);
    fprintf(frame->out, " %-*s", measure < MEASURE_RTT ? VALUE_WIDTH : 0,
            row == 0 ? scale.text : "");
    set_style(frame, PLAIN);
}

static const char *state_of(const struct frame *frame, const struct block *block)
{
    bool spent = !is_tunnel(block) && link_is_spent(frame->status, block->series->name);
    return spent ? "spent" : block->series->state;
}

static const char *state_style(const char *state)
{
    static const char *const bad[] = {"stalled", "down", "gone", "spent"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (strcmp(state, bad[i]) == 0)
            return RED;
    return strcmp(state, "active") == 0 || strcmp(state, "up") == 0 ? "" : FAINT;
}

/* A long label loses its beginning, since addresses and serial names differ at their ends. */
static void print_label(const struct frame *frame, const char *label, const char *style)
{
    size_t width = 0;
    set_style(frame, style);
    if (label[size_within(label, frame->label_width)] != '\0') {
        width = print_text(frame, "..", 2);
        while (continues_character(*label) ||
               label[size_within(label, frame->label_width - width)] != '\0')
            label++;
    }
    width += print_text(frame, label, strlen(label));
    set_style(frame, PLAIN);
    fprintf(frame->out, "%*s", (int)(frame->label_width - width), "");
}

static void print_block(const struct frame *frame, const struct block *block)
{
    const char *state = state_of(frame, block);
    for (size_t row = 0; row < 2 * frame->height; row++) {
        if (row + 1 == frame->height)
            print_label(frame, block->series->name, is_tunnel(block) ? BOLD : "");
        else
            print_label(frame, row == frame->height ? state : "", state_style(state));
        bool upper = row < frame->height;
        size_t graph_row = upper ? row : row - frame->height;
        print_graph_row(frame, block, upper ? MEASURE_OUT : MEASURE_IN, graph_row);
        print_graph_row(frame, block, upper ? MEASURE_RTT : MEASURE_LOSS, graph_row);
        fputc('\n', frame->out);
    }
}

static void print_blocks(const struct frame *frame)
{
    char span[32] = "";
    if (frame->width >= strlen("last 10 s"))
        snprintf(span, sizeof span, "last %zu s", (size_t)(frame->width * HISTORY_PERIOD / SECOND));
    set_style(frame, FAINT);
    fprintf(frame->out, "%*s", (int)frame->label_width, "");
    for (size_t i = 0; i < 2; i++)
        fprintf(frame->out, "  %*s %-*s SCALE", NAME_WIDTH + VALUE_WIDTH, i == 0 ? "BIT/S" : "NOW",
                (int)frame->width, span);
    set_style(frame, PLAIN);
    fputc('\n', frame->out);

    for (size_t i = 0; i < frame->block_count; i++) {
        fputs(i > 0 && frame->spaced ? "\n" : "", frame->out);
        print_block(frame, &frame->blocks[i]);
    }
    if (frame->left_out > 0)
        fprintf(frame->out, "and %zu more clients, none of them busier\n", frame->left_out);
}

static void print_frame(struct frame *frame, const struct history *history, const char *heading,
                        const char *notes)
{
    size_t rows = less(frame->format->rows, wrap(frame, heading, true) + 1);
    choose_blocks(frame, history, rows);
    choose_sizes(frame, less(rows, wrap(frame, notes, false) + (frame->left_out > 0)));
    if (frame->block_count > 0)
        print_blocks(frame);
    wrap(frame, notes, true);
}

bool graphs_print(const struct history *history, const json_t *status, const char *problem,
                  const struct screen_format *format, FILE *out)
{
    char *heading = NULL;
    size_t size;
    FILE *texts = open_memstream(&heading, &size);
    if (!texts)
        return false;
    if (status) {
        status_text_print_heading(status, texts);
    } else {
        output_text(problem, texts);
        fputs("\nStill trying. Ctrl-C leaves.\n", texts);
    }
    fputc('\0', texts); /* the notes follow */
    status_text_print_notes(status, texts);
    bool done = fclose(texts) == 0;
    if (done)
        print_frame(&(struct frame){.status = status, .format = format, .out = out}, history,
                    heading, heading + strlen(heading) + 1);
    free(heading);
    return done;
}
