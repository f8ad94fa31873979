/* Uses nothing of the product's record layer or packet path, which are what is under test. */
#include "peer.h"

#include <netinet/ip_icmp.h>
#include <stdlib.h>

struct echo {
    struct iphdr ip;
    struct icmphdr icmp;
    uint8_t payload[ECHO_SIZE - sizeof(struct iphdr) - sizeof(struct icmphdr)];
};

bool peer_parse(struct peer *peer, char *const *operands, struct error *error)
{
    char *end;
    unsigned long port = strtoul(operands[2], &end, 10);
    *peer = (struct peer){.profile = operands[0], .server.port = (uint16_t)port};
    return (*end == '\0' && port <= UINT16_MAX && ip_parse(operands[1], &peer->server.ip) &&
            ip_parse(operands[3], &peer->source) && ip_parse(operands[4], &peer->destination)) ||
           fail_usage(error, "an address or the port is not valid");
}

bool peer_connect(const struct peer *peer, int *fd, struct error *error)
{
    struct sockaddr_storage address;
    socklen_t size = endpoint_to_sockaddr(&peer->server, &address);
    *fd = socket(address.ss_family, SOCK_DGRAM, 0);
    return (*fd >= 0 && connect(*fd, (struct sockaddr *)&address, size) == 0) ||
           fail(error, "cannot open a socket to %s: %m", endpoint_text(&peer->server).text);
}

static uint16_t checksum(const uint8_t *data, size_t even_size)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < even_size; i += 2)
        sum += (uint32_t)data[i] << 8 | data[i + 1];
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return htons((uint16_t)~sum);
}

static struct echo echo_of(uint8_t type, uint16_t sequence, const struct ip_address *from,
                           const struct ip_address *to)
{
    struct echo echo = {.ip = {.version = 4,
                               .ihl = sizeof echo.ip / 4,
                               .tot_len = htons(ECHO_SIZE),
                               .ttl = IPDEFTTL,
                               .protocol = IPPROTO_ICMP},
                        .icmp = {.type = type, .un.echo.sequence = htons(sequence)}};
    memcpy(&echo.ip.saddr, from->bytes, sizeof echo.ip.saddr);
    memcpy(&echo.ip.daddr, to->bytes, sizeof echo.ip.daddr);
    for (size_t i = 0; i < sizeof echo.payload; i++)
        echo.payload[i] = (uint8_t)(sequence + i);

    uint8_t bytes[ECHO_SIZE];
    memcpy(bytes, &echo, sizeof bytes);
    echo.ip.check = checksum(bytes, sizeof echo.ip);
    echo.icmp.checksum = checksum(bytes + sizeof echo.ip, sizeof bytes - sizeof echo.ip);
    return echo;
}

void echo_write(const struct peer *peer, uint16_t sequence, uint8_t packet[ECHO_SIZE])
{
    struct echo request = echo_of(ICMP_ECHO, sequence, &peer->source, &peer->destination);
    memcpy(packet, &request, ECHO_SIZE);
}

bool echo_is_reply(const struct peer *peer, uint16_t sequence, struct bytes packet)
{
    struct echo reply = echo_of(ICMP_ECHOREPLY, sequence, &peer->destination, &peer->source);
    size_t fixed = offsetof(struct echo, ip.saddr); /* what comes before is the sender's choice */
    return packet.size == ECHO_SIZE &&
           memcmp(packet.data + fixed, (const uint8_t *)&reply + fixed, ECHO_SIZE - fixed) == 0;
}
