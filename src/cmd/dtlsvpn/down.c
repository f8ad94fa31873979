/* SCAFFOLD */
#include "command.h"
#include "help.h"

const char help_down[] = "";

bool command_down(struct arguments *arguments, struct error *error)
{
    (void)arguments;
    return fail(error, "not built yet");
}
