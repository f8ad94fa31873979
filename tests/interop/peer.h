/* What the clients built on other DTLS libraries share: operands, a socket, and a packet to send.
 */
#pragma once

#include "dtlsvpn/base/address.h"
#include "dtlsvpn/base/error.h"

#define PEER_OPERANDS "PROFILE SERVER PORT INNER-SOURCE INNER-DESTINATION"

enum { PEER_OPERAND_COUNT = 5, PEER_TIMEOUT_MS = 20000, ECHO_SIZE = 84, DATAGRAM_MAX = 2048 };
enum { ECHO_PORT = 4433 }; /* of the echo servers, on loopback */

struct peer {
    const char *profile; /* serves as a PEM file */
    struct endpoint server;
    struct ip_address source; /* IPv4, inside the tunnel */
    struct ip_address destination;
};

MUST_CHECK bool peer_parse(struct peer *peer, char *const *operands, struct error *error);

/* A blocking UDP socket to the server, from a new port. */
MUST_CHECK bool peer_connect(const struct peer *peer, int *fd, struct error *error);

/* An IPv4 packet with an ICMP echo request. */
void echo_write(const struct peer *peer, uint16_t sequence, uint8_t packet[ECHO_SIZE]);

/* Whether `packet` answers that request, with its payload intact. */
bool echo_is_reply(const struct peer *peer, uint16_t sequence, struct bytes packet);
