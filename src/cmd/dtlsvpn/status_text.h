/* A daemon's status, laid out for people. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Shows `-` for a field that is null, missing or of another type. */
void status_text_print(const json_t *status, FILE *out);
