/* A daemon's status, in Prometheus's text format. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Leaves out the samples whose number the status lacks. */
void metrics_print(const json_t *status, FILE *out);
