/* Splits a SPEC into its two endpoints, which are then read as a profile's are. */
#include "dtlsvpn/forward/spec.h"

#include "dtlsvpn/config/parse.h"

#include <stdio.h>
#include <strings.h>

enum { SPEC_LENGTH_MAX = 2 * sizeof(struct host_port_text) };

static const char *const prefixes[FORWARD_PROTOCOLS] = {
    [FORWARD_TCP] = "tcp/", [FORWARD_UDP] = "udp/", [FORWARD_SCTP] = "sctp/"};

static bool read_protocol(const char **text, struct forward_spec *spec, struct error *error)
{
    if (!strchr(*text, '/'))
        return true;
    if (spec->kind == FORWARD_SOCKS)
        return fail_usage(error, "give [ADDRESS:]PORT alone; SOCKS carries both TCP and UDP");
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncasecmp(*text, prefixes[i], strlen(prefixes[i])) == 0) {
            spec->protocol = (enum forward_protocol)i;
            *text += strlen(prefixes[i]);
            return true;
        }
    }
    return fail_usage(error,
                      "only tcp/, udp/ or sctp/ may stand before the ports, and no path of a "
                      "Unix socket among them");
}

/* Finds the first colons outside brackets, and returns how many there are in all. */
static size_t find_colons(char *text, char **colons, size_t most)
{
    size_t count = 0;
    for (bool bracketed = false; *text != '\0'; text++) {
        bracketed = *text == '[' || (bracketed && *text != ']');
        if (*text == ':' && !bracketed && count++ < most)
            colons[count - 1] = text;
    }
    return count;
}

/* As in ssh, an empty ADDRESS is any. */
static bool read_listen(const char *text, struct host_port *listen, struct error *error)
{
    const char *colon = strrchr(text, ':');
    bool any = colon && (colon == text || (colon == text + 1 && text[0] == '*'));
    unsigned long port;
    if (!parse_number(colon ? colon + 1 : text, 1, UINT16_MAX, &port))
        return fail_usage(error, "the port to listen on must be a number from 1 to %d", UINT16_MAX);
    *listen = any ? (struct host_port){FORWARD_ANY_ADDRESS, (uint16_t)port}
                  : (struct host_port){"", (uint16_t)port};
    if (!colon || any || parse_endpoint(text, listen, error))
        return true;
    error_prefix(error, "where to listen");
    return false;
}

bool forward_spec_parse(enum forward_kind kind, const char *text, struct forward_spec *spec,
                        struct error *error)
{
    *spec = (struct forward_spec){.kind = kind, .protocol = FORWARD_TCP};
    if (!read_protocol(&text, spec, error))
        return false;
    char copy[SPEC_LENGTH_MAX + 1], *colons[3];
    if (snprintf(copy, sizeof copy, "%s", text) > SPEC_LENGTH_MAX)
        return fail_usage(error, "a host name has at most %d characters", HOST_NAME_LENGTH_MAX);
    size_t count = find_colons(copy, colons, COUNT_OF(colons));
    if (kind == FORWARD_SOCKS)
        return count <= 1 ? read_listen(copy, &spec->listen, error)
                          : fail_usage(error, "must be [ADDRESS:]PORT, as in 1080 or [::1]:1080");
    if (count < 2 || count > COUNT_OF(colons))
        return fail_usage(error, "must be [ADDRESS:]PORT:HOST:PORT, as in 8080:10.0.0.5:80, with "
                                 "brackets around an IPv6 address");
    char *middle = colons[count - 2];
    *middle = '\0';
    if (!read_listen(copy, &spec->listen, error))
        return false;
    if (parse_endpoint(middle + 1, &spec->target, error))
        return true;
    error_prefix(error, "the target");
    return false;
}
