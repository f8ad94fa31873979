/* Parsing, printing and comparing addresses. */
#include "dtlsvpn/base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(sizeof(struct flow) == 52 && sizeof(struct prefix) == 20, "no padding");

int ip_family(const struct ip_address *ip)
{
    return ip->version == 6 ? AF_INET6 : AF_INET;
}

bool ip_parse(const char *text, struct ip_address *ip)
{
    *ip = (struct ip_address){.version = strchr(text, ':') ? 6 : 4};
    return inet_pton(ip_family(ip), text, ip->bytes) == 1;
}

struct address_text ip_text(const struct ip_address *ip)
{
    struct address_text out = {""};
    inet_ntop(ip_family(ip), ip->bytes, out.text, sizeof out.text);
    return out;
}

bool prefix_parse(const char *text, struct prefix *prefix)
{
    char address[INET6_ADDRSTRLEN] = "";
    size_t address_size = strcspn(text, "/");
    if (address_size >= sizeof address)
        return false;
    memcpy(address, text, address_size);

    struct ip_address ip;
    if (!ip_parse(address, &ip))
        return false;
    *prefix = prefix_of_host(&ip);
    if (text[address_size] == '\0')
        return true;

    const char *digits = text + address_size + 1;
    size_t digit_count = strspn(digits, "0123456789");
    unsigned long length = strtoul(digits, NULL, 10);
    if (digit_count == 0 || digits[digit_count] != '\0' || length > prefix->length)
        return false;
    prefix->length = (uint16_t)length;
    return true;
}

struct address_text prefix_text(const struct prefix *prefix)
{
    struct address_text out;
    snprintf(out.text, sizeof out.text, "%.45s/%u", ip_text(&prefix->ip).text, prefix->length);
    return out;
}

struct prefix prefix_of_host(const struct ip_address *ip)
{
    return (struct prefix){*ip, (uint16_t)(8 * ip_size(ip))};
}

struct prefix prefix_network(const struct prefix *prefix)
{
    struct prefix network = *prefix;
    size_t whole = prefix->length / 8;
    if (whole < sizeof network.ip.bytes) {
        network.ip.bytes[whole] &= (uint8_t)(0xff00 >> prefix->length % 8);
        memset(network.ip.bytes + whole + 1, 0, sizeof network.ip.bytes - whole - 1);
    }
    return network;
}

bool prefix_contains(const struct prefix *prefix, const struct ip_address *ip)
{
    bool same = prefix->ip.version == ip->version;
    for (unsigned i = 0; same && 8 * i < prefix->length; i++)
        same = (prefix->ip.bytes[i] ^ ip->bytes[i]) >> (8 - MIN(8, prefix->length - 8 * i)) == 0;
    return same;
}

bool prefix_overlaps(const struct prefix *a, const struct prefix *b)
{
    return prefix_contains(a, &b->ip) || prefix_contains(b, &a->ip);
}

struct address_text endpoint_text(const struct endpoint *endpoint)
{
    struct address_text out;
    snprintf(out.text, sizeof out.text, endpoint->ip.version == 6 ? "[%.45s]:%u" : "%.45s:%u",
             ip_text(&endpoint->ip).text, endpoint->port);
    return out;
}

struct host_port_text host_port_text(const char *host, uint16_t port)
{
    struct host_port_text out;
    snprintf(out.text, sizeof out.text, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
    return out;
}

socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *out)
{
    if (endpoint->ip.version == 6) {
        struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(endpoint->port)};
        memcpy(&v6.sin6_addr, endpoint->ip.bytes, sizeof v6.sin6_addr);
        memcpy(out, &v6, sizeof v6);
        return sizeof v6;
    }
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(endpoint->port)};
    memcpy(&v4.sin_addr, endpoint->ip.bytes, sizeof v4.sin_addr);
    memcpy(out, &v4, sizeof v4);
    return sizeof v4;
}

struct endpoint endpoint_from_sockaddr(const struct sockaddr *address)
{
    struct endpoint endpoint = {0};
    if (address->sa_family == AF_INET6) {
        const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;
        endpoint = (struct endpoint){.ip.version = 6, .port = ntohs(v6->sin6_port)};
        memcpy(endpoint.ip.bytes, &v6->sin6_addr, sizeof v6->sin6_addr);
    } else if (address->sa_family == AF_INET) {
        const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
        endpoint = (struct endpoint){.ip.version = 4, .port = ntohs(v4->sin_port)};
        memcpy(endpoint.ip.bytes, &v4->sin_addr, sizeof v4->sin_addr);
    }
    return endpoint;
}
