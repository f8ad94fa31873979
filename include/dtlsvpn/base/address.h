/* IP addresses, prefixes and endpoints of either version, as plain values.
 *
 * The types have no padding and unused bytes are zero, so they compare and hash as memory. */
#pragma once

#include "dtlsvpn/base/bytes.h"
#include "dtlsvpn/base/limits.h"

#include <string.h>
#include <sys/socket.h>

struct ip_address {
    uint8_t bytes[16]; /* IPv4 uses the first four */
    uint16_t version;  /* 4 or 6; 0 for no address */
};

/* A network, or with host bits set, an interface's address on that network. */
struct prefix {
    struct ip_address ip;
    uint16_t length;
};

/* A list that another owns. */
struct prefix_span {
    const struct prefix *items;
    size_t count;
};

struct endpoint {
    struct ip_address ip;
    uint16_t port;
};

/* What carries a flow's datagrams. TCP is a TLS stream of them, which loses and reorders none. */
enum transport { TRANSPORT_UDP, TRANSPORT_TCP, TRANSPORT_COUNT };

/* The problem of a TCP connection to the server whose SYN meets silence. */
#define TCP_NO_ANSWER "no answer"
/* And of one that is silent only after that. */
#define TCP_NO_ANSWER_TO_TLS "no answer to TLS"

/* Where a datagram came from or goes to. */
struct flow {
    struct endpoint local;
    struct endpoint remote;
    uint32_t scope;  /* the interface of a link-local remote address, else 0 */
    uint32_t socket; /* the caller's id for the socket */
    enum transport transport;
};

/* Returned by value, so that `ip_text(&ip).text` can stand in a printf call. */
struct address_text {
    char text[56];
};

static inline size_t ip_size(const struct ip_address *ip)
{
    return ip->version == 6 ? 16 : 4;
}

static inline bool ip_equal(const struct ip_address *a, const struct ip_address *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool prefix_equal(const struct prefix *a, const struct prefix *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool flow_equal(const struct flow *a, const struct flow *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

/* The size of the IP and UDP headers. */
static inline size_t udp_header_size(uint16_t ip_version)
{
    return ip_version == 6 ? 48 : 28;
}

/* As it stands in settings and in JSON. */
static inline const char *transport_name(enum transport transport)
{
    return transport == TRANSPORT_TCP ? "tcp" : "udp";
}

/* AF_INET or AF_INET6. */
int ip_family(const struct ip_address *ip);
MUST_CHECK bool ip_parse(const char *text, struct ip_address *ip);
struct address_text ip_text(const struct ip_address *ip);

/* Reads `ADDRESS/LENGTH`, keeping any host bits, or a bare address as a prefix of full length. */
MUST_CHECK bool prefix_parse(const char *text, struct prefix *prefix);
struct address_text prefix_text(const struct prefix *prefix);
/* The prefix that holds `ip` alone. */
struct prefix prefix_of_host(const struct ip_address *ip);
/* `prefix` with its host bits cleared. */
struct prefix prefix_network(const struct prefix *prefix);
bool prefix_contains(const struct prefix *prefix, const struct ip_address *ip);
bool prefix_overlaps(const struct prefix *a, const struct prefix *b);

/* `192.0.2.1:4433` or `[2001:db8::1]:4433`. */
struct address_text endpoint_text(const struct endpoint *endpoint);
/* The same for a host that may be a name. */
struct host_port_text {
    char text[HOST_NAME_LENGTH_MAX + sizeof "[]:65535"];
};

struct host_port_text host_port_text(const char *host, uint16_t port);
/* Returns the length of the socket address. */
socklen_t endpoint_to_sockaddr(const struct endpoint *endpoint, struct sockaddr_storage *out);
/* Gives an endpoint of version 0 for any family but AF_INET and AF_INET6. */
struct endpoint endpoint_from_sockaddr(const struct sockaddr *address);
