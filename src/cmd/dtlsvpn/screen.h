/* A full-screen live view on the terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <termios.h>

struct screen {
    bool quiet; /* echo is off, and `settings` has what was there before */
    struct termios settings;
};

/* What a frame may use. */
struct screen_format {
    size_t rows, columns;
    bool unicode, colour;
};

/* Whether standard output is a terminal that can be redrawn. */
bool screen_available(void);

void screen_enter(struct screen *screen);

/* As the terminal is now. */
struct screen_format screen_format(void);

/* Replaces what is shown with as many of the lines as fit. */
void screen_draw(const char *lines, const struct screen_format *format);

/* Gives the terminal back as it was. */
void screen_leave(struct screen *screen);
