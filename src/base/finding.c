/* Words a finding, and hands it to the log or to its collector. */
#include "dtlsvpn/base/finding.h"

#include "dtlsvpn/base/log.h"
#include "dtlsvpn/base/output.h"

#include <assert.h>
#include <stdarg.h>
#include <string.h>

static finding_collector *collect;
static void *collect_context;

void finding_collect(finding_collector *collector, void *context)
{
    collect = collector;
    collect_context = context;
}

struct phrase phrase(const char *format, ...)
{
    struct phrase out;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

struct phrase phrase_quoted(const char *word)
{
    struct phrase quoted = {""};
    FILE *out = fmemopen(quoted.text, sizeof quoted.text - 1, "w");
    if (out) {
        output_shell_word(word, out);
        fclose(out);
    }
    return quoted;
}

struct phrase finding_sentence(const struct finding *finding)
{
    const struct remedy *remedy = &finding->remedy;
    if (!remedy->command)
        return phrase("%s; %s", finding->problem, remedy->advice);
    return phrase("%s; %s%srun: %s", finding->problem, remedy->advice ?: "",
                  remedy->advice ? ", or " : "", remedy->command);
}

void finding_report(const char *check, struct remedy remedy, const char *format, ...)
{
    assert(remedy.advice || remedy.command);
    struct phrase problem;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem.text, sizeof problem.text, format, arguments);
    va_end(arguments);
    struct finding finding = {check, problem.text, remedy};
    if (collect)
        collect(collect_context, &finding);
    else
        log_line("warning: %s", finding_sentence(&finding).text);
}

void finding_report_message(const char *check, const char *message, const char *advice)
{
    const char *end = strstr(message, "; ");
    finding_report(check, (struct remedy){.advice = end ? end + strlen("; ") : advice}, "%.*s",
                   (int)(end ? (size_t)(end - message) : strlen(message)), message);
}
