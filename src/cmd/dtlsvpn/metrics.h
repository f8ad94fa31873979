/* A daemon's status, in Prometheus's text format. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* Leaves out the samples whose number the status lacks. */
void metrics_print(const json_t *status, FILE *out);

/* The same for an object that has a status under each profile's name, or null for a daemon that is
 * down. Each sample gets that name as a label, unless it is empty. */
void metrics_print_profiles(json_t *statuses, FILE *out);
