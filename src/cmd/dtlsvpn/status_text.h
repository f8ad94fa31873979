/* A daemon's status, laid out for people. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Shows `-` for a field that is null, missing or of another type. */
void status_text_print(const json_t *status, FILE *out);

/* The lines above the live view's graphs: which end this is, its mode, and why traffic is held up.
 */
void status_text_print_heading(const json_t *status, FILE *out);

/* The lines below them: quotas and drops. */
void status_text_print_notes(const json_t *status, FILE *out);
