/* Remembers the text in force, which nobody else can have changed. */
#include "dtlsvpn/host/firewall/owned_table.h"

#include "dtlsvpn/host/firewall/nftables.h"

#include <stdlib.h>

/* To be freed. NULL without memory. */
static char *compose(const char *name, void (*write)(FILE *out, const void *context),
                     const void *context)
{
    char *commands = NULL;
    size_t size;
    FILE *out = open_memstream(&commands, &size);
    if (!out)
        return NULL;
    nftables_begin_table(out, name, true);
    write(out, context);
    fputs("}\n", out);
    bool whole = !ferror(out);
    if (fclose(out) == 0 && whole)
        return commands;
    free(commands);
    return NULL;
}

bool owned_table_set(struct owned_table *table, const char *name,
                     void (*write)(FILE *out, const void *context), const void *context,
                     struct error *error)
{
    char *commands = compose(name, write, context);
    if (!commands)
        return fail(error, "out of memory");
    if (table->commands && strcmp(table->commands, commands) == 0) {
        free(commands);
        return true;
    }
    if (!table->session)
        table->session = nftables_open(error);
    if (!table->session || !nftables_do(table->session, commands, error)) {
        free(commands);
        return false;
    }
    free(table->commands);
    table->commands = commands;
    table->revision++;
    return true;
}

void owned_table_remove(struct owned_table *table)
{
    nftables_close(table->session);
    free(table->commands);
    *table = (struct owned_table){0};
}
