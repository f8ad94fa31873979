/* What each Check program defines; main.c runs it. */
#pragma once

#include <check.h>

#undef fail /* Check has one too; ours is in base/error.h */

/* For long loops: ck_assert() makes a system call even when it holds. */
#define quick_assert(condition) ((condition) ? (void)0 : (void)(ck_abort_msg("%s", #condition)))

/* Adds the program's tests to `tests`. */
void add_tests(TCase *tests);
