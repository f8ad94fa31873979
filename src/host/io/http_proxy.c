/* Writes a CONNECT request, and explains its answer. */
#include "dtlsvpn/host/io/http_proxy.h"

#include "dtlsvpn/base/address.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

enum { STATUS_OFFSET = sizeof "HTTP/1.1 " - 1, STATUS_SIZE = 3 };

size_t http_connect_write(const struct http_connect *request, char text[HTTP_CONNECT_SIZE_MAX])
{
    struct host_port_text authority = host_port_text(request->host, request->port);
    uint8_t token[4 * howmany(PROXY_CREDENTIALS_MAX, 3) + 1];
    bool logs_in = EVP_EncodeBlock(token, (const uint8_t *)request->credentials,
                                   (int)strnlen(request->credentials, PROXY_CREDENTIALS_MAX)) > 0;
    int size =
        snprintf(text, HTTP_CONNECT_SIZE_MAX, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s%s%s\r\n",
                 authority.text, authority.text, logs_in ? "Proxy-Authorization: Basic " : "",
                 (const char *)token, logs_in ? "\r\n" : "");
    explicit_bzero(token, sizeof token);
    return (size_t)size;
}

/* 0 if this is no status line. */
static unsigned read_status(struct bytes response)
{
    unsigned status = 0;
    if (memcmp(response.data, "HTTP/1.", strlen("HTTP/1.")) != 0)
        return 0;
    for (size_t i = STATUS_OFFSET; i < STATUS_OFFSET + STATUS_SIZE; i++) {
        if (!isdigit(response.data[i]))
            return 0;
        status = 10 * status + (unsigned)(response.data[i] - '0');
    }
    return status;
}

static void explain(const struct http_connect *request, unsigned status,
                    char problem[TCP_PROBLEM_SIZE])
{
    if (status == 0)
        snprintf(problem, TCP_PROBLEM_SIZE, "the proxy does not answer in HTTP");
    else if (status == 407 && request->credentials[0] == '\0')
        snprintf(
            problem, TCP_PROBLEM_SIZE,
            "the proxy wants a password (407); write 'proxy = http://USER:PASSWORD@HOST:PORT'");
    else if (status == 407 || status == 401)
        snprintf(problem, TCP_PROBLEM_SIZE,
                 "the proxy refuses the user and password, or Basic authentication (%u)", status);
    else if (status == 403 || status == 405)
        snprintf(problem, TCP_PROBLEM_SIZE, "the proxy forbids a connection to port %u (%u)%s",
                 request->port, status, request->port == 443 ? "" : "; many allow only 443");
    else if (status >= 500)
        snprintf(problem, TCP_PROBLEM_SIZE, "the proxy cannot reach %.80s at port %u (%u)",
                 request->host, request->port, status);
    else
        snprintf(problem, TCP_PROBLEM_SIZE, "the proxy answers with the status %u", status);
}

enum http_connect_result http_connect_read(const struct http_connect *request,
                                           struct bytes response, char problem[TCP_PROBLEM_SIZE])
{
    if (response.size < STATUS_OFFSET + STATUS_SIZE)
        return HTTP_CONNECT_INCOMPLETE;
    unsigned status = read_status(response);
    if (status / 100 != 2) {
        explain(request, status, problem);
        return HTTP_CONNECT_REFUSED;
    }
    if (memmem(response.data, response.size, "\n\r\n", 3) ||
        memmem(response.data, response.size, "\n\n", 2))
        return HTTP_CONNECT_GRANTED;
    if (response.size < PROXY_RESPONSE_MAX)
        return HTTP_CONNECT_INCOMPLETE;
    snprintf(problem, TCP_PROBLEM_SIZE, "the proxy's answer is longer than %d bytes",
             PROXY_RESPONSE_MAX);
    return HTTP_CONNECT_REFUSED;
}
