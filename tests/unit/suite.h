/* What each Check program defines; main.c runs it. */
#pragma once

#include <check.h>

/* Adds the program's tests to `tests`. */
void add_tests(TCase *tests);
