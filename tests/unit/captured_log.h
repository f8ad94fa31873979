/* Catches what a test logs. */
#pragma once

#include "suite.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct captured_log {
    int saved_stderr;
    char text[8192];
};

static inline void capture_start(struct captured_log *log)
{
    int file = memfd_create("log", MFD_CLOEXEC);
    log->saved_stderr = dup(STDERR_FILENO);
    ck_assert(dup2(file, STDERR_FILENO) >= 0);
    close(file);
}

/* Fills in `text`, and returns the number of lines. */
static inline size_t capture_stop(struct captured_log *log)
{
    ssize_t size = pread(STDERR_FILENO, log->text, sizeof log->text - 1, 0);
    ck_assert(dup2(log->saved_stderr, STDERR_FILENO) >= 0);
    close(log->saved_stderr);
    size_t lines = 0;
    for (ssize_t i = 0; i < size; i++)
        lines += log->text[i] == '\n';
    log->text[size > 0 ? size : 0] = '\0';
    return lines;
}

static inline void expect_within(const char *text, const char *part)
{
    ck_assert_msg(strstr(text, part), "\"%s\" is not in \"%s\"", part, text);
}
