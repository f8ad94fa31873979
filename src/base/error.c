/* Filling in and reporting errors. */
#include "dtlsvpn/base/error.h"

#include "dtlsvpn/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(struct error *error, int exit_status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->exit_status = exit_status;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    error_set(error, cause.exit_status, "%s: %s", context, cause.message);
}

int error_report(const struct error *error)
{
    log_at(LOG_ERR, "%s", error->message);
    return error->exit_status;
}
