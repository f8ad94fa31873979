/* A client's quotas, in words for people. */
#pragma once

#include "status_fields.h"

#include <stdio.h>

/* As in "20 GB/month", in the powers of 1000 that operators bill. `period` may be NULL. */
struct figure quota_figure(double bytes, const char *period);

/* A line for each quota of the status, and more for one that is spent or has a problem. */
void status_quotas_print(const json_t *status, FILE *out);

/* Whether a spent quota covers the link. */
bool link_is_spent(const json_t *status, const char *link);
