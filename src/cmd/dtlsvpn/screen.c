/* Draws on the terminal's alternate screen. */
#include "screen.h"

#include <langinfo.h>
#include <locale.h>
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

enum { DEFAULT_ROWS = 24, DEFAULT_COLUMNS = 80 };

static bool terminal_is(const char *type)
{
    const char *terminal = getenv("TERM");
    return terminal && strcmp(terminal, type) == 0;
}

bool screen_available(void)
{
    return isatty(STDOUT_FILENO) && !terminal_is("dumb");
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

static bool locale_is_utf8(void)
{
    locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    if (!locale)
        return false;
    bool utf8 = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;
    freelocale(locale);
    return utf8;
}

/* The last row is for the cursor. The fonts of Linux's console lack most block characters. */
struct screen_format screen_format(void)
{
    struct winsize window;
    bool known =
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 0 && window.ws_col > 0;
    const char *no_colour = getenv("NO_COLOR");
    return (struct screen_format){.rows = (known ? window.ws_row : (size_t)DEFAULT_ROWS) - 1,
                                  .columns = known ? window.ws_col : DEFAULT_COLUMNS,
                                  .unicode = locale_is_utf8() && !terminal_is("linux"),
                                  .colour = !no_colour || no_colour[0] == '\0'};
}

void screen_draw(const char *lines, const struct screen_format *format)
{
    fputs(HOME, stdout);
    for (size_t row = 0; row < format->rows && *lines != '\0'; row++) {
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
