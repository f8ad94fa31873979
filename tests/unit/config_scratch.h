/* A folder for each test to work in, which goes away with all that the test put there. */
#pragma once

#include "suite.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static inline void scratch_enter(void)
{
    char folder[] = P_tmpdir "/dtlsvpn-test-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
    umask(077);
}

static inline int scratch_remove(const char *path, const struct stat *status, int type,
                                 struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static inline void scratch_leave(void)
{
    enum { OPEN_FOLDERS_MAX = 8 };
    char folder[PATH_MAX];
    ck_assert_ptr_nonnull(getcwd(folder, sizeof folder));
    ck_assert_ptr_nonnull(strstr(folder, "/dtlsvpn-test-"));
    ck_assert_int_eq(nftw(folder, scratch_remove, OPEN_FOLDERS_MAX, FTW_DEPTH | FTW_PHYS), 0);
}

static inline void assert_mentions(const char *text, const char *part)
{
    ck_assert_msg(strstr(text, part), "'%s' is not in: %s", part, text);
}
