/* As much HTTP as a scrape takes: one request, of which only the first line counts. */
#include "metrics_http.h"

#include "metrics.h"

#include "dtlsvpn/host/process/privilege.h"
#include "dtlsvpn/host/process/sandbox.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REQUEST_MAX = 8192, REQUEST_SECONDS = 30 };

/* Up to its empty line: to close a socket with unread input would reset the connection. */
static bool read_request(char request[static REQUEST_MAX])
{
    for (size_t size = 0; fgets(request + size, (int)(REQUEST_MAX - size), stdin);) {
        const char *line = request + size;
        if (!strchr(line, '\n'))
            return false;
        if (line[strspn(line, "\r")] == '\n')
            return true;
        size += strlen(line);
    }
    return false;
}

/* With its length, so that an answer that is cut short does not pass for a whole one. */
static void respond(const char *status, const char *body)
{
    printf("HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
           "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
           status, strlen(body), body);
}

static bool respond_with_metrics(json_t *statuses, struct error *error)
{
    char *body = NULL;
    size_t size;
    FILE *out = open_memstream(&body, &size);
    if (!out)
        return fail(error, "out of memory");
    metrics_print_profiles(statuses, out);
    bool whole = !ferror(out);
    bool done = (fclose(out) == 0 && whole) || fail(error, "out of memory");
    if (done)
        respond("200 OK", body);
    free(body);
    return done;
}

static bool asks_for_metrics(const char *request)
{
    static const char start[] = "GET /metrics";
    size_t size = strlen(start);
    return strncmp(request, start, size) == 0 && (request[size] == ' ' || request[size] == '?');
}

bool metrics_http_answer(json_t *statuses, struct error *error)
{
    alarm(REQUEST_SECONDS);
    /* To choose a buffer, stdio would check for a terminal with an ioctl() that the sandbox
     * forbids. */
    setbuf(stdin, NULL);
    setbuf(stdout, NULL);
    if (!privilege_drop(error) || !sandbox_enter(error))
        return false;
    char request[REQUEST_MAX];
    if (!read_request(request))
        respond("400 Bad Request", "The request is incomplete or too long.\n");
    else if (!asks_for_metrics(request))
        respond("404 Not Found", "There is only GET /metrics.\n");
    else
        return respond_with_metrics(statuses, error);
    return true;
}
