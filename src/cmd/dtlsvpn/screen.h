/* A full-screen live view on the terminal. */
#pragma once

#include <stdbool.h>
#include <termios.h>

struct screen {
    bool quiet; /* echo is off, and `settings` has what was there before */
    struct termios settings;
};

/* Whether standard output is a terminal that can be redrawn. */
bool screen_available(void);

void screen_enter(struct screen *screen);

/* Replaces what is shown with as many of the lines as fit. */
void screen_draw(const char *lines);

/* Gives the terminal back as it was. */
void screen_leave(struct screen *screen);
