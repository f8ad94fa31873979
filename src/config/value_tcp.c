/* Parses the settings of TCP as a path, and lists the hosts that a profile sends to. */
#include "value.h"

#include <openssl/crypto.h>
#include <stdio.h>
#include <strings.h>

#define PROXY_FORM "http://[USER:PASSWORD@]HOST:PORT"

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
    return strcasecmp(value->text, "off") == 0 || value_port(value, error) ||
           fail_usage(error, "must be off, or a port from 1 to %d", UINT16_MAX);
}

bool value_tcp_listen(const struct value *value, struct error *error)
{
    struct endpoint *listen = value->field;
    const char *colon = strrchr(value->text, ':');
    if (value_port(&(struct value){.text = colon ? colon + 1 : value->text, .field = &listen->port},
                   error)) {
        struct config_endpoint named;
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
           fail_usage(error, "must be a host name, without a port");
}

/* RFC 3986, 2.1. A % that begins no such escape stands for itself. */
static bool decode_credentials(const char *text, const char *end, char *out, struct error *error)
{
    for (size_t size = 0; text < end; size++, text++) {
        int high = end - text > 2 && *text == '%' ? OPENSSL_hexchar2int((uint8_t)text[1]) : -1;
        int low = high >= 0 ? OPENSSL_hexchar2int((uint8_t)text[2]) : -1;
        if (size == PROXY_CREDENTIALS_MAX)
            return fail_usage(error, "the user and the password may have %d bytes together",
                              PROXY_CREDENTIALS_MAX);
        out[size] = (char)(low >= 0 ? high << 4 | low : *text);
        text += low >= 0 ? 2 : 0;
        if ((uint8_t)out[size] < ' ')
            return fail_usage(error, "the user or the password has a control character");
    }
    return strchr(out, ':') || fail_usage(error, "the password is missing: " PROXY_FORM);
}

bool value_proxy(const struct value *value, struct error *error)
{
    struct config_tcp *tcp = value->field;
    const char *text = value->text;
    const char *scheme_end = strstr(text, "://");
    const char *at_sign = strrchr(text, '@');
    if (strncasecmp(text, "http://", strlen("http://")) == 0)
        text += strlen("http://");
    else if (scheme_end && (!at_sign || scheme_end < at_sign))
        return fail_usage(error, "only HTTP proxies work: " PROXY_FORM);
    if (at_sign && !decode_credentials(text, at_sign, tcp->proxy_credentials, error))
        return false;

    char host[sizeof tcp->proxy.host + sizeof "[]:65535/"];
    text = at_sign ? at_sign + 1 : text;
    size_t size = strcspn(text, "/");
    snprintf(host, sizeof host, "%.*s", (int)size, text);
    const char *port = strrchr(host, ':');
    return (strlen(text + size) <= 1 && port && !strchr(port, ']') &&
            parse_endpoint(host, &tcp->proxy, error)) ||
           fail_usage(error, "must be " PROXY_FORM);
}

/* RFC 6066, 3: no address, and no final dot. */
static void complete_sni(struct config *profile)
{
    char *sni = profile->tcp.sni;
    struct ip_address ip;
    for (size_t i = 0; i < profile->endpoint_count && sni[0] == '\0'; i++)
        if (!ip_parse(profile->endpoints[i].host, &ip))
            memcpy(sni, profile->endpoints[i].host, sizeof profile->tcp.sni);
    size_t size = strlen(sni);
    if (size > 0 && sni[size - 1] == '.')
        sni[size - 1] = '\0';
}

bool config_complete_tcp(struct config *config, bool port_given, struct error *error)
{
    struct config_tcp *tcp = &config->tcp;
    if (config->role == ROLE_SERVER) {
        config->tcp_listen.port = config->tcp_listen.port ?: tcp->port;
        return true;
    }
    if (!port_given && (config->transports == USE_TCP || tcp->proxy.port != 0))
        tcp->port = config->endpoints[0].port;
    complete_sni(config);
    return tcp->port != 0 || config->transports != USE_TCP ||
           fail_usage(error, "must be a port, since 'transport' is tcp");
}

size_t config_list_hosts(const struct config *profile, struct config_host hosts[HOSTS_MAX])
{
    const struct config_tcp *tcp = &profile->tcp;
    bool uses_udp = profile->transports & USE_UDP;
    bool uses_tcp = (profile->transports & USE_TCP) && tcp->port != 0;
    bool uses_proxy = uses_tcp && tcp->proxy.port != 0;
    size_t count = 0;
    for (size_t i = 0; i < profile->endpoint_count && (uses_udp || !uses_proxy); i++) {
        hosts[count] = (struct config_host){
            .ports = {[TRANSPORT_UDP] = uses_udp ? profile->endpoints[i].port : 0,
                      [TRANSPORT_TCP] = uses_tcp && !uses_proxy ? tcp->port : 0}};
        memcpy(hosts[count++].name, profile->endpoints[i].host, sizeof hosts->name);
    }
    if (uses_proxy) {
        hosts[count] = (struct config_host){.ports[TRANSPORT_TCP] = tcp->proxy.port};
        memcpy(hosts[count++].name, tcp->proxy.host, sizeof hosts->name);
    }
    return count;
}
