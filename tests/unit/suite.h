/* What each Check program defines; main.c runs it. */
#pragma once

#include <check.h>

#undef fail /* Check has one too; ours is in base/error.h */

/* Adds the program's tests to `tests`. */
void add_tests(TCase *tests);
