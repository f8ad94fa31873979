/* Reads the tables in /proc/net. */
#include "unsent_data.h"

#include "dtlsvpn/base/bytes.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TCP_STATE_COLUMN = 3, TCP_QUEUE_COLUMN = 4, SCTP_QUEUE_COLUMN = 7 };

static unsigned long long read_column(const char *line, size_t column, int base)
{
    for (size_t i = 0; i < column; i++) {
        line += strspn(line, " ");
        line += strcspn(line, " ");
    }
    return strtoull(line, NULL, base);
}

/* The FIN counts as a byte. */
static void add_tcp(const char *line, struct unsent_data *unsent)
{
    unsigned long long state = read_column(line, TCP_STATE_COLUMN, 16);
    if (state != TCP_FIN_WAIT1 && state != TCP_CLOSING && state != TCP_LAST_ACK)
        return;
    unsigned long long queued = read_column(line, TCP_QUEUE_COLUMN, 16);
    unsent->bytes += queued - (queued > 0);
    unsent->closing++;
}

static void add_sctp(const char *line, struct unsent_data *unsent)
{
    unsent->bytes += read_column(line, SCTP_QUEUE_COLUMN, 10);
    unsent->closing++;
}

static void read_table(const char *path, void (*add)(const char *, struct unsent_data *),
                       struct unsent_data *unsent)
{
    FILE *in = fopen(path, "re");
    char line[LINE_MAX];
    for (size_t number = 0; in && fgets(line, sizeof line, in); number++)
        if (number > 0)
            add(line, unsent);
    if (in)
        fclose(in);
}

struct unsent_data unsent_data_find(void)
{
    struct unsent_data unsent = {0};
    read_table("/proc/net/tcp", add_tcp, &unsent);
    read_table("/proc/net/tcp6", add_tcp, &unsent);
    read_table("/proc/net/sctp/assocs", add_sctp, &unsent);
    return unsent;
}
