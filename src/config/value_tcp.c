/* Parses the settings of TCP as a path. */
#include "hosts.h"
#include "value.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <strings.h>

#define PROXY_FORM "http://[USER:PASSWORD@]HOST:PORT"

static bool is_off(const char *text)
{
    return strcasecmp(text, "off") == 0;
}

bool value_transport(const struct value *value, struct error *error)
{
    unsigned *transports = value->field;
    if (strcasecmp(value->text, "auto") == 0)
        *transports = USE_UDP | USE_TCP;
    for (enum transport each = 0; each < TRANSPORT_COUNT; each++)
        if (strcasecmp(value->text, transport_name(each)) == 0)
            *transports = 1U << each;
    return *transports != 0 || fail_usage(error, "must be auto, udp or tcp");
}

bool value_tcp_port(const struct value *value, struct error *error)
{
    return is_off(value->text) || value_port(value, error) ||
           fail_usage(error, "must be off, or a port from 1 to %d", UINT16_MAX);
}

bool value_tcp_listen(const struct value *value, struct error *error)
{
    struct endpoint *listen = value->field;
    const char *colon = strrchr(value->text, ':');
    if (value_port(&(struct value){.text = colon ? colon + 1 : value->text, .field = &listen->port},
                   error)) {
        struct host_port named;
        if (!colon ||
            (parse_endpoint(value->text, &named, error) && ip_parse(named.host, &listen->ip)))
            return true;
    }
    return fail_usage(error, "must be PORT or ADDRESS:PORT, as in 127.0.0.1:8443 or [::1]:8443");
}

bool value_sni(const struct value *value, struct error *error)
{
    struct ip_address ip;
    return (!ip_parse(value->text, &ip) && value_host(value, error)) ||
           fail_usage(error, "must be off, or a host name without a port");
}

/* RFC 3986, 2.1. A % that begins no such escape stands for itself. */
static bool decode_credentials(const char *text, const char *end, char *out, struct error *error)
{
    const char *colon = memchr(text, ':', (size_t)(end - text));
    if (!colon)
        return fail_usage(error, "the password is missing: " PROXY_FORM);
    for (size_t size = 0; text < end; size++, text++) {
        int high = end - text > 2 && *text == '%' ? OPENSSL_hexchar2int((uint8_t)text[1]) : -1;
        int low = high >= 0 ? OPENSSL_hexchar2int((uint8_t)text[2]) : -1;
        if (size == PROXY_CREDENTIALS_MAX)
            return fail_usage(error, "the user and the password may have %d bytes together",
                              PROXY_CREDENTIALS_MAX);
        out[size] = (char)(low >= 0 ? high << 4 | low : *text);
        text += low >= 0 ? 2 : 0;
        if ((uint8_t)out[size] < ' ' || out[size] == '\x7f')
            return fail_usage(error, "the user or the password has a control character; "
                                     "a %% that stands for itself is written %%25");
        if (out[size] == ':' && text < colon) /* RFC 7617, 2 */
            return fail_usage(error, "the user's name cannot have a colon");
    }
    return true;
}

/* HOST:PORT[/]. No message quotes it: with a mistake, any part may be the password. */
static bool parse_proxy_address(const char *text, struct host_port *proxy, struct error *error)
{
    char host[sizeof proxy->host + sizeof "[]:65535/"];
    size_t size = strcspn(text, "/");
    if (strlen(text + size) > 1)
        return fail_usage(error, "must be " PROXY_FORM ", with no path; a PAC file is not read, so "
                                 "copy the proxy that it names");
    snprintf(host, sizeof host, "%.*s", (int)size, text);
    if (!parse_endpoint(host, proxy, error))
        return fail_usage(error, "must be " PROXY_FORM ", with an IPv6 address in brackets");
    const char *port = strrchr(host, ':');
    return (port && !strchr(port, ']')) ||
           fail_usage(error, "the port is missing, often 3128 or 8080: " PROXY_FORM);
}

bool value_proxy(const struct value *value, struct error *error)
{
    struct config_tcp *tcp = value->field;
    const char *text = value->text;
    const char *at_sign = strrchr(text, '@');
    if (is_off(text))
        return true;
    if (strncasecmp(text, "http://", strlen("http://")) == 0)
        text += strlen("http://");
    else if (strncmp(text + strcspn(text, ":"), "://", strlen("://")) == 0)
        return fail_usage(error, "only HTTP proxies work: " PROXY_FORM);
    return (!at_sign || decode_credentials(text, at_sign, tcp->proxy_credentials, error)) &&
           parse_proxy_address(at_sign ? at_sign + 1 : text, &tcp->proxy, error);
}

static void complete_sni(struct config *profile)
{
    char *sni = profile->tcp.sni;
    profile->tcp.sni_given = sni[0] != '\0';
    if (is_off(sni))
        sni[0] = '\0';
    else
        hosts_complete_sni(sni, profile->endpoints, profile->endpoint_count);
}

bool config_complete_tcp(struct config *config, bool port_given, struct error *error)
{
    struct config_tcp *tcp = &config->tcp;
    if (config->role == ROLE_SERVER) {
        if (!port_given && config->tcp_listen.port != 0)
            return fail_usage(error, "needs a 'tcp-port', the port that clients connect to");
        if (tcp->port == 0 || config->tcp_listen.port == 0)
            config->tcp_listen = (struct endpoint){.port = tcp->port};
        return true;
    }
    if (!port_given && (config->transports == USE_TCP || tcp->proxy.port != 0))
        tcp->port = config->endpoints[0].port;
    complete_sni(config);
    return tcp->port != 0 || config->transports != USE_TCP ||
           fail_usage(error, "must be a port, since 'transport' is tcp");
}
