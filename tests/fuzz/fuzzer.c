/* libFuzzer's way into the target that $FUZZ_TARGET names. */
#include "fuzz.h"

#include <stdarg.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct target *choose_target(void)
{
    const char *name = getenv("FUZZ_TARGET") ?: "";
    for (size_t i = 0; i < target_count; i++)
        if (strcmp(targets[i].name, name) == 0)
            return &targets[i];
    fputs("set FUZZ_TARGET to the name of a file in tests/fuzz/corpus\n", stderr);
    _Exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct target *target;
    target = target ?: choose_target();
    struct reader input = reader_of((struct bytes){data, size});
    target->run(&input);
    return 0;
}

/* Check's assertions call these two. Its own need its runner, and libFuzzer needs a crash. */

void _mark_point(const char *file, int line)
{
    (void)file, (void)line;
}

void _ck_assert_failed(const char *file, int line, const char *expr, const char *msg, ...)
{
    va_list arguments;
    va_start(arguments, msg);
    fprintf(stderr, "%s:%d: %s\n", file, line, expr);
    if (msg)
        vfprintf(stderr, msg, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}
