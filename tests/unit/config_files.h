/* Writing the file a.conf, and loading it. */
#pragma once

#include "config_scratch.h"

#include "dtlsvpn/config/config.h"

#include <stdarg.h>

#define HEX_60 "0123456789abcdef0123456789abcdef0123456789abcdef0123456789ab"
#define PIN    "sha256:" HEX_60 "cdef"

struct pem {
    char text[1024];
};

static inline struct pem new_pem(void)
{
    struct identity identity;
    struct error error;
    ck_assert(identity_generate(&identity, &error));
    char *text = identity_to_pem(&identity);
    struct pem pem;
    snprintf(pem.text, sizeof pem.text, "%s", text);
    identity_free_pem(text);
    identity_free(&identity);
    return pem;
}

PRINTF_LIKE(2) static inline void write_file(const char *path, const char *format, ...)
{
    FILE *file = fopen(path, "w");
    ck_assert_ptr_nonnull(file);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    ck_assert_int_eq(fclose(file), 0);
}

static inline struct config *load_with(const char *path, const char *const *overrides, size_t count)
{
    struct error error;
    struct config *config = config_load(path, overrides, count, &error);
    if (!config) {
        ck_abort_msg("%s", error.message);
        abort();
    }
    return config;
}

static inline void assert_refused_with(const char *const *overrides, size_t count,
                                       const char *place, const char *cause)
{
    struct error error;
    ck_assert_ptr_null(config_load("a.conf", overrides, count, &error));
    ck_assert_int_eq(error.exit_status, EXIT_USAGE);
    ck_assert_msg(strncmp(error.message, place, strlen(place)) == 0, "not at %s: %s", place,
                  error.message);
    assert_mentions(error.message, cause);
}

static inline void assert_refused(const char *place, const char *cause)
{
    assert_refused_with(NULL, 0, place, cause);
}
