/* Writes SVG. */
#include "svg.h"

#include <stdio.h>
#include <string.h>

void svg_begin(int width, int height, int left, const char *title)
{
    printf("<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' width='%d' height='%d' "
           "font-family='sans-serif' font-size='13' fill='#1f2937'>\n"
           "<rect width='100%%' height='100%%' fill='white'/>\n",
           width, height, width, height);
    svg_text(left, 30, "font-size='16' font-weight='bold'", title);
}

void svg_text(double x, double y, const char *attributes, const char *text)
{
    printf("<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    for (; *text; text++) {
        if (strchr("<>&", *text))
            printf("&#%d;", *text);
        else
            putchar((unsigned char)*text < ' ' ? ' ' : *text);
    }
    puts("</text>");
}

void svg_box(double x, double y, double width, double height, const char *colour)
{
    printf("<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='%s'/>\n", x, y, width, height,
           colour);
}

bool svg_end(struct error *error)
{
    puts("</svg>");
    return (fflush(stdout) == 0 && !ferror(stdout)) || fail(error, "cannot write the plot: %m");
}
