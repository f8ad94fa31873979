/* Sysctls and their like, by their paths in /proc. */
#pragma once

#include <stdbool.h>

struct sysctl_value {
    char text[64];
};

/* Empty if it cannot be read. */
struct sysctl_value sysctl_get(const char *path);
bool sysctl_is(const char *path, const char *value);
/* Writes only if the value differs. Sets errno on failure. */
bool sysctl_set(const char *path, const char *value);
