/* The CONNECT exchange with an HTTP proxy (RFC 9110, 9.3.6), as text alone. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/limits.h"

struct http_connect {
    char host[HOST_NAME_LENGTH_MAX + 1]; /* the server's, which the proxy looks up */
    uint16_t port;
    const char *credentials; /* USER:PASSWORD, or empty */
};

enum { HTTP_CONNECT_SIZE_MAX = 2 * HOST_NAME_LENGTH_MAX + 2 * PROXY_CREDENTIALS_MAX + 128 };

/* Returns the size of the request, which the caller wipes after use. */
size_t http_connect_write(const struct http_connect *request, char text[HTTP_CONNECT_SIZE_MAX]);

enum http_connect_result { HTTP_CONNECT_INCOMPLETE, HTTP_CONNECT_GRANTED, HTTP_CONNECT_REFUSED };

/* `response` is all that the proxy has sent so far. `problem` quotes none of its words. */
enum http_connect_result http_connect_read(const struct http_connect *request,
                                           struct bytes response, char problem[TCP_PROBLEM_SIZE]);
