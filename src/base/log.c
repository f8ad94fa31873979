/* Formats, escapes and writes log lines. */
#include "dtlsvpn/base/log.h"

#include "dtlsvpn/base/libc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MESSAGE_MAX = 960, PREAMBLE_MAX = 192 };

static enum { BY_WRITE, BY_SEND, BY_WRITE_IF_ROOM } write_method = BY_WRITE;
static int log_fd = STDERR_FILENO;
static bool to_journal;
static int least_priority = LOG_DEBUG;
static atomic_size_t lines_lost;
static atomic_bool line_is_open; /* only its start was written */

void log_only_warnings(void)
{
    least_priority = LOG_WARNING;
}

/* The variable alone proves nothing: a service's programs inherit it, wherever their output goes.
 */
void log_detect_journal(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0)
        return;
    char stream[2 * sizeof "18446744073709551615"];
    snprintf(stream, sizeof stream, "%" PRIu64 ":%" PRIu64, (uint64_t)status.st_dev,
             (uint64_t)status.st_ino);
    to_journal = strcmp(getenv("JOURNAL_STREAM") ?: "", stream) == 0;
}

/* Between the poll and the write, another process can still fill the pipe. */
static void fall_back_to_stderr(void)
{
    log_fd = STDERR_FILENO;
    write_method = BY_WRITE_IF_ROOM;
}

/* O_NONBLOCK on standard error itself would reach all who share it, such as hooks and the user's
 * shell. So a pipe or a terminal is opened a second time. */
void log_never_wait(void)
{
    struct stat status;
    if (fstat(STDERR_FILENO, &status) < 0 || S_ISREG(status.st_mode))
        return;
    if (S_ISSOCK(status.st_mode)) {
        write_method = BY_SEND;
        return;
    }
    /* A child may close all descriptors that it does not know. */
    log_fd = pthread_atfork(NULL, NULL, fall_back_to_stderr) == 0
                 ? open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                 : -1;
    if (log_fd < 0)
        fall_back_to_stderr();
}

/* Returns how much was written. */
static size_t put(const char *text, size_t size)
{
    if (write_method == BY_WRITE_IF_ROOM && poll(&(struct pollfd){log_fd, POLLOUT, 0}, 1, 0) <= 0)
        return 0;
    ssize_t done = TEMP_FAILURE_RETRY(write_method == BY_SEND
                                          ? send(log_fd, text, size, MSG_DONTWAIT | MSG_NOSIGNAL)
                                          : write(log_fd, text, size));
    return (size_t)MAX(done, 0);
}

/* C0 controls, DEL, and the two bytes of a C1 control in UTF-8. */
static bool is_control(const unsigned char *text, size_t at)
{
    unsigned char byte = text[at];
    return byte < 0x20 || byte == 0x7f || (byte == 0xc2 && (text[at + 1] & 0xe0) == 0x80) ||
           (at > 0 && text[at - 1] == 0xc2 && (byte & 0xe0) == 0x80);
}

struct line_start {
    char text[40];
};

/* The journal names the program by itself, and reads only the first <N> of a line. */
static struct line_start line_start(int priority)
{
    struct line_start start;
    if (to_journal)
        snprintf(start.text, sizeof start.text, "<%d>", priority);
    else
        snprintf(start.text, sizeof start.text, "%.32s: ", program_invocation_short_name);
    return start;
}

static void write_line(int priority, const char *message)
{
    char line[PREAMBLE_MAX + 4 * MESSAGE_MAX];
    size_t size = 0;
    size_t lost = atomic_exchange(&lines_lost, 0);
    if (lost > 0)
        size = (size_t)snprintf(line, sizeof line, "%s%sthe log had no room for %zu line%s\n",
                                line_is_open ? "\n" : "", line_start(LOG_WARNING).text, lost,
                                lost == 1 ? "" : "s");
    size_t notice_size = size;
    size += (size_t)snprintf(line + size, sizeof line - size, "%s", line_start(priority).text);
    const unsigned char *text = (const unsigned char *)message;
    for (size_t i = 0; text[i] != '\0'; i++) {
        if (is_control(text, i))
            size += (size_t)snprintf(line + size, sizeof line - size, "\\x%02x", text[i]);
        else
            line[size++] = message[i];
    }
    line[size++] = '\n';

    size_t done = put(line, size);
    if (done > 0)
        line_is_open = line[done - 1] != '\n';
    if (done < size)
        lines_lost += 1 + (done < notice_size ? lost : 0);
}

__attribute__((format(printf, 2, 0))) static void write_formatted(int priority, const char *format,
                                                                  va_list arguments)
{
    if (priority > least_priority)
        return;
    int saved_errno = errno;
    char message[MESSAGE_MAX];
    vsnprintf(message, sizeof message, format, arguments);
    write_line(priority, message);
    errno = saved_errno;
}

/* The format decides, since the message may begin with a stranger's text. */
void log_line(const char *format, ...)
{
    static const char warning[] = "warning: ";
    va_list arguments;
    va_start(arguments, format);
    write_formatted(strncmp(format, warning, strlen(warning)) == 0 ? LOG_WARNING : LOG_INFO, format,
                    arguments);
    va_end(arguments);
}

void log_at(int priority, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_formatted(priority, format, arguments);
    va_end(arguments);
}
