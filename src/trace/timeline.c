/* Formats lines, and keeps them sorted until they are released. */
#include "timeline.h"

#include "limits.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <time.h>
#include <utlist.h>

enum { SENTENCE_MAX = 1536, JSON_DIGITS = 15 /* of a time, that leaves tens of microseconds */ };

struct line {
    usec_t at;
    char *text;
    struct line *prev, *next;
};

static void write_first(struct timeline *timeline)
{
    assert(timeline->held && timeline->held_count > 0);
    struct line *line = timeline->held;
    fprintf(timeline->output, "%s\n", line->text);
    DL_DELETE(timeline->held, line);
    timeline->held_count--;
    free(line->text);
    free(line);
}

/* Takes over `text`, which is NULL if there was no memory for it. */
static void hold(struct timeline *timeline, usec_t at, char *text)
{
    struct line *line = text ? malloc(sizeof *line) : NULL;
    if (!line) {
        free(text);
        return;
    }
    *line = (struct line){.at = at, .text = text};
    struct line *before = timeline->held ? timeline->held->prev : NULL;
    while (before && before->at > at)
        before = before == timeline->held ? NULL : before->prev;
    DL_APPEND_ELEM(timeline->held, before, line);
    if (++timeline->held_count > LINES_HELD_MAX)
        write_first(timeline);
}

static char *object_line(struct heading heading, json_t *fields)
{
    json_t *object = json_pack(
        "{so ss so*}", "time", timeline_instant(heading.at), "event", heading.event, "connection",
        heading.conversation > 0 ? json_integer((json_int_t)heading.conversation) : NULL);
    json_object_update(object, fields);
    char *text = json_dumps(object, JSON_REAL_PRECISION(JSON_DIGITS));
    json_decref(object);
    return text;
}

/* The local time of day, as in the daemon's log, and the connection's number. */
static void write_margin(char *margin, size_t size, struct heading heading)
{
    time_t seconds = (time_t)(heading.at / SECOND);
    struct tm day = {0};
    localtime_r(&seconds, &day);
    int used = snprintf(margin, size, "%02d:%02d:%02d.%03" PRIu64, day.tm_hour, day.tm_min,
                        day.tm_sec, heading.at % SECOND / MILLISECOND);
    if (heading.conversation > 0)
        snprintf(margin + used, size - (size_t)used, " #%" PRIu64, heading.conversation);
}

__attribute__((format(printf, 2, 0))) static char *text_line(const char *margin, const char *format,
                                                             va_list arguments)
{
    char sentence[SENTENCE_MAX];
    vsnprintf(sentence, sizeof sentence, format, arguments);
    char *text;
    return asprintf(&text, "%-16s %s", margin, sentence) < 0 ? NULL : text;
}

void timeline_event(struct timeline *timeline, struct heading heading, json_t *fields,
                    const char *format, ...)
{
    if (timeline->json) {
        hold(timeline, heading.at, object_line(heading, fields));
    } else {
        char margin[64];
        write_margin(margin, sizeof margin, heading);
        va_list arguments;
        va_start(arguments, format);
        hold(timeline, heading.at, text_line(margin, format, arguments));
        va_end(arguments);
    }
    json_decref(fields);
}

void timeline_detail(struct timeline *timeline, usec_t at, const char *format, ...)
{
    if (timeline->json)
        return;
    va_list arguments;
    va_start(arguments, format);
    hold(timeline, at, text_line("", format, arguments));
    va_end(arguments);
}

void timeline_release(struct timeline *timeline, usec_t up_to)
{
    while (timeline->held && timeline->held->at <= up_to)
        write_first(timeline);
}

json_t *timeline_instant(usec_t at)
{
    return at > 0 ? json_real((double)at / (double)SECOND) : json_null();
}
