/* Formats, escapes and writes log lines. */
#include "dtlsvpn/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { MESSAGE_MAX = 960, PROGRAM_NAME_MAX = 64 };

/* C0 controls, DEL, and the two bytes of a C1 control in UTF-8. */
static bool is_control(const unsigned char *text, size_t at)
{
    unsigned char byte = text[at];
    return byte < 0x20 || byte == 0x7f || (byte == 0xc2 && (text[at + 1] & 0xe0) == 0x80) ||
           (at > 0 && text[at - 1] == 0xc2 && (byte & 0xe0) == 0x80);
}

void log_line(const char *format, ...)
{
    int saved_errno = errno;
    char message[MESSAGE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    char line[PROGRAM_NAME_MAX + 4 * MESSAGE_MAX];
    size_t size = (size_t)snprintf(line, sizeof line, "%.32s: ", program_invocation_short_name);
    const unsigned char *text = (const unsigned char *)message;
    for (size_t i = 0; text[i] != '\0'; i++) {
        if (is_control(text, i))
            size += (size_t)snprintf(line + size, sizeof line - size, "\\x%02x", text[i]);
        else
            line[size++] = message[i];
    }
    line[size++] = '\n';
    while (write(STDERR_FILENO, line, size) < 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}
