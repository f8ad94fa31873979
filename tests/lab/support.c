/* Arguments, clocks, signals and sockets for the lab's programs. */
#include "support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#define LOG_INTERVAL (10 * MILLISECOND)

bool setting_parse(const struct setting *table, const char *text, struct error *error)
{
    size_t length = strcspn(text, "=");
    for (const struct setting *setting = table; setting->name && text[length] == '='; setting++) {
        if (strlen(setting->name) != length || memcmp(setting->name, text, length) != 0)
            continue;
        char *end;
        double value = strtod(text + length + 1, &end);
        if (end == text + length + 1 || *end != '\0' ||
            !(value >= setting->least && value <= setting->most))
            return fail_usage(error, "%s: give a number from %g to %g", text, setting->least,
                              setting->most);
        *setting->value = value;
        return true;
    }
    return fail_usage(error, "%s: no such setting; see --help", text);
}

bool settings_parse(const struct setting *table, char *const *words, struct error *error)
{
    for (; *words; words++) {
        if (!setting_parse(table, *words, error))
            return false;
    }
    return true;
}

void usage_check(int argc, char *const *argv, int operands, const char *usage)
{
    bool asked = argc > 1 && strcmp(argv[1], "--help") == 0;
    if (asked || argc <= operands) {
        fputs(usage, asked ? stdout : stderr);
        exit(asked ? EXIT_SUCCESS : EXIT_USAGE);
    }
}

static usec_t clock_read(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (usec_t)time.tv_sec * SECOND + (usec_t)time.tv_nsec / 1000;
}

usec_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

double clock_unix(usec_t instant)
{
    return (double)(clock_read(CLOCK_REALTIME) - clock_now() + instant) / (double)SECOND;
}

bool stop_signals_open(int *fd, struct error *error)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    *fd = signalfd(-1, &signals, 0);
    return *fd >= 0 || fail(error, "cannot catch signals: %m");
}

void poll_until(struct pollfd *fds, size_t count, usec_t deadline)
{
    usec_t now = clock_now();
    usec_t left = earlier(later(deadline, now) - now, HOUR);
    struct timespec timeout = {(time_t)(left / SECOND), (long)(left % SECOND * 1000)};
    if (ppoll(fds, count, &timeout, NULL) < 0) {
        for (size_t i = 0; i < count; i++)
            fds[i].revents = 0;
    }
}

bool host_enter(const char *host, struct error *error)
{
    if (strchr(host, '/'))
        return fail_usage(error, "%s is not the name of a test host", host);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/run/netns/%s", host);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return fail(error, "cannot find the test host %s: %m", host);
    bool entered =
        setns(fd, CLONE_NEWNET) == 0 || fail(error, "cannot enter the test host %s: %m", host);
    close(fd);
    return entered;
}

bool host_bind(const char *host, const char *address, int type, int *fd, struct endpoint *local,
               struct error *error)
{
    *local = (struct endpoint){0};
    if (!ip_parse(address, &local->ip))
        return fail_usage(error, "%s is not an IP address", address);
    if (!host_enter(host, error))
        return false;
    struct sockaddr_storage name;
    socklen_t size = endpoint_to_sockaddr(local, &name);
    *fd = socket(ip_family(&local->ip), type, 0);
    if (*fd < 0 || bind(*fd, (struct sockaddr *)&name, size) < 0 ||
        getsockname(*fd, (struct sockaddr *)&name, &size) < 0)
        return fail(error, "cannot bind to %s on %s: %m", address, host);
    *local = endpoint_from_sockaddr((struct sockaddr *)&name);
    return true;
}

void gap_note(struct gap *gap, usec_t now)
{
    if (gap->last != 0 && now - gap->last > gap->longest) {
        gap->longest = now - gap->last;
        gap->ended = now;
    }
    gap->last = now;
}

bool byte_log_open(struct byte_log *log, char *const **words, struct error *error)
{
    char *const *option = *words;
    if (!option[0] || !option[1] || strcmp(option[0], "--log") != 0)
        return true;
    *words += 2;
    log->file = fopen(option[1], "w");
    return log->file || fail(error, "cannot write %s: %m", option[1]);
}

void byte_log_note(struct byte_log *log, uint64_t bytes, usec_t now)
{
    if (!log->file || now - log->written_at < LOG_INTERVAL)
        return;
    fprintf(log->file, "%.6f %" PRIu64 "\n", clock_unix(now), bytes);
    fflush(log->file);
    log->written_at = now;
}

void byte_log_close(struct byte_log *log)
{
    if (log->file)
        fclose(log->file);
}
