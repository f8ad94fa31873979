/* A problem with this end's set-up, and its remedy.
 *
 * A check reports one in the same way wherever it runs. It becomes a warning in the log, unless
 * `dtlsvpn doctor` is collecting them. */
#pragma once

#include "dtlsvpn/base/error.h"

/* At least one of the two is given. With both, either will do. */
struct remedy {
    const char *advice;  /* in words */
    const char *command; /* for root's shell */
};

struct finding {
    const char *check; /* its name in doc/doctor.md */
    const char *problem;
    struct remedy remedy;
};

PRINTF_LIKE(3)
void finding_report(const char *check, struct remedy remedy, const char *format, ...);

/* The same for a message of the form "problem; advice". `advice` is for one that gives none. */
void finding_report_message(const char *check, const char *message, const char *advice);

typedef void finding_collector(void *context, const struct finding *finding);

/* Until it is called with NULL, findings go there and not to the log. */
void finding_collect(finding_collector *collector, void *context);

/* Returned by value, so that `phrase(...).text` can stand in a call. */
struct phrase {
    char text[2048];
};

PRINTF_LIKE(1) struct phrase phrase(const char *format, ...);
/* `word` as a shell must be given it. */
struct phrase phrase_quoted(const char *word);

/* The problem and the remedy in one sentence. */
struct phrase finding_sentence(const struct finding *finding);
