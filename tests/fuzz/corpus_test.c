/* Replays each target's corpus: a file with one input on each line, in base64. */
#include "fuzz.h"

#include <limits.h>
#include <openssl/evp.h>

static struct span decode(const char *line)
{
    size_t length = strcspn(line, "\n");
    struct span room = exact_memory((struct bytes){0}, length);
    int size = EVP_DecodeBlock(room.data, (const uint8_t *)line, (int)length);
    ck_assert_msg(size > 0, "not base64: %s", line);
    size_t padding = length - strcspn(line, "=\n");
    struct span decoded = exact_copy((struct bytes){room.data, (size_t)size - padding});
    free(room.data);
    return decoded;
}

START_TEST(a_corpus_does_no_harm_and_is_partly_accepted_and_partly_refused)
{
    const struct target *target = &targets[_i];
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tests/fuzz/corpus/%s", getenv("srcdir") ?: ".", target->name);
    FILE *corpus = fopen(path, "re");
    ck_assert_msg(corpus, "cannot read %s; set srcdir to the top of the sources", path);

    size_t accepted = 0, count = 0, capacity = 0;
    char *line = NULL;
    for (; getline(&line, &capacity, corpus) > 0; count++) {
        struct span bytes = decode(line);
        struct reader input = reader_of(span_bytes(bytes));
        accepted += target->run(&input);
        free(bytes.data);
    }
    free(line);
    fclose(corpus);
    printf("%s: %zu of %zu accepted\n", target->name, accepted, count);
    fflush(stdout);
    ck_assert(accepted > 0 && accepted < count);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_corpus_does_no_harm_and_is_partly_accepted_and_partly_refused, 0,
                        (int)target_count);
}
