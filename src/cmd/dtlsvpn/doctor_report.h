/* Gathers what `dtlsvpn doctor` finds at one end, and prints it as text or JSON. */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/finding.h"

#include <jansson.h>

struct doctor_report {
    json_t *findings; /* by their words, since two checks may meet the same problem */
    json_t *skipped;
    json_t *links;
};

/* From now on it takes all findings. It must not move. */
MUST_CHECK bool doctor_report_begin(struct doctor_report *report, struct error *error);

/* Notes why a check, or a part of one, could not be made. */
PRINTF_LIKE(3)
void doctor_report_skip(struct doctor_report *report, const char *check, const char *format, ...);

/* A link's way to the server, as it was tried. */
struct doctor_way {
    const char *link;
    enum transport transport;
    const char *remote;
    const char *failure; /* as dtlsvpn-ping names it; NULL if it works */
    double rtt_ms;
    uint16_t mtu; /* 0 if unknown */
};

void doctor_report_way(struct doctor_report *report, const struct doctor_way *way);

/* Each text is NULL if it is not known. */
struct doctor_heading {
    const char *role;
    const char *file;
    bool running;
    const char *daemon_version;
};

/* Prints and frees it. Returns whether it had no finding. */
bool doctor_report_end(struct doctor_report *report, const struct doctor_heading *heading,
                       bool as_json);
