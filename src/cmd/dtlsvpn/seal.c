/* SCAFFOLD */
#include "command.h"
#include "help.h"

const char help_seal[] = "";

bool command_seal(struct arguments *arguments, struct error *error)
{
    (void)arguments;
    return fail(error, "not built yet");
}

const char help_unseal[] = "";

bool command_unseal(struct arguments *arguments, struct error *error)
{
    (void)arguments;
    return fail(error, "not built yet");
}
