/* Parses words, numbers, durations, names and endpoints. */
#include "value.h"

#include "text.h"

#include "dtlsvpn/base/address_scope.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#define DAY           (24 * HOUR)
#define DURATION_MAX  (365 * DAY)
#define KEEPALIVE_MIN (100 * MILLISECOND)
#define KEEPALIVE_MAX HOUR
#define REKEY_MIN     SECOND

#define DIGITS  "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

struct word {
    const char *text;
    uint64_t meaning;
};

/* `words` ends with a NULL text. */
static const struct word *word_find(const struct word *words, const char *text)
{
    for (; words->text; words++) {
        if (strcasecmp(words->text, text) == 0)
            return words;
    }
    return NULL;
}

static bool made_of(const char *text, const char *characters)
{
    return text[0] != '\0' && text[strspn(text, characters)] == '\0';
}

bool parse_number(const char *text, unsigned long least, unsigned long most, unsigned long *number)
{
    *number = strtoul(text, NULL, 10);
    return made_of(text, DIGITS) && *number >= least && *number <= most;
}

bool value_role(const struct value *value, struct error *error)
{
    static const struct word words[] = {{"server", ROLE_SERVER}, {"client", ROLE_CLIENT}, {0}};
    const struct word *word = word_find(words, value->text);
    if (!word)
        return fail_usage(error, "must be server or client");
    *(enum role *)value->field = (enum role)word->meaning;
    return true;
}

bool value_cipher(const struct value *value, struct error *error)
{
    static const struct word words[] = {{"auto", CONFIG_CIPHER_AUTO},
                                        {"aes", CONFIG_CIPHER_AES},
                                        {"chacha20", CONFIG_CIPHER_CHACHA20},
                                        {0}};
    const struct word *word = word_find(words, value->text);
    if (!word)
        return fail_usage(error, "must be auto, aes or chacha20");
    if (word->meaning != CONFIG_CIPHER_AUTO && value->config->layers[0].suite)
        return fail_usage(error, "must be auto, since 'suites' says which ciphers to use");
    *(enum config_cipher *)value->field = (enum config_cipher)word->meaning;
    return true;
}

bool value_post_quantum(const struct value *value, struct error *error)
{
    static const struct word words[] = {{"auto", POST_QUANTUM_AUTO},
                                        {"required", POST_QUANTUM_REQUIRED},
                                        {"off", POST_QUANTUM_OFF},
                                        {0}};
    const struct word *word = word_find(words, value->text);
    if (!word)
        return fail_usage(error, "must be auto, required or off");
    *(enum post_quantum_policy *)value->field = (enum post_quantum_policy)word->meaning;
    return true;
}

bool value_switch(const struct value *value, struct error *error)
{
    static const struct word words[] = {{"on", true},   {"yes", true}, {"true", true},
                                        {"off", false}, {"no", false}, {"false", false},
                                        {"1", true},    {"0", false},  {0}};
    const struct word *word = word_find(words, value->text);
    if (!word)
        return fail_usage(error, "must be on or off");
    *(bool *)value->field = word->meaning;
    return true;
}

bool value_kill_switch(const struct value *value, struct error *error)
{
    bool on = false;
    bool automatic = strcasecmp(value->text, "auto") == 0;
    if (!automatic && !value_switch(&(struct value){.text = value->text, .field = &on}, error))
        return fail_usage(error, "must be auto, on or off");
    *(enum kill_switch *)value->field = automatic ? KILL_SWITCH_AUTO
                                        : on      ? KILL_SWITCH_ON
                                                  : KILL_SWITCH_OFF;
    return true;
}

bool value_multipath(const struct value *value, struct error *error)
{
    for (enum multipath_mode mode = MULTIPATH_FAILOVER; mode <= MULTIPATH_REDUNDANT; mode++) {
        if (strcasecmp(value->text, multipath_mode_name(mode)) == 0) {
            *(enum multipath_mode *)value->field = mode;
            return true;
        }
    }
    return fail_usage(error, "must be failover, bond or redundant");
}

static bool parse_duration(const char *text, usec_t *duration, struct error *error)
{
    static const struct word units[] = {{"ms", MILLISECOND},
                                        {"s", SECOND},
                                        {"m", MINUTE},
                                        {"min", MINUTE},
                                        {"h", HOUR},
                                        {"d", DAY},
                                        {0}};
    char *end;
    double count = strtod(text, &end);
    const struct word *unit = word_find(units, end + strspn(end, " \t"));
    if (end == text || end != text + strspn(text, DIGITS ".") || !unit)
        return fail_usage(error, "must be a number with a unit (ms, s, m, h or d), as in 25s");
    double microseconds = count * (double)unit->meaning;
    if (microseconds > (double)DURATION_MAX)
        return fail_usage(error, "must be at most 365d");
    *duration = (usec_t)(microseconds + 0.5);
    return true;
}

bool value_keepalive(const struct value *value, struct error *error)
{
    usec_t *period = value->field;
    if (!parse_duration(value->text, period, error))
        return false;
    return (*period >= KEEPALIVE_MIN && *period <= KEEPALIVE_MAX) ||
           fail_usage(error, "must be from 100ms to 1h");
}

bool value_peer_timeout(const struct value *value, struct error *error)
{
    usec_t *timeout = value->field;
    usec_t keepalive = value->config->keepalive;
    if (!parse_duration(value->text, timeout, error))
        return false;
    return *timeout > keepalive || fail_usage(error, "must be longer than keepalive, which is %gs",
                                              (double)keepalive / (double)SECOND);
}

bool value_renew_keys(const struct value *value, struct error *error)
{
    usec_t *period = value->field;
    if (!parse_duration(value->text, period, error))
        return false;
    return *period >= REKEY_MIN || fail_usage(error, "must be at least 1s");
}

static bool parse_port(const char *text, uint16_t *port, struct error *error)
{
    unsigned long number;
    if (!parse_number(text, 1, UINT16_MAX, &number))
        return fail_usage(error, "the port must be a number from 1 to %d", UINT16_MAX);
    *port = (uint16_t)number;
    return true;
}

bool value_port(const struct value *value, struct error *error)
{
    return parse_port(value->text, value->field, error);
}

bool value_mtu(const struct value *value, struct error *error)
{
    unsigned long number;
    if (!parse_number(value->text, TUNNEL_MTU_MIN, TUNNEL_MTU_MAX, &number))
        return fail_usage(error, "must be a number from %d to %d", TUNNEL_MTU_MIN, TUNNEL_MTU_MAX);
    *(uint16_t *)value->field = (uint16_t)number;
    return true;
}

bool value_workers(const struct value *value, struct error *error)
{
    unsigned long number = 0;
    if (strcasecmp(value->text, "auto") != 0 && !parse_number(value->text, 1, WORKERS_MAX, &number))
        return fail_usage(error, "must be auto, or a number from 1 to %d", WORKERS_MAX);
    *(uint8_t *)value->field = (uint8_t)number;
    return true;
}

bool value_node(const struct value *value, struct error *error)
{
    unsigned long number;
    if (!parse_number(value->text, 1, NODE_MAX, &number))
        return fail_usage(error, "must be a number from 1 to %d", NODE_MAX);
    *(uint8_t *)value->field = (uint8_t)number;
    return true;
}

static bool check_host(const char *host, bool bracketed, struct error *error)
{
    struct ip_address ip;
    if (bracketed)
        return (ip_parse(host, &ip) && ip.version == 6) ||
               fail_usage(error, "the brackets must hold an IPv6 address");
    if (made_of(host, DIGITS "."))
        return ip_parse(host, &ip) || fail_usage(error, "not an IPv4 address");
    if (!made_of(host, LETTERS DIGITS "-_.") || strchr("-.", host[0]) || strstr(host, ".."))
        return fail_usage(error, "must be HOST or HOST:PORT, as in vpn.example.org:4433");
    return true;
}

bool parse_endpoint(const char *text, struct host_port *endpoint, struct error *error)
{
    bool bracketed = text[0] == '[';
    const char *host = text + bracketed;
    size_t host_size = strcspn(host, bracketed ? "]" : ":");
    const char *rest = host + host_size + (host[host_size] == ']');
    if ((bracketed && host[host_size] != ']') || (*rest != '\0' && strrchr(rest, ':') != rest))
        return fail_usage(error, "an IPv6 endpoint is written [2001:db8::1] or [2001:db8::1]:4433");
    if (host_size > HOST_NAME_LENGTH_MAX)
        return fail_usage(error, "a host name has at most %d characters", HOST_NAME_LENGTH_MAX);

    *endpoint = (struct host_port){.port = DEFAULT_PORT};
    memcpy(endpoint->host, host, host_size);
    return check_host(endpoint->host, bracketed, error) &&
           (*rest == '\0' || parse_port(rest + 1, &endpoint->port, error));
}

bool value_endpoint(const struct value *value, struct error *error)
{
    struct config *config = value->config;
    if (config->endpoint_count == ENDPOINTS_MAX)
        return fail_usage(error, "too many: the limit is %d", ENDPOINTS_MAX);
    return parse_endpoint(value->text, &config->endpoints[config->endpoint_count++], error);
}

bool value_host(const struct value *value, struct error *error)
{
    const char *host = value->text;
    if (strlen(host) > HOST_NAME_LENGTH_MAX || !check_host(host, strchr(host, ':'), error))
        return fail_usage(error, "must be a host name or an IP address, without a port");
    memcpy(value->field, host, strlen(host) + 1);
    return true;
}

bool value_interface(const struct value *value, struct error *error)
{
    const char *name = value->text;
    if (strlen(name) >= IFNAMSIZ || !made_of(name, LETTERS DIGITS "-_.") ||
        !isalnum((unsigned char)name[0]))
        return fail_usage(error,
                          "must be at most %d letters, digits, dots, hyphens and underscores, "
                          "beginning with a letter or a digit",
                          IFNAMSIZ - 1);
    memcpy(value->field, name, strlen(name) + 1);
    return true;
}

bool value_string(const struct value *value, struct error *error)
{
    char **string = value->field;
    *string = strdup(value->text);
    return *string || fail(error, "out of memory");
}

/* Other kinds would let a profile run a command or load a library. */
bool value_tcti(const struct value *value, struct error *error)
{
    static const char *const kinds[] = {"device", "tabrmd", "swtpm", "mssim"};
    size_t size = strcspn(value->text, ":");
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (size == strlen(kinds[i]) && strncmp(value->text, kinds[i], size) == 0)
            return value_string(value, error);
    }
    return fail_usage(error, "must be device:PATH, or begin with tabrmd, swtpm or mssim");
}

bool value_path(const struct value *value, struct error *error)
{
    char **path = value->field;
    *path = text_path_beside(value->file, value->text);
    return *path || fail(error, "out of memory");
}

bool value_dns(const struct value *value, struct error *error)
{
    struct config *config = value->config;
    if (config->dns_count == DNS_SERVERS_MAX)
        return fail_usage(error, "too many: the limit is %d", DNS_SERVERS_MAX);
    struct ip_address *ip = &config->dns[config->dns_count++];
    if (!ip_parse(value->text, ip))
        return fail_usage(error, "must be an IP address");
    return (ip_scope(ip) != SCOPE_HOST && ip_scope(ip) != SCOPE_MULTICAST) ||
           fail_usage(error, "no client could ask that address; for a name server on this host, "
                             "give the server's address in the tunnel, such as 10.77.0.1");
}

bool value_accept(const struct value *value, struct error *error)
{
    static const struct word words[] = {{"routes", ACCEPT_ROUTES},
                                        {"dns", ACCEPT_DNS},
                                        {"subnets", ACCEPT_SUBNETS},
                                        {"none", 0},
                                        {0}};
    const struct word *word = word_find(words, value->text);
    if (!word)
        return fail_usage(error, "must be routes, dns, subnets or none");
    *(unsigned *)value->field |= (unsigned)word->meaning;
    return true;
}

bool value_pin(const struct value *value, struct error *error)
{
    return pin_parse(value->text, value->field) ||
           fail_usage(error, "must be sha256: and 64 hexadecimal digits");
}

/* Typographic quotes or a stray comment would make a pattern that silently matches nothing. */
bool value_check_pattern(const char *text, struct error *error)
{
    return made_of(text, LETTERS DIGITS "-_.+@:*?[]!^\\") ||
           fail_usage(error, "a link must be an interface's name or a pattern, as in wlan*");
}

bool value_pattern(const struct value *value, struct error *error)
{
    struct pattern_list *list = value->field;
    if (list->count == LINK_PATTERNS_MAX)
        return fail_usage(error, "too many: the limit is %d", LINK_PATTERNS_MAX);
    if (!value_check_pattern(value->text, error))
        return false;
    if (!list->items)
        list->items = calloc(LINK_PATTERNS_MAX, sizeof *list->items);
    char *pattern = list->items ? strdup(value->text) : NULL;
    if (!pattern)
        return fail(error, "out of memory");
    list->items[list->count++] = pattern;
    return true;
}
