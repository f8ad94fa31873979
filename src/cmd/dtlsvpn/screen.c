/* Draws on the terminal's alternate screen. */
#include "screen.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* The alternate screen, no cursor and no wrapping of long lines; and the reverse. */
#define ENTER       "\033[?1049h\033[?25l\033[?7l"
#define LEAVE       "\033[?7h\033[?25h\033[?1049l"
#define HOME        "\033[H"
#define CLEAR_LINE  "\033[K"
#define CLEAR_BELOW "\033[J"

enum { DEFAULT_ROWS = 24 };

bool screen_available(void)
{
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void screen_enter(struct screen *screen)
{
    screen->quiet = tcgetattr(STDOUT_FILENO, &screen->settings) == 0;
    if (screen->quiet) {
        struct termios settings = screen->settings;
        settings.c_lflag &= ~(tcflag_t)ECHO;
        tcsetattr(STDOUT_FILENO, TCSANOW, &settings);
    }
    fputs(ENTER, stdout);
    fflush(stdout);
}

void screen_draw(const char *lines)
{
    struct winsize window;
    bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 0;
    unsigned rows = known ? window.ws_row : DEFAULT_ROWS;

    fputs(HOME, stdout);
    for (unsigned row = 1; row < rows && *lines != '\0'; row++) {
        size_t size = strcspn(lines, "\n");
        printf(CLEAR_LINE "%.*s\n", (int)size, lines);
        lines += size + (lines[size] == '\n');
    }
    printf(CLEAR_BELOW "%s", *lines != '\0' ? "(more than fits; 'dtlsvpn status' shows all)" : "");
    fflush(stdout);
}

void screen_leave(struct screen *screen)
{
    fputs(LEAVE, stdout);
    fflush(stdout);
    /* What was typed unseen must not reach the shell. */
    if (screen->quiet)
        tcsetattr(STDOUT_FILENO, TCSAFLUSH, &screen->settings);
}
