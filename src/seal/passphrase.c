/* Reads a passphrase without stdio, whose buffers cannot be wiped. */
#include "dtlsvpn/seal/passphrase.h"

#include "dtlsvpn/base/libc.h"
#include "dtlsvpn/base/output.h"
#include "dtlsvpn/seal/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

enum { PASSPHRASE_SIZE_MAX = 4096 }; /* with its line ending; the most that a terminal takes */

static void cut_line_endings(struct span *text)
{
    while (text->size > 0 &&
           (text->data[text->size - 1] == '\n' || text->data[text->size - 1] == '\r'))
        text->size--;
}

/* All of it and not its first line, or a file of random bytes might count for only a few. */
static bool read_file(const char *path, bool wait, struct span *passphrase, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (wait ? 0 : O_NONBLOCK));
    if (fd < 0)
        return fail_usage(error, "cannot read the passphrase file %s: %m", path);
    bool done = secret_read(passphrase, fd, PASSPHRASE_SIZE_MAX, path, error);
    close(fd);
    cut_line_endings(passphrase);
    return done;
}

static bool find_credential(char path[PATH_MAX])
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    return folder && folder[0] != '\0' &&
           snprintf(path, PATH_MAX, "%s/passphrase", folder) < PATH_MAX && access(path, F_OK) == 0;
}

/* One line, unless one of the blocked `signals` comes first. */
static ssize_t await_line(int terminal, const sigset_t *signals, struct span line)
{
    struct pollfd fds[] = {{.fd = signalfd(-1, signals, SFD_CLOEXEC), .events = POLLIN},
                           {.fd = terminal, .events = POLLIN}};
    bool typed =
        fds[0].fd >= 0 && TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) > 0 && !fds[0].revents;
    if (fds[0].fd >= 0)
        close(fds[0].fd);
    return typed ? read(terminal, line.data, line.size) : -1;
}

/* A signal takes effect only once the echo is back on. */
static bool ask(FILE *terminal, const char *prompt, struct span *answer, struct error *error)
{
    int fd = fileno(terminal);
    struct termios usual;
    if (tcgetattr(fd, &usual) < 0)
        return fail(error, "cannot use the terminal: %m");
    if (!secret_new(answer, PASSPHRASE_SIZE_MAX, error))
        return false;
    static const int held[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        sigaddset(&signals, held[i]);
    struct termios silent = usual;
    silent.c_lflag = (usual.c_lflag & ~(tcflag_t)ECHO) | ICANON | ECHONL;
    silent.c_iflag |= ICRNL;

    sigprocmask(SIG_BLOCK, &signals, &before);
    ssize_t size = -1;
    if (tcsetattr(fd, TCSAFLUSH, &silent) == 0) {
        output_text(prompt, terminal);
        fflush(terminal);
        size = await_line(fd, &signals, *answer);
        tcsetattr(fd, TCSAFLUSH, &usual);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    answer->size = (size_t)MAX(size, 0);
    cut_line_endings(answer);
    return size >= 0 || fail(error, "the prompt was interrupted");
}

static bool confirm(FILE *terminal, struct span passphrase, struct error *error)
{
    struct span again = {0};
    bool done =
        ask(terminal, "The same again: ", &again, error) &&
        ((again.size == passphrase.size && memcmp(again.data, passphrase.data, again.size) == 0) ||
         fail_usage(error, "the two passphrases differ"));
    secret_free(&again);
    return done;
}

static bool read_terminal(const struct passphrase_request *request, struct span *passphrase,
                          struct error *error)
{
    if (request->unattended)
        return fail(error, "the file was sealed anew, and a running daemon cannot ask for its "
                           "passphrase; restart the daemon");
    FILE *terminal = fopen("/dev/tty", "r+e");
    if (!terminal)
        return fail_usage(error,
                          "there is no terminal at which to ask for the %s; give "
                          "--passphrase-file, or the systemd credential 'passphrase'",
                          request->what);
    char prompt[PATH_MAX];
    snprintf(prompt, sizeof prompt, "%s %s for %s: ", request->fresh ? "Choose a" : "Enter the",
             request->what, request->subject);
    bool done = ask(terminal, prompt, passphrase, error) &&
                (!request->fresh || passphrase->size == 0 || confirm(terminal, *passphrase, error));
    fclose(terminal);
    return done;
}

bool passphrase_get(const struct passphrase_request *request, struct span *passphrase,
                    struct error *error)
{
    *passphrase = (struct span){0};
    char credential[PATH_MAX];
    const char *file = request->file ?: find_credential(credential) ? credential : NULL;
    if ((file ? read_file(file, !request->unattended, passphrase, error)
              : read_terminal(request, passphrase, error)) &&
        (passphrase->size > 0 ||
         fail_usage(error, "the %s%s%s is empty", request->what, file ? " in " : "", file ?: "")))
        return true;
    secret_free(passphrase);
    return false;
}
