/* The sealed format: no change to a file goes unnoticed, and no header can make it costly. */
#include "suite.h"

#include "dtlsvpn/seal/seal.h"
#include "dtlsvpn/seal/secret.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* From doc/sealing.md, for a file without a TPM. */
enum { LOCKS_AT = 17, SIZE_AT = 18, COST_AT = 54, CHECKSUM_AT = 147 };

static const uint8_t content[] = "format = 1";
static uint8_t sealed[CHECKSUM_AT + SEAL_CHECKSUM_SIZE + sizeof content + 16];
static char recovery_path[32];

static void keep_in_file(const char *text, char *path, size_t size)
{
    int fd = memfd_create("secret", 0);
    ck_assert_int_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
    snprintf(path, size, "/proc/self/fd/%d", fd);
}

/* Once for all tests. They use the recovery key, which takes no scrypt. */
static void seal_sample(void)
{
    char passphrase_path[32];
    keep_in_file("passphrase", passphrase_path, sizeof passphrase_path);
    struct seal_plan plan = {.passphrase = true, .passphrase_file = passphrase_path};
    struct span file;
    struct recovery_text recovery;
    struct error error;
    ck_assert(seal_content(&plan, "sample", (struct bytes){content, sizeof content}, &file,
                           &recovery, &error));
    ck_assert_uint_eq(file.size, sizeof sealed);
    memcpy(sealed, file.data, file.size);
    secret_free(&file);
    keep_in_file(recovery.text, recovery_path, sizeof recovery_path);
}

static bool opens(struct unlocker *unlocker, const uint8_t *file, size_t size, struct error *error)
{
    struct span out;
    bool opened = unseal_content(unlocker, "sample", (struct bytes){file, size}, &out, error);
    if (opened) {
        ck_assert_uint_eq(out.size, sizeof content);
        ck_assert_mem_eq(out.data, content, sizeof content);
    } else {
        ck_assert_ptr_null(out.data);
        ck_assert_int_eq(error->exit_status, EXIT_USAGE);
    }
    secret_free(&out);
    return opened;
}

static struct unlocker by_recovery_key(void)
{
    return (struct unlocker){.passphrase_file = recovery_path, .recovery = true};
}

static void expect_refusal(const uint8_t *file, size_t size, const char *words)
{
    struct unlocker unlocker = by_recovery_key();
    struct error error;
    ck_assert(!opens(&unlocker, file, size, &error));
    ck_assert_msg(strstr(error.message, words), "'%s' lacks '%s'", error.message, words);
}

static void forge_checksum(uint8_t *file)
{
    ck_assert(EVP_Digest(file, CHECKSUM_AT, file + CHECKSUM_AT, NULL, EVP_sha256(), NULL));
}

START_TEST(every_flipped_bit_is_called_a_change)
{
    for (size_t bit = 0; bit < 8 * sizeof sealed; bit++) {
        uint8_t file[sizeof sealed];
        memcpy(file, sealed, sizeof file);
        file[bit / 8] ^= (uint8_t)(1 << bit % 8);
        expect_refusal(file, sizeof file, "changed");
    }
}
END_TEST

START_TEST(every_cut_is_called_one_and_nothing_may_follow)
{
    for (size_t size = 0; size < sizeof sealed; size++)
        expect_refusal(sealed, size, "cut");
    uint8_t longer[sizeof sealed + 1] = {0};
    memcpy(longer, sealed, sizeof sealed);
    expect_refusal(longer, sizeof longer, "past its end");
}
END_TEST

START_TEST(a_forged_checksum_gets_no_header_through)
{
    struct error error;
    for (size_t bit = 0; bit < (size_t)8 * CHECKSUM_AT; bit++) {
        struct unlocker unlocker = by_recovery_key();
        ck_assert(opens(&unlocker, sealed, sizeof sealed, &error));
        uint8_t file[sizeof sealed];
        memcpy(file, sealed, sizeof file);
        file[bit / 8] ^= (uint8_t)(1 << bit % 8);
        forge_checksum(file);
        ck_assert_msg(!opens(&unlocker, file, sizeof file, &error), "bit %zu is free", bit);
    }
}
END_TEST

START_TEST(costs_are_refused_exactly_beyond_the_limit)
{
    static const struct {
        uint8_t cost[3];
        bool absurd;
    } cases[] = {{{20, 8, 1}, false}, {{17, 8, 8}, false}, {{1, 1, 1}, false},
                 {{21, 8, 1}, true},  {{20, 9, 1}, true},  {{17, 8, 9}, true},
                 {{16, 1, 1}, true},  {{0, 8, 1}, true},   {{17, 0, 1}, true},
                 {{17, 8, 0}, true},  {{64, 8, 1}, true},  {{255, 255, 255}, true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t file[sizeof sealed];
        memcpy(file, sealed, sizeof file);
        memcpy(file + COST_AT, cases[i].cost, sizeof cases[i].cost);
        forge_checksum(file);
        expect_refusal(file, sizeof file, cases[i].absurd ? "absurd" : "fails authentication");
    }
}
END_TEST

START_TEST(impossible_locks_and_sizes_are_refused)
{
    static const struct {
        size_t at;
        uint8_t value;
        const char *words;
    } cases[] = {{LOCKS_AT, 4, "impossible locks"},
                 {LOCKS_AT, 13, "impossible locks"},
                 {SIZE_AT, 0xff, "more than can be sealed"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t file[sizeof sealed];
        memcpy(file, sealed, sizeof file);
        file[cases[i].at] = cases[i].value;
        forge_checksum(file);
        expect_refusal(file, sizeof file, cases[i].words);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_unchecked_fixture(tests, seal_sample, NULL);
    tcase_add_test(tests, every_flipped_bit_is_called_a_change);
    tcase_add_test(tests, every_cut_is_called_one_and_nothing_may_follow);
    tcase_add_test(tests, a_forged_checksum_gets_no_header_through);
    tcase_add_test(tests, costs_are_refused_exactly_beyond_the_limit);
    tcase_add_test(tests, impossible_locks_and_sizes_are_refused);
}
